from rich.cells import cell_len

from memtoll.proxy.server.summary import PurposeTotals, describe, totals_table
from tests.support.proxying import send


def test_the_table_lines_up_within_80_columns_whatever_the_purposes_are_called():
    lines = totals_table(
        {name: PurposeTotals(calls=1, input_tokens=1200) for name in ("task", "振り返り", "y" * 200)}
    )
    assert len(lines) == 5 and len(widths := set(map(cell_len, lines))) == 1 and max(widths) <= 80


def test_the_summary_names_only_runs_that_got_a_call(proxy):
    assert describe(proxy.summary()) == "Recorded 0 calls in run r."
    send(proxy, run="named")
    assert describe(proxy.summary()).startswith("Recorded 1 call in run named.\n")
