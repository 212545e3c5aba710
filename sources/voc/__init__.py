"""`format: voc`."""
