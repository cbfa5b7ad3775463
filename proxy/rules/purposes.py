"""The built-in purposes: why a call was made. Rules may add more and say which count as memory."""

TASK = "task"
JUDGE = "judge"
UNTAGGED = "untagged"
MEMORY_PURPOSES = ("reflection", "curation", "retrieval", "extraction", "compression")
