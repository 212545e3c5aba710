"""Decides each record's split from its identity, and finds what leaks between splits."""
