# The same boxes as raw uint16. A coordinate that does not fit rejects its record.
name: boxes_raw
source: {format: jsonl, path: data/boxes.jsonl}
features:
  bbox: {dtype: uint16, shape: [null, 4], encoding: raw}
output: ../out/boxes_raw
