"""The Beam transforms (`graph`), the plain functions that they run (`steps`), and the parsers of input files."""
