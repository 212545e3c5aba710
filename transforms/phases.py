"""The build's steps as the graph calls them, in order.

A step for one worker takes the whole Progress, changes it, and hands out the tasks of the next step. A step for all
workers takes a task's item and its Context, and gives further tasks, its part of the Progress, and counts.
"""

import contextlib
import itertools
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from shardwright.records import staging
from shardwright.records.errors import ShardwrightError
from shardwright.records.manifest import InputFile
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Job, Site
from shardwright.transforms.packed import Packed
from shardwright.transforms.progress import Context, Count, Progress, Task, load_context
from shardwright.transforms.reuse import choosing, resume
from shardwright.transforms.reuse.published import open_published
from shardwright.transforms.reuse.stamps import find_recipes
from shardwright.transforms.shuffle import layout, routes
from shardwright.transforms.shuffle.routes import Piece, Routes
from shardwright.transforms.shuffle.spill import Run
from shardwright.transforms.shuffle.splits import Lane
from shardwright.transforms.sources import GIVEN, reader_for
from shardwright.transforms.sources.changing import changed_error
from shardwright.transforms.sources.reader import Work
from shardwright.transforms.steps import encode, plan, publish, scout, survey, write
from shardwright.transforms.steps.gates import pass_early_gates
from shardwright.transforms.steps.outcome import read_outcome
from shardwright.transforms.steps.scout import Sighting
from shardwright.transforms.steps.tally import Tally
from shardwright.transforms.workers import call_in_worker

Output = Task | Progress | Count
Step = Callable[[Any, Context], Iterable[Any]]
_last_beats: dict[str, float] = {}  # by version
_Known = TypeVar("_Known")


@dataclass(frozen=True)
class Regrouping:
    lane: Lane
    runs: list[Run]

    @property
    def size(self) -> int:
        return sum(run.size for run in self.runs)


def perform(site: Site, step: Step, item: Any, context_path: str) -> list[Any]:
    os.environ.update(site.environment)
    context = load_context(context_path)
    with context.job.remembering(), _showing_life(context.job):
        outputs = list(step(item, context))
    return [one._replace(context=context_path) if isinstance(one, Task) else one for one in outputs]


def perform_anywhere(site: Site, step: Step, item: Any, context_path: str) -> list[Any]:
    return call_in_worker(site.token, item.size, perform, site, step, item, context_path)


@contextlib.contextmanager
def _showing_life(job: Job) -> Iterator[None]:
    """Each process beats at most once a minute. A local command does it for its workers."""
    if job.request.site.is_local and job.request.site.is_awaited:
        yield
        return

    def beat() -> None:
        if time.time() - _last_beats.setdefault(job.version, time.time()) >= staging.BEAT_SECONDS:
            _last_beats[job.version] = time.time()
            job.request.staging.beat(job.version)

    with contextlib.suppress(ShardwrightError, OSError):  # such as when many workers write it at once
        beat()
    with staging.beating(beat):
        yield


def known(value: _Known | None) -> _Known:
    assert value is not None, "an earlier step sets this"
    return value


def start(progress: Progress) -> list[Task]:
    request = known(progress.request)
    if request.site.is_awaited and (outcome := read_outcome(request)):  # the runner restarted the job
        progress.result, progress.failures = outcome.result, [outcome.failure] if outcome.failure else []
    else:
        progress.job = plan.start_job(request)
    return []


def find_inputs(progress: Progress) -> list[Task]:
    job = known(progress.job)
    with job.remembering():
        progress.inputs.extend(own_files := plan.fingerprint_own_files(job))
        progress.works = list(plan.group_inputs(job))
    progress.input_bytes = sum(work.size for work in progress.works)
    if job.request.limit is None and job.settings.source.format != GIVEN:
        leftovers = () if job.request.is_full else resume.find_leftovers(job.request.output)
        progress.job = open_published(replace(job, recipes=find_recipes(job.settings, own_files), leftovers=leftovers))
    return hand_out_works(progress)


