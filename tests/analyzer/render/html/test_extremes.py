from memtoll.analyzer.db.connect import connect
from memtoll.analyzer.render.html import embedded, render_html
from memtoll.analyzer.render.html.grid import MOST_ROWS, grid_of
from memtoll.analyzer.report.build import build_report
from memtoll.analyzer.report.options import ReportOptions
from tests.support.tapes import record, score


def test_thousands_of_tasks_and_long_episodes_make_a_small_page_that_keeps_the_harmed_task(store):
    tasks = [f"task-{n}" for n in range(5000)]
    harmed = tasks[-1]
    calls = [{"task": harmed, "purpose": "task", "prompt": f"step {n} " + "word " * 800} for n in range(100)]
    score(store, "none", "none", dict.fromkeys(tasks, 1))
    for trial, passed in enumerate((1, 0, 0), 1):
        record(store, f"ace-{trial}", calls, arm="ace", trial=trial)
        score(store, f"ace-{trial}", "ace", dict.fromkeys(tasks, 1) | {harmed: passed}, trial=trial)

    with connect(store) as db:
        report = build_report(db, ReportOptions())
        page = render_html(report, db)
        kept = embedded.embed(db, report, grid_of(report))

    assert len(page.encode()) < 700_000
    assert f"the first {MOST_ROWS:,} of 5,000 tasks" in page
    baseline, arm = kept.tasks[0].sides.values()
    assert not baseline.recorded
    assert arm.summary == "trial 2 of 3, score 0"
    assert [call.number for call in arm.calls] == [*range(1, 41), *range(61, 101)]
    assert "characters left out" in kept.turns[0].pieces[0].text


def test_calls_alone_with_no_tasks_scores_or_prices_still_make_a_page(store):
    record(store, "first-try", [{}])

    with connect(store) as db:
        page = render_html(build_report(db, ReportOptions()), db)

    assert "Tokens by purpose" in page
    assert 'id="grid"' not in page
