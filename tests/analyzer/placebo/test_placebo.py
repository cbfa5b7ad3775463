import pytest

from memtoll.proxy.store import Store
from tests.analyzer.placebo.designs import DESIGNS
from tests.analyzer.placebo.suite import record, tally

STUDIES = 20
MOST_FALSE = 2
"""At a true rate of 2.5%, more come up in about one design of a hundred."""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store.at(tmp_path_factory.mktemp("placebo"))
    for design in DESIGNS:
        record(store, design, placebos=STUDIES, gains=0)
    return store


def test_a_placebo_is_seldom_said_to_help_without_a_caveat(store):
    false = {design.name: tally(store, design)["unflagged"] for design in DESIGNS}
    assert {name: count for name, count in false.items() if count > MOST_FALSE} == {}
    assert sum(false.values()) <= 0.025 * STUDIES * len(DESIGNS)


def test_the_suite_catches_methods_that_ignore_missing_scores(store):
    [design] = [design for design in DESIGNS if "40% of its failures" in design.name and not design.labels]
    assert sum(tally(store, design, methods=1).values()) > MOST_FALSE
