"""Brings each shard its records, and writes it."""

import posixpath
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from shardwright.builder.attempts import Count, perform_heavy
from shardwright.builder.reuse.shards import link_shard
from shardwright.builder.run import PlannedRun, Run
from shardwright.builder.shard_plan import Regrouping, ShardPlan, ShardSpec
from shardwright.builder.shuffle import routes
from shardwright.builder.shuffle.gaps import whole_frames
from shardwright.builder.shuffle.spill import SortedRun, read_windows
from shardwright.inspection import meter
from shardwright.records.encoding.shard import Block, write_frames, write_shard
from shardwright.records.manifest import Shard

WRITING = "Writing shards"
ToShard = ShardSpec | SortedRun | bytes


@dataclass(frozen=True)
class WrittenShard:
    spec: ShardSpec
    shard: Shard

    @property
    def size(self) -> int:
        return 0 if self.spec.old else self.shard.bytes


def address_shard(spec: ShardSpec, run: Run) -> Iterator[tuple[int, ToShard]]:
    meter.expect(WRITING, spec.size)
    yield spec.task, spec


def regroup_runs(group: Regrouping, run: Run, plan: ShardPlan) -> Iterator[tuple[int, ToShard]]:
    """Locally only references cross the runner's shuffle, which holds all in memory. On a cluster the records do."""
    own = plan.routes[group.partition]
    if run.request.env.is_local:
        by_shard = routes.refer(routes.merge(group.runs, run.new_scratch("runs")), own)
        return ((shard, one) for shard, runs in by_shard.items() for one in runs)
    return (piece for one in group.runs for piece in routes.scatter(one, own))


def receive_shard(items: Iterable[ToShard], run: PlannedRun) -> Iterator[WrittenShard | Count]:
    """Collects all that was sent to one task, in any order, and writes its shards."""
    specs, runs = list[ShardSpec](), list[SortedRun]()

    def pieces() -> Iterator[bytes]:
        for item in items:
            if isinstance(item, bytes):
                yield item
            elif isinstance(item, ShardSpec):
                specs.append(item)
            else:
                runs.append(item)

    with routes.receive(pieces()) as received:
        specs.sort(key=lambda spec: spec.number)
        first = specs[0]
        if first.old:  # it was validated when it was written, and its checksums have just been checked
            yield WrittenShard(first, link_shard(first.old, first.name, run))
            return
        meter.advance(WRITING)
        # What was received is in a file that only this process can open.
        size = 0 if received else first.size * len(specs)
        shards = perform_heavy(run, size, _write, specs, [*first.runs, *runs, *received], run)
    for spec, shard in zip(specs, shards, strict=True):
        meter.advance(WRITING, spec.size, shard.records)
        yield WrittenShard(replace(spec, windows=[], runs=[]), shard)
        yield from (Count("records_written", shard.records), Count("bytes_written", shard.bytes))


def _write(specs: list[ShardSpec], runs: list[SortedRun], run: PlannedRun) -> Iterator[Shard]:
    windows, rest = read_windows(runs, specs[0].windows), list[pa.Table]()
    folder, compression = run.request.output if run.request.is_serialized else run.folder, run.settings.compression

    def blocks_of(records: int) -> Iterator[Block]:
        while records and (table := rest.pop() if rest else next(windows, None)) is not None:
            if len(table) > records:
                rest.append(table[records:])
                table = table[:records]
            records -= len(table)
            yield Block(table, whole_frames(table))

    for spec in specs:
        blocks = blocks_of(sys.maxsize if spec is specs[-1] else spec.records)  # so that one too many would show
        if run.request.is_serialized:  # `WriteShards` has no version, and nothing beside its shards
            details, size, _ = write_frames(posixpath.join(folder, spec.name), blocks, compression)
            yield Shard.model_construct(file=spec.name, bytes=size, records=len(details))
        else:
            shard = write_shard(folder, spec.name, blocks, list(run.plan.schema.features), compression)
            # The count that the shard is held to is the plan's, not the writer's own.
            yield shard.model_copy(update={"records": spec.records, "value": spec.partition.value})
