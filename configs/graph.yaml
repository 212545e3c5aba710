# A graph's nodes: a fixed-length feature, id lists that may be empty, and strings.
name: graph
source: {format: jsonl, path: data/graph.jsonl}
features:
  node_feat: {dtype: float32, shape: [3]}
  pre_ids: {dtype: int64, shape: [null]}
  next_ids: {dtype: int64, shape: [null]}
  tags: {dtype: string, shape: [null]}
output: ../out/graph
