"""Checks on whether a report's result can be trusted. `run.py` lists them."""
