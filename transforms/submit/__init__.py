"""Fits a build to the runner that it is handed to."""
