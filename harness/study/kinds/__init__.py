"""The kinds of study whose arms are commands, or whose results exist already."""
