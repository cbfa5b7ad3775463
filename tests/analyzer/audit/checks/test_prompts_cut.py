from tests.support.audits import add, checker


def calls(*sizes):
    """For each (words sent, tokens reported). Each word is one token."""
    return [
        {"task": f"t{n}", "purpose": "task", "prompt": " cat" * sent, "usage": (reported, 5)}
        for n, (sent, reported) in enumerate(sizes)
    ]


def fill(store):
    add(store, "none", calls((20, 8), (1200, 1210)))
    add(store, "halved", calls((8860, 2050), (30, 35)))
    add(store, "ceiling", calls((2100, 2048), (2800, 2048)))
    add(store, "other-tokenizer", calls((2000, 1600), (4000, 3200)))


check = checker("prompts-cut", fill)


def test_a_server_that_reads_less_than_was_sent_is_serious(check):
    [finding] = check("none", "halved").findings
    assert finding.severity == "serious"
    assert "halved: 1 of 2 calls" in finding.evidence[0] and "reported 2,050" in finding.evidence[0]
    assert check("none", "ceiling").severities == ["serious"]


def test_short_prompts_and_another_tokenizer_pass(check):
    assert check("none", "other-tokenizer").passed
