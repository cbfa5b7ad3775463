"""One module for each runner's result files. `results/read.py` lists them."""
