"""The commands that run things, one to a module."""
