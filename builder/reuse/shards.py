"""Decides which published shards stay as they are, and hands the surviving records of the others to the shuffle."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.builder.encode import choose_sample
from shardwright.builder.run import PlannedRun, Run
from shardwright.builder.shuffle import keys, layout
from shardwright.builder.shuffle.spill import EncodedBlock, Spiller
from shardwright.builder.shuffle.splits import Partition
from shardwright.columns.scratch_tables import TableRef, read_tables
from shardwright.records import storage
from shardwright.records.decoding import Decoder
from shardwright.records.digests import ABSENT, digest_values
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import binary_array
from shardwright.records.encoding.framing import FRAME_BYTES
from shardwright.records.encoding.shard import companion_names
from shardwright.records.errors import DataError
from shardwright.records.manifest import Shard, StoredFile
from shardwright.records.reading.frames import FOOTER_BYTES, HEADER_BYTES, Frames, FramingError, read_frames
from shardwright.records.schema import Schema

PILE = 8  # so many small shards are merged
_BEFORE_ALL_CHUNKS = -(1 << 30)


class Kept(NamedTuple):
    source_hashes: Array  # ascending
    numbers: Array  # of their inputs

    @staticmethod
    def of(tables: Iterable[pa.Table]) -> "Kept":
        """From their columns `stamp` and, where they have it, `input`."""
        pairs = [(one["stamp"], one["input" if "input" in one.column_names else "stamp"]) for one in tables]
        hashes, numbers = (
            pa.chunked_array([part for one in pairs for part in one[at].chunks], pa.uint64()) for at in (0, 1)
        )
        order = np.lexsort([numbers.to_numpy(), hashes.to_numpy()])
        return Kept(hashes.to_numpy()[order], numbers.to_numpy()[order])

    def find(self, source_hashes: Array) -> tuple[Array, Array]:
        """Which are kept, and for those, their inputs' numbers."""
        at = self.source_hashes.searchsorted(source_hashes)
        return self.source_hashes.take(at, mode="clip") == source_hashes, self.numbers.take(at, mode="clip")

    def among(self, table: pa.Table) -> pa.Table:
        return table.filter(self.find(table["stamp"].to_numpy())[0]) if len(self.source_hashes) else table.slice(0, 0)


@dataclass(frozen=True)
class OldShard:
    number: int  # from -1 down, in the published version's order, so that no chunk has it
    split: str
    shard: Shard
    kept: tuple[TableRef, ...] = ()  # the source hashes of its records that stay
    alive: int = 0  # those records
    place: int = 0  # the first record's key, without a shuffle
    is_small: bool = False

    @property
    def partition(self) -> Partition:
        return Partition(self.split, self.shard.value)

    @property
    def size(self) -> int:
        return self.shard.bytes


@dataclass
class ReusePlan:
    reused: list[OldShard] = field(default_factory=list)
    rewritten: list[OldShard] = field(default_factory=list)


def review(old: OldShard, run: Run) -> OldShard:
    origins, index = read_origins(old, run, ["stamp", "row"]), old.shard.index
    is_alive, numbers = Kept.of(read_tables(old.kept)).find(origins["stamp"].to_numpy())
    place = int(keys.input_order(numbers[:1], origins["row"].to_numpy()[:1])[0])
    last_line = storage.read(f"{run.previous_folder}/{index.file}", max(0, index.bytes - 64)).split()[-2:]
    is_small = sum(map(int, last_line)) < layout.SHARD_BYTES // 4
    return replace(old, alive=int(is_alive.sum()), place=place, is_small=is_small)


def plan_reuse(olds: list[OldShard], new: Mapping[Partition, int], wanted: int | None, before: int | None) -> ReusePlan:
    """`new` has the count of new records in each partition. The others are `num_shards`, now and as published."""
    plan, by_partition = ReusePlan(), defaultdict[Partition, list[OldShard]](list)
    for old in sorted((old for old in olds if old.alive), key=lambda old: -old.number):
        by_partition[old.partition].append(old)
    for partition, own in by_partition.items():
        whole = [old for old in own if old.alive == old.shard.records]
        total = new.get(partition, 0) + sum(old.alive for old in own)
        pooled = total - sum(old.alive for old in whole)
        if wanted != before or (wanted and not _fits(wanted, len(whole), pooled, total)):
            whole = []
        elif not wanted and pooled and sum(old.is_small for old in whole) >= PILE:
            whole = [old for old in whole if not old.is_small]
        staying = {old.number for old in whole}
        plan.reused += whole
        plan.rewritten += [old for old in own if old.number not in staying]
    return plan


