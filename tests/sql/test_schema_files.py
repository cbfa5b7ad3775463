import shutil
from pathlib import Path

from memtoll import sql


def test_an_editors_stray_files_are_not_taken_for_views(tmp_path, monkeypatch):
    names, statements = sql.view_names(), sql.statements()
    copy = shutil.copytree(Path(sql.__file__).parent, tmp_path / "sql")
    for stray in (".calls.sql.swp", "calls.sql~", "._calls.sql"):
        (copy / "views" / stray).write_bytes(b"\xff\x00")
    monkeypatch.setattr(sql.resources, "files", lambda package: copy)
    assert (sql.view_names(), sql.statements.__wrapped__()) == (names, statements)
