"""Writes one shard, and beside it its index, the digests of its sample and where its records came from."""

import io
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from zlib_ng import zlib_ng

from shardwright.records import storage
from shardwright.records.digests import ShardDigests
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import content_of, offsets_of
from shardwright.records.manifest import Compression, Shard, store
from shardwright.records.origins import ORIGINS, format_origins

# `digests` is null, or one uint64 a feature if the record may be sampled. `size` is of its frame.
DETAILS = pa.schema([("size", pa.int64()), *ORIGINS, ("digests", pa.large_binary())])

_SAMPLE_RECORDS = 64
_SAMPLE_BYTES = 8 << 20
_EXTENSIONS = {"none": "", "gzip": ".gz", "zlib": ".zlib"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}  # zlib's own gzip header has no name and no time in it
_LEVEL = 4
_STEP_BYTES, _SYNC_BYTES = 1 << 20, 32 << 20
_COMPRESSED_AT_ONCE = 1 << 20  # changing this changes the compressed bytes


class Block(NamedTuple):
    """Consecutive records of a shard."""

    details: pa.Table  # with the columns of DETAILS
    frames: Iterable[memoryview]  # their bytes, cut anywhere; each part is used before the next is asked for


def shard_name(dataset: str, split: str, number: int, total: int, compression: Compression) -> str:
    return f"{dataset}-{split}.tfrecord-{number:05d}-of-{total:05d}{_EXTENSIONS[compression]}"


def companion_names(name: str) -> dict[str, str]:
    """The files that go with a shard, by their fields in the manifest."""
    stem = name.removesuffix(".gz").removesuffix(".zlib")
    suffixes = {"index": "idx", "digests": "json", "origins": "parquet", "statistics": "json", "fingerprints": "bin"}
    return {kind: f"{kind}/{stem}.{suffix}" for kind, suffix in suffixes.items()}


def write_frames(path: str, blocks: Iterable[Block], compression: Compression) -> tuple[pa.Table, int, str]:
    """The records' details, and the file's size and checksum."""
    # Copies, so that each block's memory can go. In one buffer, since many small ones keep glibc from reusing it.
    details = pa.ipc.new_stream(held := io.BytesIO(), DETAILS)

    def contents() -> Iterator[memoryview]:
        for block in blocks:
            details.write(block.details.select(DETAILS.names))
            for part in block.frames:  # in steps, each hashed and written while it is in the processor's cache
                yield from (part[at : at + _STEP_BYTES] for at in range(0, len(part), _STEP_BYTES))

    checksum, size, synced = storage.Checksum(), 0, 0
    with storage.create(path) as stream:
        for chunk in _compress(contents(), compression):
            checksum.update(chunk)
            size += stream.write(chunk)
            if size - synced >= _SYNC_BYTES:
                synced = storage.start_sync(stream)
        if size >= _STEP_BYTES:  # or it is not worth a thread
            storage.start_sync(stream)
    details.close()
    return pa.ipc.open_stream(held.getvalue()).read_all(), size, str(checksum)


def write_shard(
    folder: str, name: str, blocks: Iterable[Block], features: list[str], compression: Compression
) -> Shard:
    table, size, checksum = write_frames(posixpath.join(folder, name), blocks, compression)
    sizes = table["size"].to_numpy()
    names = companion_names(name)
    return Shard(
        file=name,
        bytes=size,
        checksum=checksum,
        records=len(sizes),
        index=store(folder, names["index"], _index(sizes)),
        digests=store(folder, names["digests"], _sample(table["digests"], sizes, features)),
        origins=store(folder, names["origins"], format_origins(table)),
    )


def _compress(chunks: Iterable[memoryview], compression: Compression) -> Iterator[bytes | memoryview]:
    if compression == "none":
        yield from chunks
        return
    # Twice as fast as zlib. Its output depends on how its input is cut, so that is fixed.
    compressor, held = zlib_ng.compressobj(_LEVEL, wbits=_WINDOW_BITS[compression]), bytearray()
    for chunk in chunks:
        while len(held) + len(chunk) >= _COMPRESSED_AT_ONCE:
            wanted = _COMPRESSED_AT_ONCE - len(held)
            yield compressor.compress(held + chunk[:wanted])
            held, chunk = bytearray(), chunk[wanted:]
        held += chunk
    yield compressor.compress(held) + compressor.flush()


def _index(sizes: Array) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", batch_size=1 << 16)
    pyarrow.csv.write_csv(pa.table({"offset": offsets_of(sizes)[:-1], "size": sizes}), sink, options)
    return sink.getvalue().to_pybytes()


def _sample(digests: pa.ChunkedArray, sizes: Array, features: list[str]) -> bytes:
    candidates = np.flatnonzero(digests.is_valid().to_numpy())
    affordable = max(2, _SAMPLE_BYTES * len(sizes) // max(1, int(sizes.sum())))
    wanted = min(len(candidates), _SAMPLE_RECORDS, affordable)
    chosen = candidates[np.linspace(0, len(candidates) - 1, wanted).round().astype(np.int64)]
    words = content_of(digests.take(chosen).combine_chunks()).view(np.uint64)
    spelled, width = words.astype(">u8").tobytes().hex(" ", 8).split(), len(features)
    records = {number: spelled[at * width : (at + 1) * width] for at, number in enumerate(chosen.tolist())}
    return ShardDigests(features=features, records=records).model_dump_json().encode()
