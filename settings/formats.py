"""The input formats. A new one is a `Reader` in `sources/`, and a line in this table."""

from typing import NamedTuple

from shardwright.records.manifest import Task

IN_MEMORY = "given"  # the format of the records that `write` and `WriteDataset` get, which no config can name


class Format(NamedTuple):
    reader: str  # its module in `sources/`, and its class. By name, so that a build imports its own libraries alone
    keys: tuple[str, ...] = ()  # of `source`, besides those that all formats take
    task: Task | None = None  # of a format of images


_CLASSES = ("exif", "drop_classes", "keep_classes")
_BOXES = (*_CLASSES, "images", "units", "box_format", "encoding", "decimal")
_CELLS = ("encoding", "delimiter", "quotes", "header_line", "decimal", "missing", "names", "all_rows", "strip")

FORMATS = {
    "npy": Format("npy:NpyReader", ("records", "columns")),
    "npz": Format("npz:NpzReader", ("records",)),
    "hdf5": Format("hdf5.reader:Hdf5Reader", ("records",)),
    "parquet": Format("parquet.reader:ParquetReader"),
    "jsonl": Format("jsonl.reader:JsonLinesReader", ("encoding", "field", "orient", "day_first")),
    "csv": Format("csv.reader:CsvReader", (*_CELLS, "day_first")),
    "tfrecord": Format("tfrecord.reader:TFRecordReader"),
    "python": Format("python:PythonReader", ("reader",)),
    "coco": Format("coco.reader:CocoReader", (*_BOXES, "masks", "keypoints", "confidence"), "detection"),
    "voc": Format("voc.reader:VocReader", _BOXES, "detection"),
    "yolo": Format("yolo.reader:YoloReader", (*_BOXES, "names", "confidence"), "detection"),
    "box_csv": Format(
        "box_csv.reader:BoxCsvReader",
        (*_BOXES, "columns", "delimiter", "header_line", "names", "confidence"),
        "detection",
    ),
    "image_folder": Format("image_folder.reader:ImageFolderReader", (*_CLASSES, "decode"), "classification"),
}


def format_of(name: str) -> Format:
    return Format("python:InMemoryReader") if name == IN_MEMORY else FORMATS[name]
