"""`format: box_csv`."""
