"""Fitting recalled memory into a context budget."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memtoll.proxy.accounting.tokens import count_tokens


@dataclass(frozen=True)
class Fitted:
    prompt: str
    shown: tuple[str, ...]
    """The passages that the prompt holds. If not even one fits, the start of the first."""


def fit(
    recalled: Sequence[str],
    stored: Sequence[str],
    budget: int | None,
    prompt_with: Callable[[str, bool], str],
) -> Fitted:
    """The prompt with as many passages as keep the whole of it within `budget` tokens.

    The last recalled are the first to go. Those that stay are shown in the order in which they were stored,
    so a later record follows the one that it amends. `prompt_with` takes the memory and whether it was cut.
    """
    order = {passage: position for position, passage in enumerate(stored)}

    def fitted(passages: Sequence[str], cut: bool) -> Fitted:
        shown = sorted(filter(None, passages), key=lambda passage: order.get(passage, len(stored)))
        return Fitted(prompt_with("\n".join(shown), cut), tuple(shown))

    whole = fitted(recalled, cut=False)
    if budget is None or not recalled or count_tokens(whole.prompt) <= budget:
        return whole

    def most_that_fits(limit: int, passages: Callable[[int], Sequence[str]]) -> int:
        """The greatest amount under `limit` whose passages fit, else 0."""
        return bisect.bisect_right(
            range(1, limit),
            budget,
            key=lambda amount: count_tokens(fitted(passages(amount), cut=True).prompt),
        )

    if count := most_that_fits(len(recalled), lambda amount: recalled[:amount]):
        return fitted(recalled[:count], cut=True)
    start = recalled[0][: most_that_fits(len(recalled[0]), lambda amount: [recalled[0][:amount]])]
    # Half a line could turn "45 days" into "4".
    return fitted([start.rpartition("\n")[0] or start.rpartition(" ")[0] or start], cut=True)
