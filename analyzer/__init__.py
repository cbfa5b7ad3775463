"""Tape to DuckDB, result importers, statistics, audit and reports."""
