"""From the request to the plan: the inputs, their work and the schema."""

from collections.abc import Iterator
from dataclasses import replace

from shardwright.builder import infer as survey
from shardwright.builder import plan, prescan
from shardwright.builder.outcome import read_outcome
from shardwright.builder.prescan import PrescanStats
from shardwright.builder.reuse import choosing, resume
from shardwright.builder.reuse.published import open_published
from shardwright.builder.shuffle import layout
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.packed import Packed
from shardwright.settings.formats import IN_MEMORY
from shardwright.sources import reader_for
from shardwright.sources.images.source_ids import number_images
from shardwright.sources.reader import Chunk
from shardwright.sources.source_hash import find_config_hashes
from shardwright.transforms.phases.running import Output, hand_out_chunks, known
from shardwright.transforms.progress import Context, Progress, Task


def start(progress: Progress) -> list[Task]:
    request = known(progress.request)
    if request.env.is_awaited and (outcome := read_outcome(request)):  # the runner restarted the job
        progress.result, progress.failures = outcome.result, [outcome.failure] if outcome.failure else []
    else:
        progress.job = plan.start_job(request)
    return []


def find_inputs(progress: Progress) -> list[Task]:
    job = known(progress.job)
    with job.remembering():
        progress.inputs.extend(own_files := plan.fingerprint_own_files(job))
        progress.chunks = list(plan.group_inputs(job, warnings := list(job.warnings), progress.tally.left_out))
    progress.job = job = replace(job, warnings=tuple(warnings))
    progress.input_bytes = sum(chunk.size for chunk in progress.chunks)
    if job.request.limit is None and job.settings.source.format != IN_MEMORY:
        leftovers = (
            () if job.request.is_full else tuple(filter(resume.has_finished_work, job.request.staging.leftovers()))
        )
        progress.job = open_published(
            replace(job, config_hashes=find_config_hashes(job.settings, own_files), leftovers=leftovers)
        )
    return hand_out_chunks(progress)


def cut_inputs(group: Chunk, context: Context) -> Iterator[Output]:
    """Only what scouting reads is cut now. The rest may turn out not to be needed."""
    job = context.job.for_source(group.source)
    reader_for(job.context).fetch_ahead(group)
    group, files = plan.fingerprint_inputs(group, job)
    yield Progress(inputs=Packed(files), newest_input=plan.newest_input(group, job))
    is_read = prescan.needs_prescan(context.job.settings) and prescan.reads_chunk(group, job)
    yield from (Task(str(chunk.number), chunk) for chunk in (plan.cut_chunk(group, job) if is_read else [group]))


def prescan_chunk(chunk: Chunk, context: Context) -> Iterator[Output]:
    chunk, prescanned = prescan.prescan_chunk(chunk, context.job)
    yield Progress(chunks=[chunk], prescanned=prescanned)


def settle_prescan(progress: Progress) -> list[Task]:
    progress.job, progress.prescanned = prescan.settle_prescan(progress.prescanned, known(progress.job)), PrescanStats()
    if own := (job := progress.job).prescan.plan:
        progress.chunks, table, warnings = number_images(job.context, list(progress.chunks))
        own = replace(own, files=[*own.files, table], warnings=[*own.warnings, *warnings])
        progress.job = replace(job, prescan=replace(job.prescan, plan=own))
    return hand_out_chunks(progress)


def choose_chunk(chunk: Chunk, context: Context) -> Iterator[Output]:
    job, part = context.job.for_source(chunk.source), Progress()
    part.originals = [chunk] * (job.published_source_hashes is not None)
    left = choosing.choose_chunk(chunk, job, part.choice)
    yield part
    if left and not left.is_cut:
        reader_for(job.context).fetch_ahead(left)
    chunks = () if left is None else [left] if left.is_cut else plan.cut_chunk(left, job)
    yield from (Task(str(one.number), one) for one in chunks)


def divide_chunk(chunk: Chunk, context: Context) -> Iterator[Output]:
    part = Progress()
    yield from (Task(str(one.number), one) for one in survey.divide_chunk(chunk, context.job, part.choice))
    yield part


def survey_chunk(chunk: Chunk, context: Context) -> Iterator[Output]:
    chunk, seen = (chunk, SchemaStats()) if context.job.request.is_dry_run else survey.survey_chunk(chunk, context.job)
    yield Progress(chunks=[chunk], survey=seen)


def settle_plan(progress: Progress, *, is_serialized: bool = False) -> list[Task]:
    if not (job := known(progress.job)).request.is_dry_run:
        bits = layout.bucket_bits(max(progress.input_bytes, sum(chunk.size for chunk in progress.chunks)))
        settled = progress.plan or survey.settle_plan(progress.survey, job)
        progress.plan, progress.survey = replace(settled, bucket_bits=bits, is_serialized=is_serialized), SchemaStats()
    return hand_out_chunks(progress)
