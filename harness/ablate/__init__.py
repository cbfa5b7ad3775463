"""`memtoll ablate`: asking a run's recorded task calls again, with and without their memory.

Invariants:
- Only prompts are sent. A tool that a reply calls is never run.
- The source store's tape is only read. What is sent is recorded in a store of its own.
- A recorded answer is never scored: both sides of a comparison are asked afresh.
"""
