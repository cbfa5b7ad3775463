"""The analysis commands, one to a module."""
