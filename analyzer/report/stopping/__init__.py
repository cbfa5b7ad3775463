"""Comparisons that stop early: the rule that a plan fixed, and where each comparison stands under it."""