def cut_inputs(group: Work, context: Context) -> Iterator[Output]:
    """Only what scouting reads is cut now. The rest may turn out not to be needed."""
    job = context.job.for_source(group.source)
    reader_for(job).fetch_ahead(group)
    group, files = plan.fingerprint_inputs(group, job)
    yield Progress(inputs=Packed(files), newest_input=plan.newest_input(group, job))
    is_read = scout.needs_scouting(context.job.settings) and scout.reads_work(group, job)
    yield from (Task(str(work.number), work) for work in (plan.cut_work(group, job) if is_read else [group]))


def scout_work(work: Work, context: Context) -> Iterator[Output]:
    yield Progress(works=[work], sighting=scout.scout_work(work, context.job))


def settle_scouting(progress: Progress) -> list[Task]:
    progress.job, progress.sighting = scout.settle_scouting(progress.sighting, known(progress.job)), Sighting()
    return hand_out_works(progress)


def choose_work(work: Work, context: Context) -> Iterator[Output]:
    job, part = context.job.for_source(work.source), Progress()
    part.originals = [work] * (job.published_stamps is not None)
    left = choosing.choose_work(work, job, part.choice)
    yield part
    if left and not left.is_cut:
        reader_for(job).fetch_ahead(left)
    works = () if left is None else [left] if left.is_cut else plan.cut_work(left, job)
    yield from (Task(str(one.number), one) for one in works)


def divide_work(work: Work, context: Context) -> Iterator[Output]:
    part = Progress()
    yield from (Task(str(one.number), one) for one in survey.divide_work(work, context.job, part.choice))
    yield part


def survey_work(work: Work, context: Context) -> Iterator[Output]:
    work, seen = (work, Survey()) if context.job.request.is_dry_run else survey.survey_work(work, context.job)
    yield Progress(works=[work], survey=seen)


def settle_plan(progress: Progress, *, is_serialized: bool = False) -> list[Task]:
    if not (job := known(progress.job)).request.is_dry_run:
        bits = layout.bucket_bits(max(progress.input_bytes, sum(work.size for work in progress.works)))
        settled = progress.plan or survey.settle_plan(progress.survey, job)
        progress.plan, progress.survey = replace(settled, bucket_bits=bits, is_serialized=is_serialized), Survey()
    return hand_out_works(progress)


def encode_work(work: Work, context: Context) -> Iterator[Output]:
    job = context.job.for_source(work.source)
    if job.request.is_dry_run:
        yield from dry_run_work(work, job)
        return
    settled = known(context.plan)

    def do() -> tuple[Tally, Packed[InputFile]]:
        tally = encode.encode_work(work, job, settled)
        return tally, tally.files

    ids = settled.schema.model_dump_json(), settled.class_features, settled.bucket_bits
    tally, is_resumed = resume.once(job, work, (ids, job.settings.num_shards, job.published_stamps is None), do)
    yield Progress(tally=tally, resumed=tally.read * is_resumed)
    yield from (Count("records_read", tally.read), Count("records_rejected", tally.rejects.total))


def dry_run_work(work: Work, job: Job) -> Iterator[Output]:
    """Stands in for the read: it counts as a record if it would give any, and names its images."""
    part = Progress()
    if job.settings.has_images:
        images = reader_for(job).stamp_images(work)[0]
        part.tally.files.extend(file for _, _, file in images if file)
        part.tally.read = len(images) - len(work.skipped)
    else:
        part.tally.read = sum(piece.rows != 0 for piece in work.ranges)
    yield part


def all_inputs(progress: Progress) -> list[InputFile]:
    by_path: dict[str, InputFile] = {}
    for file in itertools.chain(progress.inputs, progress.choice.files, progress.tally.files):
        if by_path.setdefault(file.path, file).fingerprint != file.fingerprint:
            raise changed_error(file.path)
    return sorted(by_path.values(), key=lambda file: file.path)


def accept(progress: Progress) -> list[Task]:
    job, settled = known(progress.job), known(progress.plan)
    if job.request.limit is None:
        with contextlib.suppress(ShardwrightError, OSError):  # what is left is no reason not to build
            staging.sweep(job.request.output)  # all that was of use there has been taken over
    progress.tally.ledger.merge(progress.choice.ledger)
    progress.schema = write.accept_tally(progress.tally, job, settled)
    if not settled.is_serialized:
        pass_early_gates(job, progress.schema, progress.newest_input)
    return []


