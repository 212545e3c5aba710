# Grey and colour images in one dataset: raw bytes, with the shape under `shape`.
name: pictures
source: {format: npz, path: data/pictures, records: files}
features:
  image: {dtype: uint8, shape: any, encoding: raw, shape_key: shape}
  label: {dtype: int64}
output: ../out/pictures
