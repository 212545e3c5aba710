"""Reads records for `tf.data` from a store that TensorFlow cannot open itself."""

import os
from collections.abc import Iterator

import numpy as np

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.records.manifest import Compression
from shardwright.records.validation.frames import FramingError, read_frames
from shardwright.records.validation.problems import CRC_MISMATCH


def needs_fetching(path: str) -> bool:
    """TensorFlow has no s3://, and would take an emulator's gs:// to the real service."""
    return storage.is_remote(path) and not (path.startswith("gs://") and not os.environ.get("STORAGE_EMULATOR_HOST"))


def fetch_records(compression: Compression, path: bytes, skip: int, take: int) -> Iterator[Array]:
    """Some of a shard's records, many at a time. Both CRCs are checked, as TensorFlow's own reader does."""
    url, end = path.decode(), skip + take
    try:
        with storage.open_file(url) as stream:
            for frames in read_frames(stream, compression, np.zeros(0, np.int64)):  # type: ignore[arg-type]
                first = frames.first_record
                wanted = range(max(0, skip - first), min(len(frames.starts), end - first))
                for position in (position for position in wanted if not frames.is_intact[position]):
                    raise DataError(f"{url}, record {first + position}: {CRC_MISMATCH}")
                yield np.array(list(map(frames.message, wanted)), object)
                if first + len(frames.starts) >= end:
                    return
    except FramingError as error:
        raise DataError(f"{url}, record {error.record}: {error}") from None
    raise DataError(f"{url} has fewer records than were published.")
