"""Speed and scale, each figure as a ratio to its reference in the same run. `make bench` runs them."""
