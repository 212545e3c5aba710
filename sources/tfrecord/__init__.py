"""`format: tfrecord`."""
