"""What runs inside a wrapped command. This folder goes on its `PYTHONPATH`; memtoll never imports from it."""
