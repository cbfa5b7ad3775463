"""Dollars and tokens: by purpose, shared out over tasks, as ratios, and as what went upstream."""
