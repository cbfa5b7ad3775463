"""The running proxy. `start.py` starts one, and `http/handler.py` shows the steps of a call."""
