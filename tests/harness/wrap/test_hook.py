"""The hook in real interpreters. A plain server stands where the proxy would, to show what it is sent."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from memtoll.harness.wrap.hook_env import HOOK_FOLDER, hook_environment
from memtoll.harness.wrap.journal import JournalReader
from memtoll.proxy.common.questions import question_id
from memtoll.proxy.rules.model import PurposeRule, parse_rules
from memtoll.proxy.wire.types import Request
from tests.support import hooked_program
from tests.support.upstream import Upstream

RULES = '[[task]]\nsite = "solve*"\nlocal = "entry.id"'
POST = """
import urllib.request
def post(url="https://model.invalid/x", **headers):
    return urllib.request.urlopen(urllib.request.Request(url, b"text", headers)).read()
"""


def old_python():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [
        os.environ.get("MEMTOLL_PYTHON39"),
        *pyenv.glob("versions/3.9*/bin/python"),
        shutil.which("python3.9"),
    ]
    for python in filter(None, found):
        if subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return python
    pytest.skip("needs Python 3.9, on PATH or in MEMTOLL_PYTHON39")


class Hooked:
    """Runs Python under the hook, for a user whose own HTTP proxy is `elsewhere`."""

    def __init__(self, folder, proxy, elsewhere):
        self.folder, self.proxy, self.elsewhere = folder, proxy, elsewhere

    def run(self, *arguments, python=sys.executable, rules=RULES, prefix="", **env):
        base = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        base |= {"http_proxy": self.elsewhere.url, "https_proxy": self.elsewhere.url, **env}
        hosts = ["model.invalid", "ported.invalid:8443"]
        config = SimpleNamespace(rules=parse_rules([rules]))
        proxy = SimpleNamespace(url=self.proxy.url, captured_hosts=hosts, hook_key="key", config=config)
        base |= hook_environment(base, proxy, prefix, self.folder / "log")
        done = subprocess.run([python, *arguments], env=base, cwd=self.folder, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def script(self, code, **options):
        return self.run("-c", POST + textwrap.dedent(code), **options)

    @property
    def journal(self):
        reader = JournalReader(self.folder / "log")
        reader.read()
        return reader.journal


@pytest.fixture
def hooked(tmp_path):
    with Upstream() as proxy, Upstream() as elsewhere:
        yield Hooked(tmp_path, proxy, elsewhere)


def site(request):
    return unquote(request.headers["X-Memtoll-Site"]).split(",")


@pytest.mark.parametrize("version", ["current", "3.9"])
def test_every_client_and_every_kind_of_worker_reports_its_own_task_and_stack(hooked, version):
    hooked.run(hooked_program.__file__, python=sys.executable if version == "current" else old_python())

    calls = {request.path.partition("?")[0][1:]: request for request in hooked.proxy.requests}
    expected = {"urllib", "thread", "fork", "spawn", "subprocess", "pool-two", "queue-two"}
    expected |= {f"{way}-{task}" for way in ("threads", "processes") for task in ("one", "two", "none")}
    expected |= {f"{way}-{task}" for way in ("gather", "to-thread") for task in ("one", "two")}
    if version == "current":
        expected |= {"httpx", "httpx-async", "httpx2", "httpx2-async", "requests", "aiohttp", "uvloop"}
    assert expected <= calls.keys()
    for way, request in calls.items():
        task = None if way.endswith("-none") else "two" if way.endswith("-two") else "one"
        reflects = task is not None and not way.startswith(("gather", "to-thread"))
        assert request.headers["X-Memtoll-Task"] == task, way
        assert ("__main__:Memory.reflect" in site(request)) == reflects, way
        assert request.headers["X-Memtoll-Host"] == "https://model.invalid"
        assert request.headers.get_all("Host") == [hooked.proxy.host]
        if way in ("httpx", "httpx2", "requests", "aiohttp"):
            assert (request.path.replace("%20", "+"), request.body) == (f"/{way}?q=a+b", b"{}")
    assert site(calls["urllib"]) == [
        f"__main__:{name}" for name in ("call", "Memory.reflect", "solve", "main", "<module>")
    ]
    assert hooked.elsewhere.requests == []
    assert hooked.journal.faults == ()


def test_other_traffic_is_left_alone_and_model_calls_among_it_are_reported(hooked):
    hooked.script("""
        for path in ("/v1/chat/completions?key=secret", "/v1/chat/completions", "/login"):
            post("http://other.invalid" + path)
        post("http://ported.invalid/v1/embeddings")
        post("https://ported.invalid:8443/v1/embeddings")
    """)
    assert len(hooked.elsewhere.requests) == 4
    assert not any("memtoll" in str(request.headers).lower() for request in hooked.elsewhere.requests)
    assert [r.headers["X-Memtoll-Host"] for r in hooked.proxy.requests] == ["https://ported.invalid:8443"]
    assert hooked.journal.uncaptured == {
        "other.invalid/v1/chat/completions": 2,
        "ported.invalid/v1/embeddings": 1,
    }


def test_the_runners_own_tags_are_stronger_than_the_hooks(hooked):
    hooked.script(f"""
        def solve(entry):
            post(**{{"x-memtoll-task": "mine"}})
            post("{hooked.proxy.url}/t/arm=a,task=mine/v1/x")
            post("{hooked.proxy.url}/t/arm=a/v1/x")
        solve({{"id": "found"}})
    """)
    assert [r.headers.get_all("X-Memtoll-Task") for r in hooked.proxy.requests] == [["mine"], None, ["found"]]
    assert hooked.proxy.requests[2].headers["X-Memtoll-Host"] is None


def test_the_commands_tags_go_on_captured_calls(hooked):
    hooked.script("post()", prefix="/t/task=7")
    assert hooked.proxy.requests[0].path == "/t/task=7/x"


def test_an_id_is_any_scalar_made_fit_for_a_header(hooked):
    hooked.script("""
        import collections, types
        def solve(entry):
            post()
        for value in (0, "請求 1,2", "a\\nb", "x" * 600, None, "", ["list"]):
            solve(types.SimpleNamespace(id=value))
        empty = collections.defaultdict(str)
        solve(empty)
        assert not empty
    """)
    tasks = [unquote(request.headers["X-Memtoll-Task"] or "-") for request in hooked.proxy.requests]
    assert tasks == ["0", "請求 1,2", "a b", "x" * 512, "-", "-", "-", "-"]


def test_a_fault_in_the_hook_costs_a_tag_and_is_reported_once(hooked):
    hooked.script("""
        class Entry:
            @property
            def id(self):
                raise RuntimeError("not loaded")
        def solve(entry):
            post()
        solve(Entry())
        solve(Entry())
    """)
    assert [site(request)[1] for request in hooked.proxy.requests] == ["__main__:solve"] * 2
    assert hooked.journal.faults == ("reading the task's id from entry.id: RuntimeError('not loaded')",)


def test_a_client_that_cannot_be_patched_still_imports(hooked):
    (hooked.folder / "httpx.py").write_text("NAME = 'mine'")
    assert hooked.run("-c", "import httpx; print(httpx.NAME, type(httpx.__loader__).__name__)").split() == [
        "mine",
        "SourceFileLoader",
    ]
    assert hooked.journal.faults[0].startswith("patching httpx")


def test_a_deep_stack_fits_in_a_header(hooked):
    hooked.script("""
        names = [f"step_{n}_{'x' * 90}" for n in range(200)]
        for name, inner in zip(names, ["post", *names]):
            exec(f"def {name}(): {inner}()")
        eval(names[-1])()
    """)
    (request,) = hooked.proxy.requests
    assert 5000 < len(request.headers["X-Memtoll-Site"]) <= 6000
    assert site(request)[0] == "__main__:post"
    assert site(request)[-1].endswith("x" * 90)


def test_the_runners_own_sitecustomize_still_runs_and_nothing_else_is_imported(hooked):
    (hooked.folder / "own").mkdir()
    (hooked.folder / "own/sitecustomize.py").write_text("MARK = 'theirs'")
    code = "import sys, sitecustomize; print(sitecustomize.MARK); print(*sys.path); print(*sys.modules)"
    env = {**os.environ, "PYTHONPATH": str(hooked.folder / "own")}
    plain = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True).stdout

    mark, path, modules = hooked.run("-c", code, PYTHONPATH=env["PYTHONPATH"]).splitlines()

    assert [mark, path] == plain.splitlines()[:2]
    added = set(modules.split()) - set(plain.splitlines()[2].split())
    assert {name.partition(".")[0] for name in added} <= {
        "_memtoll_hook",
        "__future__",
        "contextvars",
        "_contextvars",
    }


@pytest.mark.parametrize(
    "pattern", ["run", "A.run", "B.run", "pkg.*:run", "other:run", "r?n", "*.mod:A.*", "A"]
)
def test_a_site_means_the_same_for_a_task_as_for_a_purpose(pattern, monkeypatch):
    monkeypatch.syspath_prepend(HOOK_FOLDER)
    stack = importlib.import_module("_memtoll_hook.stack")
    for_purpose = PurposeRule(name="x", site=pattern).matches(("pkg.mod:A.run",), "/", Request())
    assert (
        stack._matches(pattern, "pkg.mod", "A.run")
        == for_purpose
        == (pattern not in ("B.run", "other:run", "A"))
    )


def test_a_worker_works_for_whoever_queued_each_item_and_gives_nothing_back_but_results(hooked):
    hooked.script("""
        import asyncio, queue, threading
        def solve(entry, action, *arguments):
            action(*arguments)
        def serve(jobs, results):
            for _ in range(3):
                post("https://model.invalid/" + jobs.get()[1])
                results.put(None)
        def session(kind, starter):
            jobs, results = kind(), queue.Queue()
            solve({"id": "b"}, jobs.put, (3, "b"))
            solve({"id": "c"}, jobs.put, (2, "c"))
            jobs.put((1, "none"))
            worker = threading.Thread(target=serve, args=(jobs, results))
            solve({"id": starter}, worker.start)
            worker.join()
            for _ in range(3):
                results.get()
                post("https://model.invalid/none")
        for kind in (queue.Queue, queue.PriorityQueue, queue.LifoQueue, queue.SimpleQueue):
            for starter in ("first", None):
                thread = threading.Thread(target=session, args=(kind, starter))
                thread.start()
                thread.join()

        async def serve_async(jobs):
            post("https://model.invalid/" + await jobs.get())
        async def main():
            jobs = asyncio.PriorityQueue()
            worker = asyncio.create_task(serve_async(jobs))
            solve({"id": "d"}, jobs.put_nowait, "d")
            await worker
        asyncio.run(main())
    """)
    assert len(hooked.proxy.requests) == 8 * 6 + 1
    for request in hooked.proxy.requests:
        assert request.path == f"/{request.headers['X-Memtoll-Task'] or 'none'}"
    assert hooked.journal.faults == ()


def test_work_that_nobody_waits_for_names_its_worker(hooked):
    hooked.script("""
        import asyncio
        async def remember():
            post()
        async def main():
            await asyncio.to_thread(post)
            await asyncio.gather(remember())
            asyncio.create_task(remember())
            await asyncio.sleep(0)
        asyncio.run(main())
    """)
    observed = [request.headers["X-Memtoll-Observed"] for request in hooked.proxy.requests]
    assert observed == [None, None, '{"worker": "__main__:remember"}']


def test_an_owner_is_read_like_a_task_from_any_of_several_sites(hooked):
    hooked.script(
        """
        def tell(user): post()
        def ask(user): post()
        tell("ines"), ask("kofi"), post()
        """,
        rules='[[owner]]\nsite = ["tell", "ask"]\nlocal = "user"',
    )
    assert [request.headers["X-Memtoll-Owner"] for request in hooked.proxy.requests] == ["ines", "kofi", None]


def test_a_destructor_may_use_a_queue_while_the_interpreter_ends(hooked):
    printed = hooked.script("""
        import os, queue
        class Connection:
            def __del__(self, jobs=queue.SimpleQueue(), write=os.write):
                jobs.put_nowait(b"closed")
                write(1, jobs.get())
        queue.kept = Connection()
    """)
    assert (printed, hooked.journal.faults) == ("closed", ())


def test_a_process_that_reads_a_queue_does_not_keep_the_task_that_started_it(hooked):
    hooked.script("""
        import multiprocessing
        fork = multiprocessing.get_context("fork")
        def serve(jobs):
            post()
            post(jobs.get())
        def solve(entry):
            worker.start()
        jobs = fork.Queue()
        worker = fork.Process(target=serve, args=[jobs])
        solve({"id": "first"})
        jobs.put("https://model.invalid/later")
        worker.join()
    """)
    assert [request.headers["X-Memtoll-Task"] for request in hooked.proxy.requests] == ["first", None]


def test_a_question_is_tagged_with_the_id_that_import_gives_it(hooked):
    asked = "Où est la boîte 2 + 3 ? " * 20
    hooked.script(f"def solve(entry): post()\nsolve({{'id': {asked!a}}})", rules=f"{RULES}\nquestion = true")
    assert hooked.proxy.requests[0].headers["X-Memtoll-Task"] == question_id(asked)
