import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from memtoll.proxy.store import Store

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
SCRIPTS = Path(sys.executable).parent

# Tests never use the developer's keys, gateways or store.
for name in list(os.environ):
    if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API_")) or name == "MEMTOLL_STORE":
        del os.environ[name]
# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Idle BLAS threads spin in every process that imports numpy or scipy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if (SHARED_DATA / "tiktoken").is_dir():
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(SHARED_DATA / "tiktoken"))


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    """The imported SDKs are a million objects that stay, so the garbage collector need not walk them."""
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def shared_data():
    """Real results and responses from other projects, which are not part of this one."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the reference data in ../shared/data, which is not part of the repository")
    return SHARED_DATA


@pytest.fixture
def store(tmp_path):
    return Store.at(tmp_path / "store")


@pytest.fixture
def memtoll(tmp_path, store):
    """Run the installed command in `tmp_path` on `store`. `status=None` accepts any exit status."""

    def run(*arguments, status=0, env=None, program="memtoll", **options):
        result = subprocess.run(
            [SCRIPTS / program, *map(str, arguments)],
            env={**os.environ, "MEMTOLL_STORE": str(store.root), **(env or {})},
            capture_output=True,
            text=True,
            **{"cwd": tmp_path, **options},
        )
        assert status in (None, result.returncode), result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
