"""Decides each record's place, and brings the records of a shard together."""
