"""A viewer in this process, and requests to it."""

import http.client
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from memtoll.analyzer.viewer.server import serve


@contextmanager
def viewing(store):
    """Gives the viewer's address, with no slash at its end."""
    with serve(store) as (url, mirror):
        threading.Thread(target=mirror.follow, daemon=True).start()
        yield url.rstrip("/")


def fetch(url, path, method="GET", **headers):
    """The status, the text and the headers."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): it for name, it in headers.items()})
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
