# Sequences of varying length, empty ones included, from flat values and their offsets.
source: {format: hdf5, path: data/hits.h5}
features:
  hits: {from: values, offsets: row_splits}
  energy: float32
output: ../out/hits
