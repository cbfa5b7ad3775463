"""tiktoken's vocabularies, in tiktoken's own cache. Only `install` touches the network."""

import hashlib
import os
import queue
import tempfile
import threading
from pathlib import Path

from msgspec import Struct

from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.files import atomic_write

_MAX_BYTES = 16 << 20  # several times the largest vocabulary


class Vocabulary(Struct, frozen=True):
    name: str
    sha256: str

    @property
    def url(self) -> str:
        return f"https://openaipublic.blob.core.windows.net/encodings/{self.name}.tiktoken"

    @property
    def path(self) -> Path | None:
        """Where tiktoken looks for it. None when its cache is switched off."""
        default = os.path.join(tempfile.gettempdir(), "data-gym-cache")
        folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", default))
        return Path(folder, hashlib.sha1(self.url.encode()).hexdigest()) if folder else None

    def is_cached(self) -> bool:
        """tiktoken would fetch a damaged copy anew, with no time limit, so the content is checked too."""
        try:
            return self.path is not None and hashlib.sha256(self.path.read_bytes()).hexdigest() == self.sha256
        except OSError:
            return False


VOCABULARIES = (  # the best first
    Vocabulary("o200k_base", "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"),
    Vocabulary("cl100k_base", "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"),
)


def install(vocabulary: Vocabulary, source: str, timeout_s: float) -> None:
    """Put the vocabulary in the cache, from a URL or a file. It arrives whole or not at all."""
    path = vocabulary.path
    if path is None:
        raise InputError("tiktoken's cache is switched off. Set TIKTOKEN_CACHE_DIR to a folder.")
    if source.startswith(("http://", "https://")):
        data = _download(source, timeout_s)
    else:
        with open(source, "rb") as file:
            data = file.read(_MAX_BYTES)
    if hashlib.sha256(data).hexdigest() != vocabulary.sha256:
        raise MemtollError(f"{source} is not {vocabulary.name}: its checksum differs. Fetch it again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(data)


def _download(url: str, timeout_s: float) -> bytes:
    """In a thread, since a socket's timeout bounds neither a name look-up nor a slow trickle."""
    from http.client import HTTPException
    from urllib.request import urlopen

    results: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()

    def fetch() -> None:
        try:
            with urlopen(url, timeout=2 * timeout_s) as response:
                results.put(response.read(_MAX_BYTES))
        except (OSError, HTTPException, ValueError) as error:
            results.put(error)

    threading.Thread(target=fetch, daemon=True).start()
    try:
        result = results.get(timeout=timeout_s)
    except queue.Empty:
        result = TimeoutError(f"it took over {timeout_s:g} seconds")
    if isinstance(result, Exception):
        raise MemtollError(
            f"Cannot download {url}: {getattr(result, 'reason', result)}. Fetch the file on another machine "
            "and run `memtoll vocabulary --from FILE`. Until then, token estimates are rough, and say so."
        )
    return result
