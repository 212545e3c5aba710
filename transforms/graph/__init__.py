"""The Beam transforms. Nothing else in the package imports Beam when it is loaded."""
