"""From the request to the plan: the inputs, their work and the schema."""

from collections.abc import Iterator
from dataclasses import replace

from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.packed import Packed
from shardwright.transforms.phases.running import Output, hand_out_works, known
from shardwright.transforms.progress import Context, Progress, Task
from shardwright.transforms.reuse import choosing, resume
from shardwright.transforms.reuse.published import open_published
from shardwright.transforms.reuse.stamps import find_recipes
from shardwright.transforms.shuffle import layout
from shardwright.transforms.sources import GIVEN, reader_for
from shardwright.transforms.sources.reader import Work
from shardwright.transforms.steps import plan, scout, survey
from shardwright.transforms.steps.outcome import read_outcome
from shardwright.transforms.steps.scout import Sighting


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
        progress.works = list(plan.group_inputs(job, warnings := list(job.warnings), progress.tally.left_out))
    progress.job = job = replace(job, warnings=tuple(warnings))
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
