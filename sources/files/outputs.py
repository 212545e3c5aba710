"""Tells what builds have written from the inputs that lie around it."""

import os
import posixpath

from shardwright.records import storage
from shardwright.records.manifest import MANIFEST
from shardwright.records.storage.finding import Skips
from shardwright.records.versions import HOLD, LATEST, TRIAL, WITHDRAWN, start_time
from shardwright.settings.request import Request


def skips_outputs(request: Request) -> Skips:
    """The output, by any path. And every other dataset too, unless datasets are what the source reads."""
    output, reads_datasets = request.output, request.settings.source.format == "tfrecord"

    def skips(path: str) -> bool:
        root = _dataset_of(path)
        return path == output or (root is not None and (not reads_datasets or _real(root) == _real(output)))

    return skips


def _dataset_of(path: str) -> str | None:
    """Its root, if the path is a version, a trial run, a pointer, or the rejects of a build that failed."""
    folder, _, name = path.rpartition("/")
    if start_time(name.removesuffix(".jsonl")):
        return posixpath.dirname(folder) if name.endswith(".jsonl") else folder
    is_pointer = name in (LATEST, HOLD, WITHDRAWN) and storage.is_file(f"{folder}/{LATEST}")
    return folder if is_pointer or (name == TRIAL and storage.is_file(f"{path}/{MANIFEST}")) else None


def _real(path: str) -> str:
    return path if storage.is_remote(path) else os.path.realpath(path)
