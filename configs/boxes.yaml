# Any number of boxes, none included, as a float list with `bbox_shape`.
name: boxes
source: {format: jsonl, path: data/boxes.jsonl}
features:
  bbox: {dtype: float32, shape: [null, 4], encoding: list}
output: ../out/boxes
