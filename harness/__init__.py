"""Runs things: wrapped commands, studies, built-in memories and the `memtoll` command."""
