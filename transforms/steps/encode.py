"""Reads one work, checks and encodes its records, and hands them to the shuffle."""

import numpy as np
import pyarrow as pa

from shardwright.records.digests import ABSENT, digest_values
from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column, binary_array, bounds_of
from shardwright.records.encoding.example import encode_examples
from shardwright.records.encoding.framing import FRAME_BYTES, frame_records
from shardwright.records.errors import DataError, suggest
from shardwright.transforms.columns.batch import Batch, Fault
from shardwright.transforms.columns.conform import conform
from shardwright.transforms.job import Job
from shardwright.transforms.plan import Plan
from shardwright.transforms.settings import Settings
from shardwright.transforms.shuffle import keys
from shardwright.transforms.shuffle.spill import Spiller
from shardwright.transforms.sources.reader import Work, too_large
from shardwright.transforms.steps.plan import reader_for
from shardwright.transforms.steps.rejects import Listing
from shardwright.transforms.steps.tally import Tally

_BATCH_BITS = 20  # with no shuffle, a record's key is its work's number, then its batch's


def encode_work(work: Work, job: Job, plan: Plan) -> Tally:
    tally, spiller, rejects = Tally(), Spiller(job, work.number), Listing(job, "rejects", work.number)
    changes = Listing(job, "changes", work.number)
    for number, batch in enumerate(reader_for(job).read_work(work, plan)):
        if batch.images:
            tally.images.merge(batch.images.findings)
            for change in batch.images.changes:
                changes.add(change["file"], change)
        tally.read += len(batch)
        tally.columns |= batch.skipped | batch.columns.keys()
        columns, identities, faults = _check(batch, job.settings, plan)
        frames, columns, kept = _encode(batch, columns, faults, job.settings, plan)
        _list_rejects(batch, faults, rejects)
        if not len(kept):
            continue
        _summarise(columns, plan, tally)

        shuffled = keys.shuffle_keys(keys.hash_places(batch)[kept], job.settings.seed)
        split_names, splits = keys.assign_splits(identities[kept], batch.split, job.settings)
        if batch.images and job.settings.source.images is not False:
            names, hashes = batch.images.names, batch.images.hashes
            tally.images.placed += [(hashes[i], split_names[s], names[i]) for i, s in zip(kept, splits, strict=True)]
        in_order = np.full(len(kept), work.number << _BATCH_BITS | number, np.uint64)
        files = [origin.file.encode(errors="backslashreplace") for origin in batch.origins]
        sampled = _choose_sample(splits, shuffled, frames.nbytes, job.settings.num_shards)
        block = {
            "frame": frames,
            "file": pa.array(files, pa.large_string()).take(batch.origin_of[kept]),
            "row": batch.rows[kept],
            "digests": _digests(columns, plan, sampled),
            "key": shuffled if job.settings.shuffle else in_order,
            "split": splits,
        }
        spiller.add(pa.record_batch(block), split_names)

    counts = [piece.rows for piece in work.ranges]
    if None not in counts and tally.read != (expected := sum(filter(None, counts))):
        raise DataError(
            f"{work.ranges[0].input.name}, from row {work.ranges[0].first_row}: {expected:,} records were expected, "
            f"but {tally.read:,} were read. Did the file change during the build?"
        )
    tally.splits, tally.rejects, tally.changes = spiller.finish(), rejects.finish(), changes.finish()
    return tally


def _check(batch: Batch, settings: Settings, plan: Plan) -> tuple[dict[str, Column], Array, list[Fault]]:
    """The conformed columns, a hash of each record's identity, and the faults."""
    conformed = conform(batch, plan)
    name = settings.split_by
    if name is None:
        own = np.array(batch.images.hashes, np.uint64) if batch.images else keys.hash_places(batch)
        return conformed.columns, own, conformed.faults
    identities, is_known = np.zeros(len(batch), np.uint64), np.zeros(len(batch), bool)
    for part in [conformed.columns[name]] if name in plan.schema.features else batch.columns.get(name, []):
        single = part.where(part.counts == 1)
        identities[single.rows], is_known[single.rows] = keys.hash_values(single), True
    message = "is missing or is not one value, and `split_by` needs it to choose the record's split."
    if name not in batch.columns and name not in plan.schema.features:
        message += " " + suggest(name, sorted(batch.skipped | batch.columns.keys()))
    faults = [Fault(row, name, "no value for split_by", message) for row in np.flatnonzero(~is_known).tolist()]
    return conformed.columns, identities, conformed.faults + faults


