"""Reads many serialized Examples at once, for validation and for other tools' files."""
