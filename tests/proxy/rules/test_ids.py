import json
import urllib.request

import pytest

from memtoll.analyzer.db.connect import connect
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.rules.model import parse_rules

RULES = '[[task]]\nfield = "metadata.thread"\n[[owner]]\nheader = "X-User"'


def test_ids_come_from_a_field_and_a_header_unless_the_call_has_a_tag(start, store):
    body = json.dumps({"model": "m", "messages": [], "metadata": {"thread": "t1"}}).encode()
    tags = {"X-Memtoll-Task": "t2", "X-Memtoll-Owner": "kofi", "X-Memtoll-Observed": "not JSON"}
    with start(run="r", rules=RULES) as proxy:
        for headers in ({"x-user": "ines"}, {"x-user": "ines", **tags}, {}):
            request = urllib.request.Request(f"{proxy.url}/v1/chat/completions", body, headers)
            urllib.request.urlopen(request).close()
    with connect(store) as db:
        ids = db.sql("SELECT task, owner FROM tape_calls ORDER BY started_at").fetchall()
    assert ids == [("t1", "ines"), ("t2", "kofi"), ("t1", None)]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('site = "f"', "give one of"),
        ('field = "a"\nheader = "b"', "give one of"),
        ('header = "Authorization"', "may hold a key"),
    ],
)
def test_a_rule_that_cannot_give_an_id_is_refused(keys, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_rules([f"[[owner]]\n{keys}"])