def _fits(wanted: int, reused: int, pooled: int, total: int) -> bool:
    """Whether the records that are written can fill the places that are left, with no shard past twice the mean."""
    places = min(wanted, total) - reused
    return 0 < places <= pooled and pooled / places <= 2 * total / min(wanted, total) if pooled else places == 0


def link_shard(old: OldShard, name: str, run: Run) -> Shard:
    def linked(stored: StoredFile, file: str) -> StoredFile:
        storage.link(posixpath.join(str(run.previous_folder), stored.file), posixpath.join(run.folder, file))
        return stored.model_copy(update={"file": file})

    companions = {kind: linked(getattr(old.shard, kind), file) for kind, file in companion_names(name).items()}
    return linked(old.shard, name).model_copy(update=companions)  # type: ignore[return-value]


def carry_records(old: OldShard, run: PlannedRun) -> Iterator[EncodedBlock]:
    """Their bytes go as they are, and are validated again in their new shards."""
    origins, kept = read_origins(old, run, ["file", "row", "stamp"]), Kept.of(read_tables(old.kept))
    number, shuffles = _BEFORE_ALL_CHUNKS - old.number, run.settings.shuffle
    spiller = Spiller(lambda: run.new_scratch("runs"), number, run.plan.bucket_bits, shuffles=shuffles)
    path = posixpath.join(str(run.previous_folder), old.shard.file)
    try:
        with storage.open_file(path) as stream:
            for frames in read_frames(stream, run.settings.compression, np.zeros(0, np.int64)):  # type: ignore[arg-type]
                for block in _blocks(frames, origins.slice(frames.first_record, len(frames.starts)), run, kept):
                    spiller.add(block, [old.partition])
    except FramingError as error:
        raise DataError(f"{path} changed during the build: {error}") from None
    yield from spiller.finish()


def _blocks(frames: Frames, origins: pa.Table, run: PlannedRun, kept: Kept) -> Iterator[pa.RecordBatch]:
    is_alive, numbers = kept.find(origins["stamp"].to_numpy())
    if not len(alive := np.flatnonzero(is_alive)):
        return
    if not frames.is_intact.all():
        raise FramingError(frames.first_record, frames.first_byte, "a record does not match its CRC.")
    # Every other string here is what lies between two records.
    bounds = np.column_stack([frames.starts - HEADER_BYTES, frames.ends + FOOTER_BYTES]).ravel()
    framed = binary_array(np.frombuffer(frames.content, np.uint8), bounds).take(2 * alive)
    sizes, own = (frames.ends - frames.starts + FRAME_BYTES)[alive], origins.take(alive).combine_chunks()
    rows, source_hashes, partitions = own["row"].to_numpy(), own["stamp"].to_numpy(), np.zeros(len(alive), np.int64)
    shuffled = keys.seeded(
        source_hashes + keys.seeded(rows.astype(np.uint64) + (alive.astype(np.uint64) << 32), "row"), "carried"
    )
    sampled = choose_sample(partitions, shuffled, int(sizes.sum()), run.settings.num_shards)
    decode = Decoder(run.plan.schema)
    digests = [
        _digests(decode(frames.message(at)), run.plan.schema) if is_in else None
        for at, is_in in zip(alive.tolist(), sampled.tolist(), strict=True)
    ]
    yield pa.record_batch(
        {
            "frame": framed,
            "gap": pa.nulls(len(alive), pa.large_binary()),
            "size": sizes,
            "file": own["file"].chunk(0).cast(pa.large_string()),
            "row": rows,
            "stamp": source_hashes,
            "digests": pa.array(digests, pa.large_binary()),
            "key": shuffled if run.settings.shuffle else keys.input_order(numbers[alive], rows),
            "partition": partitions,
        }
    )


def _digests(values: dict[str, Array], schema: Schema) -> bytes:
    """Of what protobuf reads in a record that has passed validation before."""
    digests = np.full(len(schema.features), ABSENT, np.uint64)
    for number, name in enumerate(schema.features):
        if (own := values.get(name)) is not None:
            shapes = np.array([own.shape], np.int64).reshape(1, own.ndim)
            digests[number] = digest_values(own.reshape(-1), np.array([own.size]), shapes, np.array([own.ndim]))[0]
    return digests.tobytes()


def read_origins(old: OldShard, run: Run, columns: list[str]) -> pa.Table:
    content = storage.read(posixpath.join(str(run.previous_folder), old.shard.origins.file))
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
