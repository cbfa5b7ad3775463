"""A study packed for others (`write.py`), and checked by them (`verify.py`)."""
