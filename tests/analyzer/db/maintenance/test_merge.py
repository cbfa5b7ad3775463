import shutil
import stat

import pytest
from click.testing import CliRunner

from memtoll.analyzer.cli import main
from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.db.maintenance.forget import forget
from memtoll.analyzer.db.maintenance.merge import merge
from memtoll.analyzer.results.storing.importer import import_outcomes
from memtoll.proxy.common.errors import MemtollError
from memtoll.proxy.store import Store
from memtoll.proxy.store.folder import SegmentReader
from memtoll.proxy.store.records import Call, Outcome, RunStart
from memtoll.proxy.store.writer import Tape
from tests.support.proxying import run_starts
from tests.support.tapes import chat_call, record, score


@pytest.fixture
def nodes(tmp_path):
    return [Store.at(tmp_path / name) for name in ("one", "two")]


def snapshot(*stores):
    paths = (path for store in stores for path in store.root.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def tasks(store):
    """Each run's recorded tasks."""
    runs = {start.run for start in run_starts(store)}
    return {run: [call.task for call in store.records(run) if isinstance(call, Call)] for run in runs}


def states(store):
    readers = [SegmentReader(segment) for segment in store.segments()]
    return [reader.state for reader in readers if list(reader) is not None]


def test_stores_join_privately_and_a_second_merge_changes_nothing(store, nodes):
    for node, task in zip(nodes, "ab", strict=True):
        record(node, f"shard-{task}", [{"task": task}], arm="ace")
    sources = snapshot(*nodes)
    arguments = ["merge", *(str(node.root) for node in nodes), "--store", str(store.root)]
    assert CliRunner().invoke(main, arguments).stdout.count("1 run new") == 2
    merged = snapshot(store)
    assert CliRunner().invoke(main, arguments).stdout.count("1 run already here") == 2
    merge(store, [store])
    assert tasks(store) == {"shard-a": ["a"], "shard-b": ["b"]}
    assert (snapshot(store), snapshot(*nodes)) == (merged, sources)
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [store.root, *store.root.rglob("*")])


def test_a_folder_that_is_no_store_is_refused_before_anything_is_copied(store, nodes, tmp_path):
    record(nodes[0], "r", [{}])
    result = CliRunner().invoke(
        main, ["merge", str(nodes[0].root), str(tmp_path), "--store", str(store.root)]
    )
    assert (result.exit_code, store.root.exists()) == (2, False)
    assert "is not a store" in result.stderr


@pytest.mark.parametrize("namesake", [False, True])
def test_a_later_copy_of_an_open_segment_replaces_an_earlier_and_never_the_reverse(store, nodes, namesake):
    node, stale = nodes
    if namesake:
        record(store, "r", [])
    with Tape(node, RunStart(run="r")) as tape:
        tape.append(chat_call("r", task="a"))
        shutil.copytree(node.root, stale.root)
        assert "still being recorded" in merge(store, [node])[0][0].notes[-1]
        tape.append(chat_call("r", task="b"))
        merge(store, [node, stale])
        assert ["a", "b"] in tasks(store).values() and states(store)[-1] == "interrupted"
    merge(store, [node, stale])
    assert ["a", "b"] in tasks(store).values() and set(states(store)) == {"closed"}
    assert len(list(store.tape.iterdir())) == 1 + namesake


def test_a_copy_that_was_cut_short_is_mended_by_a_whole_one(store, nodes):
    record(nodes[0], "r", [{"task": "a"}, {"task": "b"}])
    shutil.copytree(nodes[0].root, nodes[1].root)
    cut = nodes[1].segments()[0].path
    cut.write_bytes(cut.read_bytes()[:-80])
    merge(store, [nodes[1]])
    assert states(store) == ["damaged"]
    merge(store, nodes)
    assert (states(store), tasks(store)) == (["closed"], {"r": ["a", "b"]})


def test_two_executions_with_one_name_stay_two_trials(store, nodes):
    for node, passed in zip(nodes, (1, 0), strict=True):
        (call,) = record(node, "test", [{"task": "a"}], arm="ace")
        score(node, "test", "ace", {"a": passed})
    record(
        nodes[1], "again", [{"task": "a", "origin": "replay", "source": call.id}], arm="ace", replay_of="test"
    )
    (_, second), _ = merge(store, nodes)
    (alias,) = set(tasks(store)) - {"test", "again"}
    assert f"so this one is {alias}" in second.notes[0]
    with connect(store) as db:
        assert db.sql("SELECT root, trial, score FROM episodes ORDER BY trial").fetchall() == [
            ("test", 1, 1),
            (alias, 2, 0),
        ]
        assert db.sql("SELECT root FROM runs WHERE run = 'again'").fetchall() == [(alias,)]
    merged = snapshot(store)
    merge(store, nodes[::-1])
    assert snapshot(store) == merged
    merge(nodes[1], [store])
    assert sorted(map(len, tasks(nodes[1]).values())) == [1, 1, 1]


