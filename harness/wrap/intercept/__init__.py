"""`--intercept`: mitmproxy decrypts the captured hosts, and hands their calls to memtoll's proxy.

Invariants:
- mitmproxy listens on loopback, decrypts only the captured hosts, and never dials them.
- Its CA stays in the store. Only the wrapped command's environment trusts it.
"""

import json
import os
import shutil
import ssl
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import certifi

from memtoll.harness.wrap.hook_env import HOOK_OFF
from memtoll.harness.wrap.process import KeptProcess
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.urls import http_url
from memtoll.proxy.server.start import RunningProxy

_ADDON = Path(__file__).with_name("addon.py")
_NODE_PRELOAD = Path(__file__).with_name("preload.js")
_START_S = 60.0
# Each of these replaces a client's roots, so its file must also hold those that were trusted before.
_ROOT_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
_HOW_TO_INSTALL = (
    "Install memtoll's `intercept` extra under Python 3.12 or later (pip install '.[intercept]' in its "
    "checkout), or run `pipx install mitmproxy`. MEMTOLL_MITMDUMP can name a mitmdump that is not on PATH."
)


def find_mitmdump() -> str:
    if named := os.environ.get("MEMTOLL_MITMDUMP"):
        if found := shutil.which(os.path.expanduser(named)):
            return os.path.abspath(found)
        raise InputError(f"MEMTOLL_MITMDUMP is {named}, which is not a program. {_HOW_TO_INSTALL}")
    if found := shutil.which("mitmdump", path=Path(sys.executable).parent) or shutil.which("mitmdump"):
        return found
    raise InputError(f"Intercepting calls needs mitmproxy, and there is no mitmdump here. {_HOW_TO_INSTALL}")


@contextmanager
def intercepting(
    proxy: RunningProxy, prefix: str, environment: Mapping[str, str], scratch: Path
) -> Iterator[dict[str, str]]:
    """Run mitmproxy, and give the variables that make a command use and trust it."""
    store = proxy.config.store
    home, ready, log = store.root / "intercept", scratch / "mitmproxy.port", scratch / "mitmproxy.log"
    home.mkdir(mode=0o700, exist_ok=True)
    hosts = sorted(proxy.captured_hosts)
    settings = {"MEMTOLL_INTERCEPT": json.dumps({"proxy": proxy.url, "prefix": prefix, "hosts": hosts})}
    mode, login = _onward_proxy(environment)
    command = [find_mitmdump(), "--quiet", "--scripts", str(_ADDON), "--set", f"confdir={home}"]
    command += ["--listen-host", "127.0.0.1", "--listen-port", "0", "--mode", mode]
    own = {"MEMTOLL_INTERCEPT_READY": str(ready), "MEMTOLL_INTERCEPT_LOGIN": login}
    with ExitStack() as held:
        # Two first starts at once would each make a CA.
        with store.lock("intercept"), log.open("wb") as output:
            process = KeptProcess(
                command,
                scratch,
                foreground=False,
                env={**os.environ, **HOOK_OFF, **settings, **own},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            port = _wait_for_port(held.enter_context(process), ready, log)
        preload = json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)
        yield {
            **dict.fromkeys(["https_proxy", "HTTPS_PROXY"], f"http://127.0.0.1:{port}"),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], _no_proxy(environment, hosts)),
            **_ca_variables(home / "mitmproxy-ca-cert.pem", environment, scratch),
            **settings,
            "NODE_OPTIONS": f"{environment.get('NODE_OPTIONS', '')} --require {preload}".strip(),
        }


def _wait_for_port(process: KeptProcess, ready: Path, log: Path) -> int:
    deadline = time.monotonic() + _START_S
    while not ready.exists():
        if process.ended_within(0.02) or time.monotonic() > deadline:
            said = log.read_text(errors="replace").strip().rpartition("\n")[2] or "it gave no reason"
            raise MemtollError(f"mitmproxy did not start: {said}. memtoll needs version 12 or later.")
    return int(ready.read_text())


def _onward_proxy(environment: Mapping[str, str]) -> tuple[str, str]:
    """mitmproxy's mode, and any login. Other hosts' traffic still goes through the user's own proxy."""
    given = environment.get("https_proxy") or environment.get("HTTPS_PROXY") or ""
    if (onward := http_url(given if "://" in given else f"http://{given}")) is None:
        return "regular", ""
    login = f"{onward.user}:{onward.password or ''}" if onward.user else ""
    return f"upstream:{onward.scheme}://{onward.host_subcomponent}:{onward.port}", login


def _no_proxy(environment: Mapping[str, str], hosts: Iterable[str]) -> str:
    """The user's NO_PROXY and our own address, less what would let a captured host go round mitmproxy."""
    names = [f".{host.partition(':')[0]}" for host in hosts]
    entries = (environment.get("no_proxy") or environment.get("NO_PROXY") or "").replace(",", " ").split()
    return ",".join(
        entry
        for entry in dict.fromkeys([*entries, "127.0.0.1"])
        if entry != "*"
        and not any(name.endswith("." + entry.lower().strip("*.").partition(":")[0]) for name in names)
    )


def _ca_variables(authority: Path, environment: Mapping[str, str], scratch: Path) -> dict[str, str]:
    system = ssl.get_default_verify_paths().cafile or certifi.where()
    earlier: dict[str, str | None] = {name: environment.get(name) or system for name in _ROOT_VARIABLES}
    earlier["NODE_EXTRA_CA_CERTS"] = environment.get("NODE_EXTRA_CA_CERTS")
    variables = {}
    for name, roots in earlier.items():
        trusted = Path(roots).read_bytes() if roots and Path(roots).is_file() else b""
        bundle = scratch / f"{name.lower()}.pem"
        bundle.write_bytes(trusted + b"\n" + authority.read_bytes())
        variables[name] = str(bundle)
    return variables
