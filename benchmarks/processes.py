"""The programs under test, each in its own process on loopback. Memory is read from Linux's /proc."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
MEMTOLL = Path(sys.executable).with_name("memtoll")
MITMDUMP = ROOT / ".venv-mitmproxy/bin/mitmdump"
LITELLM = ROOT / ".venv-litellm/bin/litellm"
# Each makes LiteLLM read a bundled copy of something that it would otherwise download.
_LITELLM_LOCAL = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    ready_s: float

    def peak_mb(self) -> float:
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        assert peak
        return int(peak[1]) * 1024 / 1e6


@contextmanager
def _server(command: Sequence[object], env: dict[str, str] | None = None) -> Iterator[Server]:
    """Run a command, with `PORT` in its arguments replaced, from when it listens until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(port if part == "PORT" else part) for part in command]
    began = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, env=os.environ | (env or {}), stdout=log, stderr=log) as process,
    ):
        try:
            while not _listens(port):
                if process.poll() is not None or time.perf_counter() - began > 180:
                    log.seek(0)
                    raise RuntimeError(f"{arguments[0]} did not start:\n{log.read()}")
                time.sleep(0.005)
            yield Server(port, process.pid, time.perf_counter() - began)
        finally:
            process.kill()  # which also spares memtoll its closing sync


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def recorder(upstream: int, store: Path, run: str = "bench", *more: str) -> AbstractContextManager[Server]:
    options = ["--upstream", f"http://127.0.0.1:{upstream}/v1", "--run", run, "--arm", "a", *more]
    return _server([MEMTOLL, "proxy", *options, "--store", store, "--port", "PORT"])


def replayer(store: Path, run: str) -> AbstractContextManager[Server]:
    return _server([MEMTOLL, "proxy", "--replay", run, "--store", store, "--port", "PORT"])


def viewer(store: Path) -> AbstractContextManager[Server]:
    return _server([MEMTOLL, "view", "--no-open", "--store", store, "--port", "PORT"])


def bare_relay(upstream: int) -> AbstractContextManager[Server]:
    return _server(
        [sys.executable, ROOT / "benchmarks/bare_relay.py", "PORT", f"http://127.0.0.1:{upstream}"]
    )


def mitmdump(upstream: int, scratch: Path) -> AbstractContextManager[Server]:
    options = ["--mode", f"reverse:http://127.0.0.1:{upstream}", "--set", f"confdir={scratch}", "--quiet"]
    return _server([MITMDUMP, *options, "-w", scratch / "flows", "--listen-host", "127.0.0.1", "-p", "PORT"])


def litellm(upstream: int, scratch: Path) -> AbstractContextManager[Server]:
    model = {
        "model": "openai/gpt-4o-mini",
        "api_base": f"http://127.0.0.1:{upstream}/v1",
        "api_key": "unused",
    }
    config = scratch / "litellm.yaml"
    config.write_text(json.dumps({"model_list": [{"model_name": "gpt-4o-mini", "litellm_params": model}]}))
    env = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LOCAL}
    env["LITELLM_MASTER_KEY"] = "sk-benchmark-0123456789abcdef"
    return _server([LITELLM, "--config", config, "--host", "127.0.0.1", "--port", "PORT"], env)


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float


def finish(*command: object) -> Finished:
    """Run a command to its end."""
    began = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, cwd=ROOT) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Finished(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)
