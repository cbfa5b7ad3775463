"""The HTTP side of the proxy. `handler.py` shows the steps that a call goes through."""
