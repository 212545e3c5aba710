"""Looks at what is stored: validation, the report, a dataset's history, and other tools' files."""
