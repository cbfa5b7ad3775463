"""The reference: the least that an aiohttp relay on uvloop can do. Usage: bare_relay.py PORT UPSTREAM"""

import asyncio
import sys

import uvloop
from aiohttp import ClientSession, TCPConnector, web

_HOP_BY_HOP = ("host", "connection", "content-length", "transfer-encoding")


async def serve(port: int, upstream: str) -> None:
    session = ClientSession(connector=TCPConnector(limit=0), auto_decompress=False)

    async def relay(request: web.BaseRequest) -> web.StreamResponse:
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP}
        url, body = upstream + request.path_qs, await request.read()
        async with session.request(request.method, url, headers=headers, data=body) as answer:
            headers = {
                name: value for name, value in answer.headers.items() if name.lower() not in _HOP_BY_HOP
            }
            if answer.content_length is not None:
                return web.Response(status=answer.status, headers=headers, body=await answer.read())
            response = web.StreamResponse(status=answer.status, headers=headers)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    server = web.Server(relay, access_log=None)
    await (
        await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, backlog=2048)
    ).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
