"""One module for each model API. `wire/apis.py` lists them."""
