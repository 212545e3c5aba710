# A labels table, with a volume and a mask file for each patient. Their shapes must agree.
source: {format: csv, path: data/scans/labels.csv}
features:
  patient_id: string
  diagnosis: {classes: auto}
  volume: {file: "data/scans/ct/{patient_id}.npy", shape: [d, h, w]}
  mask: {file: "data/scans/masks/{patient_id}.npy", shape: [d, h, w]}
preprocess: patches:cut
splits: {train: 0.7, validation: 0.3}
split_by: patient_id
output: ../out/scans
