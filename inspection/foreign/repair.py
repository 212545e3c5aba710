"""Copies the sound records of damaged files."""

import os
import posixpath
import zlib
from dataclasses import dataclass

from shardwright.inspection import meter
from shardwright.inspection.foreign.files import Files, is_dataset
from shardwright.inspection.foreign.salvage import Loss, find_compression, salvage
from shardwright.inspection.validation.dataset import in_threads
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.reading.frames import FOOTER_BYTES
from shardwright.records.reading.inflating import WINDOW_BITS

_LEVEL = 4
_COPYING = "Copying sound records"


@dataclass(frozen=True)
class LostRange:
    start: int  # after decompression
    end: int
    cause: str
    message: str
    unread: int  # compressed bytes after it


@dataclass(frozen=True)
class RepairedFile:
    file: str
    compression: str
    records: int
    lost: list[LostRange]


@dataclass(frozen=True)
class Repair:
    output: str
    records: int
    lost_bytes: int
    files: list[RepairedFile]
    warnings: list[str]


def repair(files: Files, output: str) -> Repair:
    """Each file goes to its own name below `output`, with its own compression."""
    output = storage.resolve(output)
    targets = [(path, files.name_of(path), posixpath.join(output, files.name_of(path))) for path in files.paths]
    _require_apart(output, targets)
    meter.expect(_COPYING, sum(in_threads(storage.size, files.paths)))
    meter.advance(_COPYING)
    repaired = in_threads(_repair_file, targets)
    lost = [one for file in repaired for one in file.lost]
    if not (records := sum(file.records for file in repaired)) and any(one.cause == "not a TFRecord" for one in lost):
        first = next(file for file in repaired if file.lost)
        raise DataError(f"Nothing could be saved. {first.file}: {first.lost[0].message}")
    return Repair(output, records, sum(one.end - one.start + one.unread for one in lost), repaired, files.warnings)


def _require_apart(output: str, targets: list[tuple[str, str, str]]) -> None:
    if storage.is_file(output):
        raise ConfigError(f"--output is {output}, which is a file. Give a folder.")
    if is_dataset(output):
        raise ConfigError(f"--output is {output}, which is a published dataset and never changes. Give another folder.")
    inputs = {_identity(path) for path, _, _ in targets}
    for _, _, target in targets:
        if storage.is_file(target) and _identity(target) in inputs:
            raise ConfigError(f"{target} is an input, which repair never writes to. Give --output a folder of its own.")


def _identity(path: str) -> str | tuple[int, int]:
    """The same through any link."""
    return path if storage.is_remote(path) else ((stat := os.stat(path)).st_dev, stat.st_ino)


def _repair_file(target: tuple[str, str, str]) -> RepairedFile:
    (path, name, output), compression = target, find_compression(target[0])
    compressor = None if compression == "none" else zlib.compressobj(_LEVEL, wbits=WINDOW_BITS[compression])
    records, lost = 0, []
    with storage.create(output) as stream:
        for part in salvage(path, compression, stage=_COPYING):
            if isinstance(part, Loss):
                lost.append(LostRange(part.start, part.end, part.cause, part.message, part.unread))
            else:
                sound, records = part.content[: part.ends[-1] + FOOTER_BYTES], records + len(part.ends)
                stream.write(compressor.compress(sound) if compressor else sound)
        stream.write(compressor.flush() if compressor else b"")
    return RepairedFile(name, compression, records, lost)
