"""Whether a score's name says that lower is better."""

import re

LOSS_COLUMN = "loss_column"
"""The key in an outcome's `detail` that keeps the name of such a score column."""

_BAD = re.compile(
    r"err(ors?)?|loss(es)?|latency|duration|elapsed|seconds|cost|usd|perplexity|ppl|regret|penalty|distance"
    r"|wer|cer|mae|mse|rmse|mape|brier|hallucinat\w*|fail(s|ed|ures?)?|wrong|incorrect|mistakes?|toxic(ity)?"
    r"|violations?|contradictions?|leak(s|ed|age)?|forgetting|refusals?|timeouts?"
)
_REVERSING = re.compile(
    r"no|non|not|free|without|pass(ed)?|success|correct|accuracy|acc|f1|recall|precision|reward|win"
    r"|avoided|fixed|detected|detection|recovery|recovered|reduction|saved|savings?"
)


def reads_as_loss(name: str) -> bool:
    """`error_rate` and `latencyMs` do; `error_free` and `pass/fail` do not."""
    words = re.findall(r"[a-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_BAD.fullmatch, words)) and not any(map(_REVERSING.fullmatch, words))
