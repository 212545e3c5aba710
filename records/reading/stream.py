"""Streams the serialized records of a split, or of one part of it."""

import posixpath
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from shardwright.records.dtypes import Array
from shardwright.records.fingerprints import REPLACED, key_of
from shardwright.records.manifest import RUN_VALIDATE, Compression
from shardwright.records.reading.fetching import fetch_stretch, needs_fetching
from shardwright.records.reading.stretches import Stretch
from shardwright.records.schema import Feature
from shardwright.records.types import Audio

_OPEN_AT_ONCE = 8
_BUFFER_BYTES = 1 << 20
_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_MESSAGES = tf.TensorSpec([None], tf.string)
_Reader = tuple[tf.data.Dataset, Callable[..., tf.data.Dataset]]  # the shards, and what gives one's blocks of records
_plain = tf.autograph.experimental.do_not_convert


def stream_batches(
    folder: str,
    stretches: list[Stretch],
    compression: Compression,
    block: int,
    shuffle_buffer: int,
    seed: int | None,
    size: int,
    drop_remainder: bool,
) -> tf.data.Dataset:
    """Batches of `size`. Each dataset that an element passes through costs a microsecond, so records go in blocks."""
    if not shuffle_buffer:
        block = size * max(1, block // size)  # `rebatch` copies a batch that spans two blocks
    reader = _fetcher if stretches and needs_fetching(folder) else _reader
    files, read = reader(folder, stretches, compression, block)
    if not shuffle_buffer or not stretches:
        return files.flat_map(_plain(read)).rebatch(size, drop_remainder)
    mixed = files.shuffle(len(stretches), seed).interleave(_plain(lambda *file: read(*file).unbatch()), _OPEN_AT_ONCE)
    return mixed.shuffle(shuffle_buffer, seed).batch(size, drop_remainder)


def _fetcher(folder: str, stretches: list[Stretch], compression: Compression, block: int) -> _Reader:
    def fetch(number: int) -> Iterator[Array]:
        return (np.array(some, object) for some in fetch_stretch(folder, compression, stretches[number]))

    def read(number: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(fetch, args=[number], output_signature=_MESSAGES).prefetch(1)

    return tf.data.Dataset.range(len(stretches)), read


def _reader(folder: str, stretches: list[Stretch], compression: Compression, block: int) -> _Reader:
    """All in the graph, so that it can be checkpointed, and sent to another host."""
    are_whole = all(one.take == one.shard.records for one in stretches)
    tables = [posixpath.join(folder, one.shard.fingerprints.file) for one in stretches if one.shard.fingerprints]
    is_checked = len(tables) == len(stretches)

    def read(path: tf.Tensor, skip: tf.Tensor, take: tf.Tensor, table: tf.Tensor, key: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(path, _COMPRESSION_TYPES[compression], _BUFFER_BYTES)
        blocks = (records if are_whole else records.skip(skip).take(take)).batch(block)
        if not is_checked:
            return blocks
        published = tf.bitwise.bitwise_xor(tf.io.decode_raw(tf.io.read_file(table), tf.int64), key)

        def check(number: tf.Tensor, messages: tf.Tensor) -> tf.Tensor:
            first, found = skip + number * block, tf.bitcast(tf.fingerprint(messages), tf.int64)
            expected = published[first : first + tf.size(messages, tf.int64)]
            same = tf.raw_ops.Equal(x=found, y=expected, incompatible_shape_error=False)
            wrong = tf.strings.as_string(first + tf.argmin(tf.cast(tf.reshape(same, [-1]), tf.int32)))
            fault = tf.strings.join([path, ", record ", wrong, f": {REPLACED} {RUN_VALIDATE}"])
            with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(same), data=[fault])]):
                return tf.identity(messages)

        return blocks.enumerate().map(_plain(check), 2, deterministic=True)  # or reading would wait for each check

    columns = (
        tf.constant([one.path for one in stretches], tf.string),
        tf.constant([one.skip for one in stretches], tf.int64),
        tf.constant([one.take for one in stretches], tf.int64),
        tf.constant(tables if is_checked else [""] * len(stretches), tf.string),
        np.array([key_of(one.shard) for one in stretches], np.uint64).view(np.int64),
    )
    return tf.data.Dataset.from_tensor_slices(columns), read


def batch_by_length(
    batches: tf.data.Dataset, feature: Feature, axis: int, boundaries: list[int], size: int, drop_remainder: bool
) -> tf.data.Dataset:
    """Batches in which all records are in one bucket. Only the shape, or the sound, is parsed to find it."""

    @_plain
    def with_bucket(serialized: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        key, dtype = (feature.keys.shape, tf.int64) if feature.keys.shape else (feature.keys.values, tf.string)
        stored = tf.io.parse_example(serialized, {key: tf.io.RaggedFeature(dtype)})[key]
        if isinstance(feature.meaning, Audio):
            lengths = feature.meaning.load_shapes(stored.values, stored.row_lengths())[:, axis]
        else:
            lengths = stored.to_tensor(shape=[None, axis + 1])[:, axis]
        return tf.searchsorted(tf.constant(boundaries, tf.int64), lengths, "right", tf.int64), serialized

    return (
        batches.map(with_bucket)
        .unbatch()
        .group_by_window(
            _plain(lambda bucket, _: bucket), _plain(lambda _, same: same.batch(size, drop_remainder)), size
        )
        .map(_plain(lambda _, serialized: serialized))
    )
