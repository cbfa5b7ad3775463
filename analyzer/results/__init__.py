"""Result files: reading them as outcomes (`read.py`), and adding those to a store (`storing/`)."""
