"""Putting outcomes on the tape, each in the run that it belongs to. Start at `importer.py`."""
