# Each named dimension is also stored as a scalar, from which a reader can reshape.
name: clips
source: {format: npy, path: data/clips, records: files}
features:
  input_seq: {dtype: float32, shape: [seq_steps, image_size, image_size, K, T], encoding: raw}
output: ../out/clips
