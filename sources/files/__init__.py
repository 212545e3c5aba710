"""Finds the input files of any format, and opens them as text."""