def _encode(
    batch: Batch, columns: dict[str, Column], faults: list[Fault], settings: Settings, plan: Plan
) -> tuple[pa.Array, dict[str, Column], Array]:
    """The frames and the columns of the records that are kept, and their positions in the batch. Adds to `faults`."""
    is_kept = np.ones(len(batch), bool)
    is_kept[[fault.position for fault in faults]] = False
    kept = np.flatnonzero(is_kept)
    if faults:
        columns = {name: column.select(is_kept) for name, column in columns.items()}
    if not len(kept):
        return pa.array([], pa.large_binary()), columns, kept

    frames = frame_records(encode_examples(plan.schema, columns, len(kept)))
    if len(frames) != len(kept):
        raise DataError(
            f"The encoder was given {len(kept):,} records, from {batch.place(kept[0])} to {batch.place(kept[-1])}, "
            f"and returned {len(frames):,}. This is a fault in Shardwright: please report it."
        )
    sizes, limit = np.diff(bounds_of(frames)) - FRAME_BYTES, settings.limits.record_size
    fits = sizes <= limit
    if fits.all():
        return frames, columns, kept
    faults += [
        too_large(row, size, limit) for row, size in zip(kept[~fits].tolist(), sizes[~fits].tolist(), strict=True)
    ]
    return frames.filter(fits), {name: column.select(fits) for name, column in columns.items()}, kept[fits]


def _list_rejects(batch: Batch, faults: list[Fault], rejects: Listing) -> None:
    causes = {fault.position: fault for fault in reversed(faults)}
    for position, (_, feature, reason, message) in sorted(causes.items()):
        entry = {
            "file": batch.origin(position).file,
            "row": int(batch.rows[position]),
            "feature": feature,
            "reason": reason,
            "message": f"{feature or 'the record'} {message}",
        }
        if batch.images:
            entry["image"] = batch.images.names[position]
        rejects.add(batch.place(position), entry)


def _summarise(columns: dict[str, Column], plan: Plan, tally: Tally) -> None:
    for name in plan.schema.features:
        column = columns[name]
        if len(column.rows):
            tally.present[name] += len(column.rows)
            tally.note_shape(name, [int(column.shapes[:, axis].max()) for axis in range(column.ranks.max())])


def _choose_sample(splits: Array, hashes: Array, size: int, num_shards: int | None) -> Array:
    """Marks the records to take digests of: evenly spaced, and so many that every shard will hold some."""
    is_small = size < len(splits) * (64 << 10)
    wanted = 32 * num_shards if num_shards else max(64 if is_small else 8, size >> 20)
    sampled = np.zeros(len(splits), bool)
    for split in np.flatnonzero(np.bincount(splits)):
        members = np.flatnonzero(splits == split)
        stride = max(1, len(members) // wanted)
        sampled[members[int(hashes[members[0]]) % stride :: stride]] = True
    return sampled


def _digests(columns: dict[str, Column], plan: Plan, sampled: Array) -> pa.Array:
    count = int(sampled.sum())
    digests = np.full((count, len(plan.schema.features)), ABSENT, np.uint64)
    for number, name in enumerate(plan.schema.features):
        column = columns[name].select(sampled)
        values = column.values if isinstance(column.values, np.ndarray) else column.values.to_pylist()
        digests[column.rows, number] = digest_values(values, column.counts, column.shapes, column.ranks)
    packed = binary_array(digests.reshape(-1), np.arange(count + 1) * digests.shape[1] * digests.itemsize)
    return packed.take(pa.array(np.cumsum(sampled) - 1, mask=~sampled))
