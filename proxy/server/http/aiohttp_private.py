"""Every use of aiohttp's internals. Check these before raising its upper bound in `pyproject.toml`."""

from aiohttp import StreamReader, web


class WithoutDefaultHeaders(web.StreamResponse):
    """Leaves out the headers that aiohttp would make up."""

    async def _prepare_headers(self) -> None:
        absent = [name for name in ("Server", "Content-Type") if name not in self.headers]
        await super()._prepare_headers()
        for name in absent:
            self.headers.popall(name, None)


def read_buffered(content: StreamReader) -> bytes:
    """The bytes that arrived before a socket broke. aiohttp reports the break ahead of them."""
    return content._read_nowait(-1)


async def send_continue(request: web.BaseRequest) -> None:
    await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    request.writer.output_size = 0  # the response itself has not begun


def response_has_begun(request: web.BaseRequest) -> bool:
    return request.writer.output_size > 0
