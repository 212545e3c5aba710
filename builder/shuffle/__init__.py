"""Decides each record's split and place, and brings the records of a shard together."""
