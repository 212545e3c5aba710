"""Reads one work, checks and encodes its records, and hands them to the shuffle."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from shardwright.builder.job import Job
from shardwright.builder.read import stream
from shardwright.builder.rejects import Listing, describe_rejects
from shardwright.builder.shuffle import keys
from shardwright.builder.shuffle.gaps import frame_for_shuffle
from shardwright.builder.shuffle.spill import Spiller
from shardwright.builder.shuffle.splits import assign_partitions, assign_splits
from shardwright.builder.stats import EncodeStats
from shardwright.columns.batch import Batch, Fault
from shardwright.columns.conform import conform
from shardwright.columns.plan import Plan
from shardwright.records.digests import ABSENT, digest_values
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column, binary_array
from shardwright.records.encoding.example import encode_examples
from shardwright.records.encoding.framing import FRAME_BYTES
from shardwright.records.errors import DataError
from shardwright.settings.dataset import Settings
from shardwright.sources.reader import Chunk, too_large

_BATCHES_A_CHUNK = 1 << 12  # with no shuffle, a record's key is its work's number, then its batch's


def encode_chunk(chunk: Chunk, job: Job, plan: Plan) -> EncodeStats:
    """`job` is as the work's source sees it."""
    plan = with_renames(plan, job.settings.source.rename_classes)
    tally, spiller = EncodeStats(), Spiller(job, chunk.number, plan.bucket_bits)
    rejects, changes = Listing(job, chunk.number), Listing(job, chunk.number)
    for number, batch in enumerate(stream.batches_to_encode(chunk, job.context)):
        tally.note_batch(batch)
        for change in batch.images.changes if batch.images else ():
            changes.add(change["file"], change)
        conformed, assignment = conform(batch, plan), assign_splits(batch, job.context)
        partition_names, partitions, unplaced = assign_partitions(batch, job.context, assignment)
        faults = conformed.faults + assignment.faults + unplaced
        frames, columns, kept = _encode(batch, conformed.columns, faults, job.settings, plan)
        for place, entry in describe_rejects(batch, faults):
            rejects.add(place, entry)
        if not len(kept):
            continue
        splits, shuffled = assignment.splits[kept], keys.shuffle_keys(batch, job.settings.seed)[kept]
        tally.present.update({name: len(columns[name].rows) for name in plan.schema.features})
        source_hashes, partitions = batch.source_hashes[kept], partitions[kept]
        if batch.images and job.settings.source.images is not False:
            names, hashes = batch.images.names, keys.identities_of(batch).tolist()
            placed = [
                (hashes[i], assignment.names[s], names[i]) for i, s in zip(kept.tolist(), splits.tolist(), strict=True)
            ]
            tally.images.placed.extend(placed)
            tally.ledger.add_placed(source_hashes.tolist(), placed)

        files = [origin.file.encode(errors="backslashreplace") for origin in batch.origins]
        sampled = choose_sample(partitions, shuffled, int(frames["size"].to_numpy().sum()), job.settings.num_shards)
        block = {
            **{name: frames[name] for name in frames.column_names},
            "file": pa.array(files, pa.large_string()).take(batch.origin_of[kept]),
            "row": batch.rows[kept],
            "stamp": source_hashes,
            "digests": _digests(columns, plan, sampled),
            "key": shuffled if job.settings.shuffle else _in_order(batch, kept, job, chunk.number, number),
            "partition": partitions,
        }
        spiller.add(pa.record_batch(block), partition_names)
    tally.partitions, tally.rejects, tally.changes = spiller.finish(), rejects.finish(), changes.finish()
    return tally


def _in_order(batch: Batch, kept: Array, job: Job, chunk: int, position: int) -> Array:
    if job.published_source_hashes is None:
        return np.full(len(kept), chunk * _BATCHES_A_CHUNK + min(position, _BATCHES_A_CHUNK - 1), np.uint64)
    numbers = np.array([origin.number for origin in batch.origins], np.uint64)[batch.origin_of[kept]]
    return keys.input_order(numbers, batch.rows[kept])


