"""Running what is left of a study."""
