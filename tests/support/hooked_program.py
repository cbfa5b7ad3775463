"""Calls a captured host in every way that the hook follows. Each call's path says which way it was.

It must run on Python 3.9. It skips a client that is not installed.
"""

import asyncio
import importlib.util
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

HOST = "https://model.invalid"


def call(way):
    with urllib.request.urlopen(f"{HOST}/{way}", b"{}") as response:
        assert response.url == f"{HOST}/{way}"


async def call_async(way):
    await asyncio.sleep(0)
    call(way)


def with_httpx(name):
    httpx = importlib.import_module(name)
    response = httpx.post(f"{HOST}/{name}", params={"q": "a b"}, json={})
    assert response.url.host == "model.invalid"

    async def post():
        async with httpx.AsyncClient() as client:
            (await client.post(f"{HOST}/{name}-async", json={})).raise_for_status()

    asyncio.run(post())


def with_requests(name):
    import requests

    assert requests.post(f"{HOST}/{name}", params={"q": "a b"}, json={}).url.startswith(HOST)


def with_aiohttp(name):
    import aiohttp

    async def post():
        async with aiohttp.ClientSession(HOST, trust_env=True) as session:
            (await session.post(f"/{name}", params={"q": "a b"}, json={})).raise_for_status()

    asyncio.run(post())


def with_uvloop(name):
    import uvloop

    async def gather():
        await asyncio.gather(call_async(name))

    uvloop.run(gather())


def in_worker(worker):
    worker.start()
    worker.join()


class Memory:
    def reflect(self, action, *arguments):
        return action(*arguments)


def solve(entry, action, *arguments):
    return Memory().reflect(action, *arguments)


async def solve_async(entry):
    await asyncio.gather(call_async(f"gather-{entry['id']}"))
    await asyncio.to_thread(call, f"to-thread-{entry['id']}")


def serve(jobs):
    for way in iter(jobs.get, None):
        call(way)


def main():
    one, two = {"id": "one"}, {"id": "two"}
    clients = {
        "httpx": with_httpx,
        "httpx2": with_httpx,
        "requests": with_requests,
        "aiohttp": with_aiohttp,
        "uvloop": with_uvloop,
    }
    for name, action in clients.items():
        if importlib.util.find_spec(name):
            solve(one, action, name)
    solve(one, call, "urllib")
    solve(one, in_worker, threading.Thread(target=call, args=["thread"]))
    os.environ["PYTHONPATH"] = "elsewhere"
    for method in ("fork", "spawn"):
        solve(one, in_worker, multiprocessing.get_context(method).Process(target=call, args=[method]))
    child = [sys.executable, "-c", f"import urllib.request as r; r.urlopen('{HOST}/subprocess', b'')"]
    solve(one, lambda: subprocess.run(child, check=True, env={"https_proxy": os.environ["https_proxy"]}))

    # Each of these workers is started by one task, and goes on to work for another and for none.
    fork = multiprocessing.get_context("fork")
    for kind, pool in {"threads": ThreadPoolExecutor(1), "processes": ProcessPoolExecutor(1, fork)}.items():
        with pool:
            for entry in (one, two):
                solve(entry, pool.submit, call, f"{kind}-{entry['id']}").result()
            pool.submit(call, f"{kind}-none").result()
    with solve(one, fork.Pool, 1) as pool:
        solve(two, pool.map, call, ["pool-two"])
    jobs = queue.Queue()
    worker = threading.Thread(target=serve, args=[jobs])
    solve(one, worker.start)
    solve(two, jobs.put, "queue-two")
    jobs.put(None)
    worker.join()

    async def both():
        await asyncio.gather(solve_async(one), solve_async(two))

    asyncio.run(both())


if __name__ == "__main__":
    main()
