"""The stages of a build, one a file. `transforms/build_dataset.py` has them in their order."""
