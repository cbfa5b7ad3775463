"""A rule-based stand-in for a model, behind a real HTTP server. It lets memtoll be tried with no key.

Invariants:
- An answer depends on the request's messages alone: not on its headers or any earlier request.
- Nothing here imports the invoicing world, so it cannot know an answer that its prompt does not hold.
- Every response says that it comes from a stand-in.
"""

from memtoll.harness.standin.server import serve

__all__ = ["serve"]
