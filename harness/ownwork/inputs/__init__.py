"""Reading the user's history and tasks."""
