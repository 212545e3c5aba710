"""Turns columns of values into shards. Validation shares none of this code."""
