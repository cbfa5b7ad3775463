"""The built-in purposes: why a call was made. Rules may add more and say which count as memory."""

TASK = "task"
JUDGE = "judge"
UNTAGGED = "untagged"
OTHER = "other"
"""What a suggested rule calls the calls that it cannot guess the purpose of."""
MEMORY_PURPOSES = ("reflection", "curation", "retrieval", "extraction", "compression")
