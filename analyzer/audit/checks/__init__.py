"""One module for each check. `audit/run.py` lists them."""
