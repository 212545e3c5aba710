"""What npy, npz and hdf5 share."""
