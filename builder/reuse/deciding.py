"""Ends a dry run, and a build that would change nothing. Otherwise says what becomes of each published shard."""

from collections.abc import Iterable, Iterator

from shardwright.builder.accept import Accepted
from shardwright.builder.gates import pass_leak_gate
from shardwright.builder.outcome import BuildResult
from shardwright.builder.publish import OTHER_REASON, describe
from shardwright.builder.reuse.shards import OldShard, plan_reuse
from shardwright.builder.run import PlannedRun
from shardwright.builder.shard_plan import ReusedShard


def decide_reuse(
    items: Iterable[Accepted | OldShard], run: PlannedRun
) -> Iterator[OldShard | ReusedShard | BuildResult]:
    """The old shards that it gives are to be rewritten."""
    items, previous = list(items), run.whole_previous
    (accepted,) = (item for item in items if isinstance(item, Accepted))
    olds, stats = [item for item in items if isinstance(item, OldShard) and run.reuses], accepted.stats
    new = dict(+stats.partitions)
    if run.request.is_dry_run and stats.fresh:  # new records may come to any split
        new = {old.partition: 1 for old in olds if old.shard.value is None}
    plan = plan_reuse(olds, new, run.settings.num_shards, previous.config.get("num_shards") if previous else None)
    is_same = len(plan.reused) == len(olds) > 0 and not stats.fresh and not accepted.reasons
    if run.request.is_dry_run:  # no new record has been read, so their shards are not counted
        counts = {"written": 0, "reused": len(plan.reused), "rewritten": len(plan.rewritten)}
        yield BuildResult(
            version=previous.version if previous and is_same else "",
            path=str(run.previous_folder) if is_same else "",
            is_dry_run=True,
            reasons=[] if is_same else accepted.reasons or [OTHER_REASON],
            shards=counts | {"dropped": len(olds) - sum(counts.values())},
            warnings=list(run.warnings),
        )
    elif previous and is_same and stats.rejects.total == previous.counts.rejected:
        pass_leak_gate(run.settings.gates, previous)
        yield describe(previous, str(run.previous_folder), run, accepted, written=0)
    else:
        yield from map(ReusedShard, plan.reused)
        yield from plan.rewritten
