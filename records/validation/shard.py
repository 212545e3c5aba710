"""Reads one shard back from storage and checks all of it."""

import posixpath
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shardwright.records import storage
from shardwright.records.digests import ShardDigests
from shardwright.records.dtypes import Array
from shardwright.records.errors import counted
from shardwright.records.manifest import Compression, Shard, StoredFile, Task
from shardwright.records.schema import Schema
from shardwright.records.validation import frames as framing
from shardwright.records.validation.images import check_image_record
from shardwright.records.validation.problems import Problem, ShardReport
from shardwright.records.validation.record import check_record
from shardwright.records.validation.sampler import check_with_tensorflow
from shardwright.records.validation.screen import screen_records


@dataclass(frozen=True)
class Expectations:
    """What every shard of a version is held to."""

    folder: str
    schema: Schema
    compression: Compression
    task: Task | None = None
    labels: dict[str, int] | None = None


@dataclass
class _Sample:
    digests: dict[int, dict[str, int]]  # by record number
    found: list[tuple[int, int, bytes]] = field(default_factory=list)  # record number, offset, message


def check_shard(shard: Shard, expected: Expectations) -> ShardReport:
    report = ShardReport(shard.file)
    path = posixpath.join(expected.folder, shard.file)
    file_problems = check_file(expected.folder, shard)
    if not storage.is_file(path):
        report.problems += file_problems
        return report
    index_problems, digest_problems, origin_problems = (
        check_file(expected.folder, companion) for companion in (shard.index, shard.digests, shard.origins)
    )
    sample = _Sample({} if digest_problems else _read_digests(expected.folder, shard))

    compression = framing.sniff_compression(path) or expected.compression
    if compression != expected.compression:
        message = f"the file's compression is {compression}, but the manifest says {expected.compression}."
        file_problems.append(Problem.of_file(shard.file, message))
    sizes = _check_records(path, compression, expected, sample, report)

    if report.records != shard.records:
        message = f"the shard holds {counted(report.records, 'whole record')}, but {shard.records:,} are expected."
        file_problems.insert(0, Problem.of_file(shard.file, message))
    else:  # otherwise records have moved, and every digest after that place would differ
        _check_sample(sample, expected, report)
    if not digest_problems and shard.records and not sample.digests:
        digest_problems.append(Problem.of_file(shard.digests.file, "no record of the shard has a digest."))
    if not (report.problems or file_problems or index_problems) and not _index_matches(expected.folder, shard, sizes):
        index_problems.append(Problem.of_file(shard.index.file, "the index does not match the shard's records."))
    report.problems += file_problems + index_problems + digest_problems + origin_problems
    return report


def check_file(folder: str, stored: StoredFile) -> list[Problem]:
    path = posixpath.join(folder, stored.file)
    if not storage.is_file(path):
        message = "the manifest lists this file, but it is missing."
    elif (size := storage.size(path)) != stored.bytes:
        message = f"the file has {counted(size, 'byte')}, but {stored.bytes:,} were written."
    elif storage.checksum(path) != stored.checksum:
        message = "the file's checksum is not that of what was written: it was changed, or swapped with another."
    else:
        return []
    return [Problem.of_file(stored.file, message)]


def _check_records(
    path: str, compression: Compression, expected: Expectations, sample: _Sample, report: ShardReport
) -> Array:
    """Checks every record, sets aside those of the sample, and returns their sizes."""
    sizes = [np.zeros(0, np.int64)]
    try:
        with storage.open_file(path) as stream:
            for frames in framing.read_frames(stream, compression):
                faulty = _check_frames(frames, expected, report)
                report.records += len(frames.starts)
                sizes.append(frames.ends - frames.starts + framing.HEADER_BYTES + framing.FOOTER_BYTES)
                for number in sample.digests:
                    position = number - frames.first_record
                    if 0 <= position < len(frames.starts) and position not in faulty:
                        sample.found.append((number, frames.offset(position), frames.message(position)))
    except framing.FramingError as error:
        report.problems.append(Problem(report.file, error.record, error.offset, None, str(error)))
    return np.concatenate(sizes)


def _check_frames(frames: framing.Frames, expected: Expectations, report: ShardReport) -> set[int]:
    passed = frames.is_intact & screen_records(frames.content, frames.starts, frames.ends, expected.schema)
    faulty = set()
    for position in range(len(passed)) if expected.task else np.flatnonzero(~passed).tolist():
        if report.is_full:
            break
        if frames.is_intact[position]:
            record = frames.message(position)
            findings = [] if passed[position] else list(check_record(record, expected.schema))
            if expected.task and not findings:
                findings += check_image_record(record, expected.labels or {}, has_boxes=expected.task == "detection")
        else:
            findings = [(None, "the record's bytes do not match their CRC: they changed after it was written.")]
        for feature, message in findings:
            number = frames.first_record + position
            report.problems.append(Problem(report.file, number, frames.offset(position), feature, message))
            faulty.add(position)
    return faulty


def _check_sample(sample: _Sample, expected: Expectations, report: ShardReport) -> None:
    if not sample.found or report.is_full:
        return
    messages = [message for _, _, message in sample.found]
    digests = [sample.digests[number] for number, _, _ in sample.found]
    results = check_with_tensorflow(expected.schema, messages, digests, expected.task is not None)
    for (number, offset, _), findings in zip(sample.found, results, strict=True):
        report.problems += [Problem(report.file, number, offset, *finding) for finding in findings]


def _read_digests(folder: str, shard: Shard) -> dict[int, dict[str, int]]:
    stored = ShardDigests.model_validate_json(storage.read(posixpath.join(folder, shard.digests.file)))
    return {
        number: {name: int(digest, 16) for name, digest in zip(stored.features, digests, strict=True)}
        for number, digests in stored.records.items()
    }


def _index_matches(folder: str, shard: Shard, sizes: Array) -> bool:
    try:
        index = pyarrow.csv.read_csv(
            pa.BufferReader(storage.read(posixpath.join(folder, shard.index.file))),
            pyarrow.csv.ReadOptions(column_names=["offset", "size"], use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=" "),
        )
    except pa.ArrowInvalid:
        return False
    return np.array_equal(index["size"], sizes) and np.array_equal(index["offset"], np.cumsum(sizes) - sizes)
