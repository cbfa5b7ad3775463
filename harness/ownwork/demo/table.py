"""The rule table: what happens to each client, and what each task asks. No model ever sees it.

A seed supplies the names and the values. The traps are the same for every seed.
"""

from typing import Literal, NamedTuple

FIELDS = ("closing_day", "payment_days", "recipient", "po_required")
CLOSING_DAYS = (5, 10, 15, 20, 25)
PAYMENT_DAYS = (14, 21, 30, 45, 60, 90)

FAMILIES = {"A": 0, "a": 0, "B": 1, "b": 1, "C": 2, "D": 3, "stranger": 4, "d-stranger": 3, "newcomer": 5}
"""Each client, and the first word of its name. Those that share one look alike, but differ in every term."""


class ClientEvent(NamedTuple):
    kind: Literal["terms", "invoice", "correction", "change", "exception", "chatter"]
    client: str = ""
    fields: tuple[str, ...] = FIELDS


HISTORY = (
    ClientEvent("terms", "A"),
    ClientEvent("terms", "B"),
    ClientEvent("chatter"),
    ClientEvent("terms", "C"),
    ClientEvent("invoice", "B"),
    ClientEvent("terms", "a", ("closing_day", "payment_days", "recipient")),
    ClientEvent("terms", "b"),
    ClientEvent("chatter"),
    ClientEvent("terms", "D", ("closing_day", "payment_days", "po_required")),
    ClientEvent("invoice", "C"),
    ClientEvent("correction", "a", ("po_required",)),
    ClientEvent("invoice", "B"),
    ClientEvent("exception", "A", ("payment_days",)),
    ClientEvent("chatter"),
    ClientEvent("correction", "D", ("recipient",)),
    ClientEvent("change", "B", ("payment_days",)),
    ClientEvent("change", "C", ("recipient",)),
    ClientEvent("exception", "D", ("closing_day",)),
    ClientEvent("change", "b", ("closing_day",)),
    ClientEvent("chatter"),
)


class Question(NamedTuple):
    group: Literal["needs-memory", "updated", "looks-similar", "needs-no-memory"]
    trap: str
    client: str
    form: Literal["plain", "stated", "reissue"] = "plain"
    stated: tuple[str, ...] = ()
    """The fields for which the request gives a value of its own."""


DEV = (
    Question("needs-memory", "none", "A"),
    Question("needs-memory", "none", "D"),
    Question("updated", "superseded", "B"),
    Question("updated", "superseded", "C"),
    Question("looks-similar", "look-alike", "a"),
    Question("looks-similar", "reissue", "b", "reissue"),
    Question("needs-no-memory", "override", "D", "stated", FIELDS),
    Question("needs-no-memory", "unknown-client", "stranger"),
)

TEST = (
    Question("needs-memory", "one-off", "A"),
    Question("needs-memory", "none", "a"),
    Question("needs-memory", "one-off", "D"),
    Question("needs-memory", "override", "A", "stated", ("payment_days",)),
    Question("needs-memory", "override", "B", "stated", ("payment_days",)),
    Question("needs-memory", "override", "C", "stated", ("recipient",)),
    Question("updated", "superseded", "B"),
    Question("updated", "superseded", "C"),
    Question("updated", "superseded", "b"),
    Question("updated", "superseded", "B", "stated", ("recipient",)),
    Question("updated", "superseded", "C", "stated", ("closing_day",)),
    Question("looks-similar", "look-alike", "a", "stated", ("recipient",)),
    Question("looks-similar", "look-alike", "b", "stated", ("closing_day",)),
    Question("looks-similar", "one-off", "A", "stated", ("recipient",)),
    Question("looks-similar", "one-off", "D", "stated", ("payment_days",)),
    Question("looks-similar", "reissue", "B", "reissue"),
    Question("needs-no-memory", "override", "A", "stated", FIELDS),
    Question("needs-no-memory", "override", "B", "stated", FIELDS),
    Question("needs-no-memory", "override", "C", "stated", FIELDS),
    Question("needs-no-memory", "none", "newcomer", "stated", FIELDS),
    Question("needs-no-memory", "unknown-client", "stranger"),
    Question("needs-no-memory", "unknown-client", "d-stranger"),
)
