"""TFRecords that have no manifest: finds what is in them and what is wrong with them, and saves what is sound."""
