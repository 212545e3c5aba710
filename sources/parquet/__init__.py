"""`format: parquet`."""
