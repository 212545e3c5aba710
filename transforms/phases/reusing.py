"""The steps by which a build keeps what is published already."""

from collections.abc import Iterator
from dataclasses import replace

from shardwright.builder import publish
from shardwright.builder.outcome import BuildResult
from shardwright.builder.reuse import published, shards
from shardwright.builder.reuse.choosing import Choice
from shardwright.builder.reuse.shards import Kept, OldShard
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.packed import Packed
from shardwright.sources.reader import Chunk
from shardwright.transforms.phases import encoding, planning
from shardwright.transforms.phases.running import Output, hand_out_chunks, known
from shardwright.transforms.progress import Context, Progress, Task


def verify_published(progress: Progress) -> list[Task]:
    if (job := known(progress.job)).published_source_hashes is None:
        return []
    context = Context(replace(job, published_source_hashes=None)).store()
    return [Task(f"old {old.number}", old, context) for old in _old_shards(progress)]


def cut_or_verify(item: Chunk | OldShard, context: Context) -> Iterator[Output]:
    if isinstance(item, Chunk):
        return planning.cut_inputs(item, context)
    return iter([Progress(damage=shards.find_damage(item, context.job))])


def try_published_plan(progress: Progress) -> list[Task]:
    """If what was left out cannot be kept after all, hands out all the work again."""
    job, originals, progress.originals = known(progress.job), progress.originals, []
    if job.published_source_hashes is None:
        return []
    if len(progress.choice.kept) and not progress.damage:
        if job.request.is_dry_run:
            return []
        progress.plan = published.plan_as_published(progress.survey, job)
        if progress.plan:
            return []
        progress.reasons.append("The schema has changed, so every record is encoded anew.")
    progress.job = published.without_reuse(job, progress.damage)
    progress.reasons += ["The published version is damaged."] * bool(progress.damage)
    if not len(progress.choice.kept):
        return []
    progress.chunks, progress.survey, progress.choice = originals, SchemaStats(), Choice()
    return hand_out_chunks(progress)


def review_published(progress: Progress) -> list[Task]:
    if (job := known(progress.job)).published_source_hashes is None:
        return []
    progress.kept, progress.choice.kept = Kept.of(progress.choice.kept), Packed()
    context = Context(job, kept=progress.kept).store()
    return [Task(f"old {old.number}", old, context) for old in _old_shards(progress)]


def encode_or_review(item: Chunk | OldShard, context: Context) -> Iterator[Output]:
    if isinstance(item, Chunk):
        return encoding.encode_chunk(item, context)
    return iter([Progress(old_shards=[shards.review(item, context.job, known(context.kept))])])


def decide_fates(progress: Progress) -> list[Task]:
    """Ends a build that would change nothing, and a dry run. Otherwise hands out the shards that are rewritten."""
    job, tally, olds = known(progress.job), progress.tally, progress.old_shards
    previous = job.whole_previous
    fresh, kept, fates = tally.read, progress.kept, shards.ReusePlan()
    if olds:
        new = {partition: int(spilled.histogram.records.sum()) for partition, spilled in tally.partitions.items()}
        if job.request.is_dry_run and fresh:  # new records may come to any split
            new = {old.partition: 1 for old in olds if old.shard.value is None}
        fates = shards.decide(olds, new, job)
    inputs = encoding.gather_inputs(progress) if previous else []
    reasons = progress.reasons = [*published.find_reasons(job, previous, inputs), *progress.reasons]
    is_as_published = bool(olds) and len(fates.reused) == len(olds) and not fresh
    if not (reasons or is_as_published):
        reasons.append("Some records have changed, by what the inputs say of them or by their splits.")
    if job.request.is_dry_run:
        progress.result = _forecast(progress, fates)
        return []
    if olds:
        published.carry_findings(tally, job, known(kept).source_hashes, sum(old.alive for old in olds))
    encoding.accept(progress)
    if previous and not reasons and tally.rejects.total == previous.counts.rejected:
        progress.result = publish.describe(previous, str(job.previous_folder), tally, job, known(progress.plan), [], 0)
        return []
    progress.old_shards = fates.reused
    context = Context(job, progress.plan, kept=kept).store() if fates.rewritten else ""
    return [Task(f"old {old.number}", old, context) for old in fates.rewritten]


def carry_records(old: OldShard, context: Context) -> Iterator[Output]:
    part = Progress()
    part.tally.partitions = shards.carry_records(old, context.job, known(context.plan), known(context.kept))
    yield part


def _old_shards(progress: Progress) -> list[OldShard]:
    splits = known(known(progress.job).whole_previous).splits
    listed = ((name, shard) for name, split in splits.items() for shard in split.shards)
    return [OldShard(number, name, shard) for number, (name, shard) in enumerate(listed)]


def _forecast(progress: Progress, fates: shards.ReusePlan) -> BuildResult:
    """No new record has been read, so their shards are not counted."""
    job, dropped = known(progress.job), len(progress.old_shards) - len(fates.reused) - len(fates.rewritten)
    is_same = job.previous is not None and not progress.reasons
    return BuildResult(
        version=known(job.previous).version if is_same else "",
        path=str(job.previous_folder) if is_same else "",
        is_dry_run=True,
        reasons=progress.reasons,
        shards={"written": 0, "reused": len(fates.reused), "rewritten": len(fates.rewritten), "dropped": dropped},
        warnings=list(job.warnings),
    )
