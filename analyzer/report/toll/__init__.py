"""What memory costs: by cause, as writing and reading, and in time."""
