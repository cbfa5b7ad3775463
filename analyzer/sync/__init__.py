"""Tape to DuckDB. `memtoll.analyzer.database` is the way in."""