def with_renames(plan: Plan, renames: dict[str, str]) -> Plan:
    """The plan in which one source's own names for classes have their ids."""
    bindings = {
        name: replace(binding, classes=ids | {old: ids[new] for old, new in renames.items() if new in ids})
        for name, binding in plan.bindings.items()
        if (ids := binding.classes)
    }
    return replace(plan, bindings=plan.bindings | bindings)


def without_faults(columns: dict[str, Column], faults: list[Fault], size: int) -> tuple[dict[str, Column], Array]:
    """The columns of the sound records, and their positions in the batch."""
    is_kept = np.ones(size, bool)
    is_kept[[fault.position for fault in faults]] = False
    return {name: one.select(is_kept) for name, one in columns.items()} if faults else columns, np.flatnonzero(is_kept)


def _encode(
    batch: Batch, columns: dict[str, Column], faults: list[Fault], settings: Settings, plan: Plan
) -> tuple[pa.RecordBatch, dict[str, Column], Array]:
    """The frames and the columns of the records that are kept, and their positions in the batch. Adds to `faults`."""
    columns, kept = without_faults(columns, faults, len(batch))
    if not len(kept):
        return pa.record_batch({}), columns, kept

    if not plan.schema.features:
        raise DataError(f"{batch.place(kept[0])} has no value, and no other record has one.")
    pieces = (
        [one.values for one in columns.values()]
        if plan.is_serialized
        else encode_examples(plan.schema, columns, len(kept))
    )
    frames = frame_for_shuffle(pieces, batch.verbatim)
    if len(frames) != len(kept):
        raise DataError(
            f"The encoder was given {len(kept):,} records, from {batch.place(kept[0])} to {batch.place(kept[-1])}, "
            f"and returned {len(frames):,}. This is a fault in Shardwright: please report it."
        )
    sizes, limit = frames["size"].to_numpy() - FRAME_BYTES, settings.limits.record_size
    fits = sizes <= limit
    if fits.all():
        return frames, columns, kept
    faults += [
        too_large(row, size, limit) for row, size in zip(kept[~fits].tolist(), sizes[~fits].tolist(), strict=True)
    ]
    return frames.filter(fits), {name: column.select(fits) for name, column in columns.items()}, kept[fits]


def choose_sample(partitions: Array, hashes: Array, size: int, num_shards: int | None) -> Array:
    """Marks the records to take digests of: evenly spaced, and so many that every shard will hold some."""
    is_small = size < len(partitions) * (64 << 10)
    wanted = 32 * num_shards if num_shards else max(64 if is_small else 8, size >> 20)
    sampled = np.zeros(len(partitions), bool)
    for partition in np.flatnonzero(np.bincount(partitions)):
        members = np.flatnonzero(partitions == partition)
        stride = max(1, len(members) // wanted)
        sampled[members[int(hashes[members[0]]) % stride :: stride]] = True
    return sampled


def _digests(columns: dict[str, Column], plan: Plan, sampled: Array) -> pa.Array:
    count, positions = int(sampled.sum()), np.cumsum(sampled) - 1
    digests = np.full((count, len(plan.schema.features)), ABSENT, np.uint64)
    for number, name in enumerate(plan.schema.features):
        column = columns[name]
        chosen = np.flatnonzero(sampled[column.rows])
        places = positions[column.rows[chosen]]
        if isinstance(column.values, np.ndarray):
            digests[places, number] = digest_values(column.values, column.counts, column.shapes, column.ranks, chosen)
        else:
            own = column.take(chosen)
            digests[places, number] = digest_values(own.values.to_pylist(), own.counts, own.shapes, own.ranks)
    packed = binary_array(digests.reshape(-1), np.arange(count + 1) * digests.shape[1] * digests.itemsize)
    return packed.take(pa.array(positions, mask=~sampled))
