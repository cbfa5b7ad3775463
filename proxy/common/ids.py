"""Ids for records, runs and temporary files."""

import os


def new_id() -> str:
    """A globally unique id: 96 random bits."""
    return os.urandom(12).hex()
