"""The versions of one dataset: listing, comparing, rolling back and pruning them."""