def test_one_file_imported_on_two_machines_is_pointed_out(store, nodes):
    for node in nodes:
        import_outcomes(node, [Outcome(task="a", score=1)], arm="ace", run=node.root.name)
    arguments = ["merge", *(str(node.root) for node in nodes), "--store", str(store.root)]
    assert "one and two hold the same outcomes" in CliRunner().invoke(main, arguments).stderr


def test_a_forgotten_run_does_not_come_back_even_if_it_went_on_elsewhere(store, nodes):
    record(nodes[0], "r", [{"task": "a"}])
    merge(store, nodes[:1])
    forget(store, ["r"])
    record(nodes[0], "r", [{"task": "b"}])
    record(nodes[0], "copy", [{"task": "a", "origin": "replay"}], replay_of="r")
    (merged,), _ = merge(store, nodes[:1])
    assert (merged.forgotten_runs, list(store.tape.iterdir())) == (2, [])


def test_forgetting_travels_and_the_name_can_be_used_again(store, nodes):
    record(nodes[0], "r", [{"task": "old"}])
    for other in (store, nodes[1]):
        merge(other, nodes[:1])
    forget(nodes[0], ["r"])
    record(nodes[0], "r", [{"task": "new"}])
    assert merge(store, nodes, lambda runs: True)[1] == ["r"]
    assert (tasks(store), len(list(store.tape.iterdir()))) == ({"r": ["new"]}, 1)
    merged = snapshot(store)
    merge(store, nodes)
    assert snapshot(store) == merged


def test_a_tombstone_spares_another_run_of_the_same_name(store, nodes):
    record(store, "test", [{"task": "ours"}])
    record(nodes[0], "test", [{"task": "theirs"}])
    merge(nodes[1], nodes[:1])
    forget(nodes[0], ["test"])
    merge(store, nodes)
    assert tasks(store) == {"test": ["ours"]}
    merge(nodes[0], [store])
    assert list(tasks(nodes[0]).values()) == [["ours"]]


def test_a_tombstone_does_not_take_a_run_that_another_needs(store, nodes):
    record(nodes[0], "r", [{}])
    merge(store, nodes[:1])
    record(store, "copy", [], replay_of="r")
    forget(nodes[0], ["r"])
    with pytest.raises(MemtollError, match="'copy' uses the responses of 'r'"):
        merge(store, nodes[:1], lambda runs: True)
    assert set(tasks(store)) == {"r", "copy"}


@pytest.mark.parametrize("namesake", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.6])
def test_a_damaged_copy_is_pointed_out_and_mended_by_a_sound_one_of_its_size(store, nodes, share, namesake):
    sound, damaged = nodes
    if namesake:
        record(store, "r", [])
    names = [f"t{number}" for number in range(20)]
    record(sound, "r", [{"task": name} for name in names])
    shutil.copytree(sound.root, damaged.root)
    data = bytearray((path := damaged.segments()[0].path).read_bytes())
    data[int(len(data) * share)] ^= 0xFF
    path.write_bytes(data)
    assert any("is damaged in the source" in note for note in merge(store, [damaged])[0][0].notes)
    assert any("was mended" in note for note in merge(store, [sound])[0][0].notes)
    merge(store, [damaged])
    assert sorted(tasks(store).values()) == [[]] * namesake + [names]
    assert set(states(store)) == {"closed"}


@pytest.mark.parametrize(
    ("flags", "answer", "left"), [([], None, 2), ([], "n\n", 2), ([], "y\n", 1), (["--yes"], None, 1)]
)
def test_a_run_that_a_source_forgot_is_removed_only_with_consent(store, nodes, flags, answer, left):
    record(nodes[0], "week1", [{}])
    merge(store, nodes[:1])
    forget(nodes[0], ["week1"])
    record(nodes[0], "week2", [{}])
    arguments = ["merge", str(nodes[0].root), "--store", str(store.root), *flags]
    result = CliRunner().invoke(main, arguments, input=answer)
    assert (result.exit_code, sorted(tasks(store))) == (0, ["week1", "week2"][-left:])
    assert ("Kept week1 (1 call)" in result.stderr) == (left == 2)
