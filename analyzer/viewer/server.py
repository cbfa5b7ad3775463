"""The viewer's server.

Invariants:
- It listens on loopback, and answers only requests that name loopback and come from its own pages. So no
  other site can read it, not even by pointing a name of its own at 127.0.0.1.
- It has no route that changes anything.
- A page may load only this server's script and style sheet.
"""

import asyncio
import errno
import re
import socket
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import duckdb
from aiohttp import web

from memtoll.analyzer.render.html import templating
from memtoll.analyzer.viewer.mirror import StoreMirror
from memtoll.analyzer.viewer.pages import PACKAGE, NoSuchPage, QueryParameters, ViewerPages
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.text import escape_surrogates
from memtoll.proxy.store import Store

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_LOOPBACK = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)  # a tunnel may change the port
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextmanager
def serve(store: Store, port: int = 0) -> Iterator[tuple[str, StoreMirror]]:
    """Serve from a thread, and give the address. What the store gains is read by the mirror's `follow`."""
    if not store.root.is_dir():
        raise InputError(
            f"There is no store at {store.root}. Record calls with `memtoll proxy` or `memtoll run`, "
            "try `memtoll demo`, or name another store.",
            settings=("store",),
        )
    with (
        _listen(port) as listener,
        tempfile.TemporaryDirectory(prefix="memtoll-view-", ignore_cleanup_errors=True) as folder,
        closing(StoreMirror(store, Path(folder))) as mirror,
    ):
        mirror.refresh()
        with _running(_application(mirror, ViewerPages(mirror, Path(folder))), listener):
            yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/", mirror


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise MemtollError(
            f"Port {port} {why}. Choose another, or none for any free one.", settings=("port",)
        ) from error


@contextmanager
def _running(application: web.Application, listener: socket.socket) -> Iterator[None]:
    async def start() -> web.AppRunner:
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5, max_line_size=65_536)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    with closing(asyncio.new_event_loop()) as loop, ExitStack() as stack:
        thread = threading.Thread(target=loop.run_forever, name="memtoll-viewer", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
        yield


def _is_own(request: web.Request) -> bool:
    host = request.headers.get("Host", "")
    if not _OWN_HOST.fullmatch(host) or request.headers.get("Origin") not in (None, f"http://{host}"):
        return False
    is_a_link = request.headers.get("Sec-Fetch-Dest") == "document"
    return is_a_link or request.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")


@web.middleware
async def _guard(request: web.Request, handler: _Handler) -> web.StreamResponse:
    if not _is_own(request):
        raise web.HTTPForbidden(text="The viewer answers only its own pages, at 127.0.0.1 or localhost.\n")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _application(mirror: StoreMirror, pages: ViewerPages) -> web.Application:
    def answer(make: Callable[[QueryParameters], str], kind: str, query: QueryParameters) -> web.Response:
        mirror.catch_up()
        try:
            return web.Response(text=make(query), content_type=kind)
        except NoSuchPage as error:
            status, title, message = 404, "Not found", error.notice.text
        except MemtollError as error:
            status, title, message = 400, "That cannot be shown", error.notice.text
        except duckdb.Error as error:
            advice = "If the database is damaged, run `memtoll check --rebuild` and start the viewer again."
            status, title, message = 500, "The store could not be read", f"{error}. {advice}"
        if kind != "text/html":
            return web.Response(status=status, text=message)
        return web.Response(status=status, text=pages.problem(title, message), content_type=kind)

    def page(path: str, make: Callable[[QueryParameters], str], kind: str = "text/html") -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            given = [*request.query.items(), *request.match_info.items()]
            query = {name: escape_surrogates(value) for name, value in given}
            return await asyncio.to_thread(answer, make, kind, query)

        return web.get(path, handle)

    def asset(path: str, text: str, kind: str) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            return web.Response(text=text, content_type=kind)

        return web.get(path, handle)

    def unknown(query: QueryParameters) -> str:
        raise NoSuchPage("The viewer has no page at this address.")

    application = web.Application(middlewares=[_guard])
    application.on_response_prepare.append(_add_headers)
    application.add_routes(
        [
            page("/", pages.runs),
            page("/calls", pages.calls),
            page("/calls/{id}", pages.call),
            page("/owners", pages.owners),
            page("/owner", pages.owner),
            page("/report", pages.report),
            page("/report/pair", pages.pair, "application/json"),
            page("/entries", pages.entries),
            page("/version", pages.version, "text/plain"),
            asset(
                "/page.css", templating.style_sheet() + templating.assets(PACKAGE, "viewer.css"), "text/css"
            ),
            asset(
                "/page.js", templating.script() + templating.assets(PACKAGE, "viewer.js"), "text/javascript"
            ),
            page("/{path:.*}", unknown),
        ]
    )
    return application
