"""The commands' results as people read them."""
