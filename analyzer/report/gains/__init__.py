"""Each cell against its baseline: the gain, its verdict, and what weakens that."""
