"""`format: yolo`."""
