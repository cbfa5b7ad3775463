import threading

import pytest

from memtoll.harness.ownwork.agents.gateway import CallFailed, connect
from tests.support.upstream import Reply, Upstream


def embed(texts, limit, status):
    """Against a service that takes `limit` texts at once, and embeds each as its number."""

    def answer(request):
        batch = request.json["input"]
        if len(batch) > limit:
            return Reply({"error": {"message": "too many"}}, status=status)
        return Reply({"data": [{"index": at, "embedding": [float(text)]} for at, text in enumerate(batch)]})

    with Upstream(answer) as service, connect(service.url, "dummy", False, 30, threading.Event()) as gateway:
        return gateway.embed("e", texts, "retrieval")


@pytest.mark.parametrize(("limit", "status"), [(10, 400), (32, 413)], ids=["DashScope", "TEI"])
def test_every_text_is_embedded_in_order_by_a_service_that_takes_few_at_once(limit, status):
    assert embed([str(n) for n in range(70)], limit, status) == [[n] for n in range(70)]


def test_a_text_that_is_turned_down_alone_fails():
    with pytest.raises(CallFailed, match="too many"):
        embed(["1", "2"], 0, 400)
