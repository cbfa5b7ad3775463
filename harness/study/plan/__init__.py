"""A study's file: its keys, loading and checking it, and locking it."""
