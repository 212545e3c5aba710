# Four serialized tensors that must have one length within a record.
name: sequences
source: {format: jsonl, path: data/sequences.jsonl}
features:
  pitch: {dtype: float32, shape: [steps], encoding: tensor}
  energy: {dtype: float32, shape: [steps], encoding: tensor}
  phoneme: {dtype: int32, shape: [steps], encoding: tensor}
  duration: {dtype: int32, shape: [steps], encoding: tensor}
output: ../out/sequences
