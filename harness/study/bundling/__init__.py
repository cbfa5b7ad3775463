"""A study packed for others (`writing`), and checked by them (`verifying`)."""
