"""Infers the part of the schema that the config does not declare."""
