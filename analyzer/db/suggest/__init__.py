"""Starter rules for a runner, guessed from its recorded calls."""
