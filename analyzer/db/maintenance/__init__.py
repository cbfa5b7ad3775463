"""Checking a store, merging stores and forgetting runs."""
