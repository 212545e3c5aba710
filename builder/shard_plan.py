"""Divides each split into shards, and names them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.builder.accept import Accepted
from shardwright.builder.reuse.shards import OldShard
from shardwright.builder.run import Run
from shardwright.builder.shuffle import routes
from shardwright.builder.shuffle.layout import MOST_SHARDS, Histogram, Window, divide, shards_a_task
from shardwright.builder.shuffle.routes import Routes
from shardwright.builder.shuffle.spill import EncodedBlock, SortedRun
from shardwright.builder.splits.given import Partition
from shardwright.columns.scratch_tables import read_tables
from shardwright.columns.texts import by_value
from shardwright.records.encoding.shard import shard_name
from shardwright.records.errors import DataError
from shardwright.settings.dataset import Settings


@dataclass(frozen=True)
class ReusedShard:
    old: OldShard


@dataclass(frozen=True)
class ShardSpec:
    """A shard to write from some windows of the sorted records, or to link to a published one."""

    number: int  # those of one partition are consecutive
    partition: Partition
    task: int  # which writes it, and perhaps its neighbours
    records: int = 0
    low: int = 0  # its keys start there
    size: int = 0  # in bytes, roughly
    name: str = ""
    # The first shard of a task has these two for all.
    windows: list[Window] = field(default_factory=list)
    runs: list[SortedRun] = field(default_factory=list)  # unless they are regrouped, and so come by the shuffle
    among: int = 1  # shards that are written
    old: OldShard | None = None


@dataclass(frozen=True)
class Regrouping:
    """Runs that are merged or scattered, since too many shards would have to read each."""

    number: int
    partition: Partition
    runs: list[SortedRun]


@dataclass(frozen=True)
class ShardPlan:
    """Which task each key goes to, in the partitions that are regrouped."""

    routes: dict[Partition, Routes]


def plan_shards(
    items: Iterable[EncodedBlock | ReusedShard], run: Run, _: Accepted | None
) -> Iterator[ShardSpec | Regrouping | ShardPlan]:
    blocks, specs = defaultdict[Partition, list[EncodedBlock]](list), list[ShardSpec]()
    for item in items:
        if isinstance(item, ReusedShard):
            specs.append(ShardSpec(item.old.number, item.old.partition, item.old.number, old=item.old))
        else:
            blocks[item.partition].append(item)
    reused, wanted, plan = Counter(spec.partition for spec in specs), run.settings.num_shards, ShardPlan({})
    written, regroupings = 0, itertools.count()
    for partition in sorted(blocks, key=lambda one: (one.split, one.value or "")):
        tables = read_tables(block.histogram for block in blocks[partition])
        histogram = Histogram.sum(Histogram(*(column.to_numpy() for column in table.columns)) for table in tables)
        shards = divide(histogram, wanted and wanted - reused[partition])
        together = shards_a_task(len(shards), size := int(histogram.sizes.sum()) // len(shards))
        tasks = divide(histogram, len(shards), together) if together > 1 else shards
        runs, own_routes = sorted(block.run for block in blocks[partition]), Routes.of(tasks, written)
        if groups := routes.groups_to_regroup(runs, own_routes, run.request.env.is_local):
            plan.routes[partition] = own_routes
            yield from (Regrouping(next(regroupings), partition, group) for group in groups)
        by_task = {} if groups else routes.refer(runs, own_routes)
        for at, windows in enumerate(shards):
            task, records = written + at // together, sum(one.take for one in windows)
            spec = ShardSpec(written + at, partition, task, records, windows[0].low, size)
            specs.append(
                spec if at % together else replace(spec, windows=tasks[at // together], runs=by_task.get(task, []))
            )
        written += len(shards)
    yield from (replace(spec, among=written) for spec in _named(specs, run.settings))
    yield plan


def _named(specs: list[ShardSpec], settings: Settings) -> Iterator[ShardSpec]:
    def place(spec: ShardSpec) -> tuple[Any, ...]:
        in_order = 0 if settings.shuffle else spec.old.place if spec.old else spec.low
        return spec.partition.split, by_value(spec.partition.value or ""), in_order, spec.old is None, abs(spec.number)

    for split, group in itertools.groupby(sorted(specs, key=place), lambda spec: spec.partition.split):
        if len(own := list(group)) > MOST_SHARDS:
            raise DataError(f"`shard_by` would give {split} {len(own):,} shards, and the most is {MOST_SHARDS:,}.")
        for position, spec in enumerate(own):
            yield replace(spec, name=shard_name(settings.dataset_name, split, position, len(own), settings.compression))
