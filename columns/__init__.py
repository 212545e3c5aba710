"""Turns what a source reads into columns that fit the schema."""
