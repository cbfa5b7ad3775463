import subprocess
import sys
from pathlib import Path

from memtoll.analyzer.db.sync.plan import fingerprint

LIST_SOURCES = """
import sys, memtoll.analyzer.db.sync.update, memtoll.proxy.accounting.catalog
for name, module in sys.modules.items():
    if name.startswith("memtoll.") and not hasattr(module, "__path__"):
        print(module.__file__)
"""


def test_a_change_to_any_module_that_sync_uses_changes_the_fingerprint(monkeypatch):
    sources = subprocess.check_output([sys.executable, "-c", LIST_SOURCES], text=True).splitlines()
    assert any(source.endswith("anthropic.py") for source in sources)
    before, read = fingerprint(), Path.read_bytes
    for source in sources:

        def edited(path, source=source):
            return read(path) + (b"# a fix" if path.samefile(source) else b"")

        monkeypatch.setattr(Path, "read_bytes", edited)
        assert fingerprint.__wrapped__() != before, source
