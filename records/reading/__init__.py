"""Reads a dataset with TensorFlow."""
