"""The report: one HTML page on whether a dataset, or some TFRecord files, can be trained on."""
