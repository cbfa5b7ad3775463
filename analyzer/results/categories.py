"""What a row's category says about its identity: a category is no owner, and may have no answer."""

import re
from collections.abc import Sequence

from memtoll.analyzer.results.columns import CONVERSATION_KEY
from memtoll.analyzer.tables import column_key

CATEGORY_NAMES = (
    *("category", "question_type", "type"),
    *("category_id", "category_name", "question_category", "qa_type", "cat"),
)
_CATEGORY_KEY = re.compile(r"(category|cat)_?\d+|(category|question_type)_.+")
_UNANSWERABLE = re.compile(r"((category|cat)_?)?5(\.0)?|.*(adversarial|unanswerable|abstention).*")


def is_unanswerable(category: str) -> bool:
    """LoCoMo's category 5, by its number or by a name."""
    return bool(_UNANSWERABLE.fullmatch(column_key(category)))


def are_categories(keys: Sequence[str], categories: Sequence[str]) -> bool:
    """Whether the groups' or files' names, given for each row, only say what its category is."""
    if all(_CATEGORY_KEY.fullmatch(column_key(key)) for key in keys):
        return True
    if not all(categories) or len(set(keys)) == len(keys) or all(map(CONVERSATION_KEY.fullmatch, keys)):
        return False
    pairs = set(zip(keys, categories, strict=True))
    return list(keys) == list(categories) or 1 < len(pairs) == len(set(keys)) == len(set(categories))
