"""The input formats. A new one is a `Reader` in a file of its own, and a line in this table."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shardwright.transforms.job import Job
    from shardwright.transforms.sources.reader import Reader

GIVEN = "given"  # the records of `write`

# By name, so that a build imports the libraries of its own format alone.
FORMATS = {
    "npy": "sources.npy:NpyReader",
    "npz": "sources.npz:NpzReader",
    "hdf5": "sources.hdf5:Hdf5Reader",
    "parquet": "sources.parquet:ParquetReader",
    "jsonl": "sources.jsonl:JsonLinesReader",
    "csv": "sources.csv:CsvReader",
    "tfrecord": "sources.tfrecord:TFRecordReader",
    "python": "sources.python:PythonReader",
    "coco": "detection.formats.coco:CocoReader",
    "voc": "detection.formats.voc:VocReader",
    "yolo": "detection.formats.yolo:YoloReader",
    "box_csv": "detection.formats.box_csv:BoxCsvReader",
    "image_folder": "detection.formats.image_folder:ImageFolderReader",
}


def reader_class(format_name: str) -> "type[Reader]":
    module, name = ("sources.python:GivenReader" if format_name == GIVEN else FORMATS[format_name]).split(":")
    return getattr(importlib.import_module(f"shardwright.transforms.{module}"), name)


def reader_for(job: "Job") -> "Reader":
    return reader_class(job.settings.source.format)(job)
