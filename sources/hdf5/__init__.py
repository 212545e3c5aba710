"""`format: hdf5`."""
