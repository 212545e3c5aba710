"""`format: jsonl`."""
