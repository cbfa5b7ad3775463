"""Tape to DuckDB. `memtoll.analyzer.db.connect` is the way in."""
