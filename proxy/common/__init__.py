"""What every other package may use: errors, cells, text, files, URLs, secrets and settings files."""
