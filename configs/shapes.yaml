# A detection dataset from COCO annotations. It needs no `features`.
name: shapes
source: {format: coco, path: data/shapes/annotations.json, images: data/shapes/images}
splits: {train: 0.8, validation: 0.2}
output: ../out/shapes
