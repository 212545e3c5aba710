"""The user's `reader` and `preprocess` functions, and the files that they need."""
