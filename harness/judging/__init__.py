"""Checking a judge: scoring stored answers again, and a blind sample for the user to mark."""
