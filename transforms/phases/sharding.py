"""From the spilled records to shards that are checked and published."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from shardwright.builder import publish, write
from shardwright.builder.shuffle import routes
from shardwright.builder.shuffle.routes import Routes
from shardwright.builder.shuffle.spill import Run
from shardwright.builder.shuffle.splits import Partition
from shardwright.columns.packed import Packed
from shardwright.transforms.phases.encoding import gather_inputs
from shardwright.transforms.phases.running import Output, known
from shardwright.transforms.progress import Context, Count, Progress, Task


@dataclass(frozen=True)
class Regrouping:
    partition: Partition
    runs: list[Run]

    @property
    def size(self) -> int:
        return sum(run.size for run in self.runs)


def lay_out_shards(progress: Progress) -> list[Task]:
    job, tally = known(progress.job), progress.tally
    planned, linked = write.plan_shards(tally.partitions, progress.old_shards, job)
    by_partition, tasks, records = dict[Partition, Routes](), [Task(one.name, one) for one in linked], Counter[str]()
    for partition, group in itertools.groupby(planned, lambda shard: shard.partition):
        shards, spilled = list(group), tally.partitions[partition]
        by_partition[partition] = Routes.of([shard.windows for shard in shards], shards[0].number)
        groups = routes.groups_to_regroup(spilled.runs, by_partition[partition], job.request.env.is_local)
        runs = {} if groups else routes.refer(spilled.runs, by_partition[partition])
        tasks += [Task(str(shard.number), replace(shard, runs=runs.get(shard.number, []))) for shard in shards]
        tasks += [Task(f"runs {shards[0].number} {at}", Regrouping(partition, own)) for at, own in enumerate(groups)]
        records[partition.split] += int(spilled.histogram.records.sum())
    for old in progress.old_shards:
        records[old.split] += old.alive
    tally.partitions, tally.records, progress.old_shards = {}, dict(records), []
    context = Context(job, progress.plan, progress.schema, by_partition, shards=len(planned)).store()
    return [task._replace(context=context) for task in tasks]


def regroup_runs(item: write.ShardPlan | write.Linking | Regrouping, context: Context) -> Iterator[Output]:
    if isinstance(item, write.Linking):
        yield Progress(shards=[write.link_old_shard(item, context.job)])
    elif isinstance(item, write.ShardPlan):
        yield Task(str(item.number), item)
    elif context.job.request.env.is_local:
        by_shard = routes.refer(
            routes.merge(item.runs, context.job.new_scratch("runs")), context.routes[item.partition]
        )
        yield from (Task(str(shard), Packed(runs)) for shard, runs in by_shard.items())
    else:
        pieces = (one for run in item.runs for one in routes.scatter(run, context.routes[item.partition]))
        yield from (Task(str(shard), piece) for shard, piece in pieces)


def receive_shard(items: Iterable[write.ShardPlan | bytes | Packed[Run]], run_step: Callable[[Any], Any]) -> Any:
    """Collects all that was sent to one shard, in any order, and runs the step that writes it."""
    plans, runs = list[write.ShardPlan](), list[Run]()

    def pieces() -> Iterator[bytes]:
        for item in items:
            if isinstance(item, bytes):
                yield item
            elif isinstance(item, write.ShardPlan):
                plans.append(item)
            else:
                runs.extend(item)

    with routes.receive(pieces()) as received:
        return run_step(replace(plans[0], runs=plans[0].runs + runs + received))


def write_shard(planned: write.ShardPlan, context: Context) -> Iterator[Output]:
    written = write.write_planned_shard(planned, context.job, known(context.plan))
    yield Task(written.shard.file, written)
    yield from (Count("records_written", written.shard.records), Count("bytes_written", written.shard.bytes))


def scan_shard(written: write.Written, context: Context) -> Iterator[Output]:
    scanned = write.scan_written_shard(written, context.job, known(context.plan), known(context.schema), context.shards)
    yield from (Task(written.shard.file, scanned), Count("records_validated", scanned.scan.report.records))


def sample_shard(scanned: write.Scanned, context: Context) -> Iterator[Output]:
    yield Progress(shards=[write.check_scanned_shard(scanned)])


def publish_version(progress: Progress) -> list[Task]:
    settled = known(progress.job), known(progress.plan), known(progress.schema)
    result = publish.publish_version(
        progress.tally, *settled, progress.shards, gather_inputs(progress), progress.reasons
    )
    progress.result = result.model_copy(update={"resumed": progress.resumed})
    return []
