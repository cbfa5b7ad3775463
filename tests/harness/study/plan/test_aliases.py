"""What a new lock sees of rules."""

from tests.support.studies import Folder, append, change_presets


def test_a_lock_sees_the_users_rules_but_no_comment_and_no_later_preset(tmp_path, monkeypatch):
    (rules := tmp_path / "rules.toml").write_text('[[injected]]\nstart = "Notes:"')
    study = Folder(tmp_path, runner={"rules": "rules.toml", "preset": "bfcl"})
    study.cli("lock")
    change_presets(monkeypatch)
    append(rules, "# a comment")
    assert "already holds this plan" in study.cli("lock").stdout
    append(rules, 'end = "."')
    assert "the rules of the arm notes changed" in study.cli("lock", status=2).stderr
