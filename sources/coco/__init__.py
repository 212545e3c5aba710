"""`format: coco`."""
