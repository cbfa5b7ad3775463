"""What a report reads from the store: its cells, their scores and costs, and the units of inference."""
