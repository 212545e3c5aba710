"""`format: csv`."""
