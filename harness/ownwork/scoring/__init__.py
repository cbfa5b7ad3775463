"""Scoring an answer, and saying why it failed."""