def lay_out_shards(progress: Progress) -> list[Task]:
    job, tally = known(progress.job), progress.tally
    planned, linked = write.plan_shards(tally.lanes, progress.old_shards, job)
    by_lane, tasks, records = dict[Lane, Routes](), [Task(one.name, one) for one in linked], Counter[str]()
    for lane, group in itertools.groupby(planned, lambda shard: shard.lane):
        shards, spilled = list(group), tally.lanes[lane]
        by_lane[lane] = Routes.of([shard.windows for shard in shards], shards[0].number)
        groups = routes.groups_to_regroup(spilled.runs, by_lane[lane], job.request.site.is_local)
        runs = {} if groups else routes.refer(spilled.runs, by_lane[lane])
        tasks += [Task(str(shard.number), replace(shard, runs=runs.get(shard.number, []))) for shard in shards]
        tasks += [Task(f"runs {shards[0].number} {at}", Regrouping(lane, own)) for at, own in enumerate(groups)]
        records[lane.split] += int(spilled.histogram.records.sum())
    for old in progress.old_shards:
        records[old.split] += old.alive
    tally.lanes, tally.records, progress.old_shards = {}, dict(records), []
    context = Context(job, progress.plan, progress.schema, by_lane, shards=len(planned)).store()
    return [task._replace(context=context) for task in tasks]


def regroup_runs(item: write.ShardPlan | write.Linking | Regrouping, context: Context) -> Iterator[Output]:
    if isinstance(item, write.Linking):
        yield Progress(shards=[write.link_old_shard(item, context.job)])
    elif isinstance(item, write.ShardPlan):
        yield Task(str(item.number), item)
    elif context.job.request.site.is_local:
        by_shard = routes.refer(routes.merge(item.runs, context.job), context.routes[item.lane])
        yield from (Task(str(shard), Packed(runs)) for shard, runs in by_shard.items())
    else:
        pieces = (one for run in item.runs for one in routes.scatter(run, context.routes[item.lane]))
        yield from (Task(str(shard), piece) for shard, piece in pieces)


def receive_shard(items: Iterable[write.ShardPlan | Piece | Packed[Run]], run_step: Callable[[Any], Any]) -> Any:
    """Collects all that was sent to one shard, in any order, and runs the step that writes it."""
    planned, runs = None, list[Run]()
    with tempfile.NamedTemporaryFile(prefix="shardwright-shard-") as received:
        for item in items:
            if isinstance(item, write.ShardPlan):
                planned = item
            else:
                runs += [routes.receive(item, received.file, received.name)] if isinstance(item, Piece) else item  # type: ignore[arg-type]
        received.flush()
        return run_step(replace(known(planned), runs=known(planned).runs + runs))


def write_shard(planned: write.ShardPlan, context: Context) -> Iterator[Output]:
    written = write.write_planned_shard(planned, context.job, known(context.plan))
    yield Task(written.shard.file, written)
    yield from (Count("records_written", written.shard.records), Count("bytes_written", written.shard.bytes))


def scan_shard(written: write.Written, context: Context) -> Iterator[Output]:
    yield Task(
        written.shard.file,
        write.scan_written_shard(written, context.job, known(context.plan), known(context.schema), context.shards),
    )


def sample_shard(scanned: write.Scanned, context: Context) -> Iterator[Output]:
    checked = write.check_scanned_shard(scanned)
    yield from (Progress(shards=[checked]), Count("records_validated", checked.report.records))


def publish_version(progress: Progress) -> list[Task]:
    settled = known(progress.job), known(progress.plan), known(progress.schema)
    result = publish.publish_version(progress.tally, *settled, progress.shards, all_inputs(progress), progress.reasons)
    progress.result = result.model_copy(update={"resumed": progress.resumed})
    return []


def hand_out_works(progress: Progress) -> list[Task]:
    works, progress.works = sorted(progress.works, key=lambda work: work.number), []
    context = Context(known(progress.job), progress.plan).store()
    return [Task(str(work.number), work, context) for work in works]
