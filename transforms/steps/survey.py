"""Runs the user's code, looks at the values, and settles the schema."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from shardwright.records.manifest import InputFile
from shardwright.records.schema import Schema
from shardwright.records.tfds import fit_features
from shardwright.transforms.columns.batch import Batch
from shardwright.transforms.columns.cell_lists import with_declared_lists
from shardwright.transforms.config.settings import Settings
from shardwright.transforms.flow import stream, user_code
from shardwright.transforms.flow.linked_files import Links
from shardwright.transforms.flow.spool import write_spool
from shardwright.transforms.inference.features import needs_survey, settle_features, settle_images
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Job, Request
from shardwright.transforms.packed import Packed
from shardwright.transforms.plan import Plan
from shardwright.transforms.reuse import resume
from shardwright.transforms.reuse.choosing import Choice, choose_rows
from shardwright.transforms.reuse.stamps import stamp_of
from shardwright.transforms.sources import reader_for
from shardwright.transforms.sources.reader import RANGE_BYTES, Range, Work
from shardwright.transforms.steps.plan import PARTS_A_WORK

_CHUNKS_A_BATCH = 8


def needs_dividing(settings: Settings) -> bool:
    return not settings.has_images and (
        settings.has_linked_files or any(one.preprocess for one in settings.each_source)
    )


def divide_work(work: Work, job: Job, choice: Choice) -> Iterator[Work]:
    """A small table can stand for much work, in the files that it names or in the user's code. This spreads it."""
    job = job.for_source(work.source)
    if job.settings.source.reader or job.request.limit is not None:
        yield work
        return
    chunks: list[Range] = []
    contents = [reader_for(job).identify(work)]
    for batch in stream.chosen_batches(work, job):
        most = -(-len(batch) // _CHUNKS_A_BATCH)
        has_stamps = job.recipes and job.settings.has_linked_files
        for chunk in choose_rows(batch, job, choice, most) if has_stamps else Links(batch, job).in_chunks(most):
            write_spool(path := job.new_scratch("chunks"), [chunk])
            chunks.append(Range(work.ranges[0].input, 0, len(chunk), RANGE_BYTES, chunk.split, path))
            contents.append((len(chunk), chunk.stamps.tobytes()))
    together, identity = max(-(-len(chunks) // PARTS_A_WORK), min(4, len(chunks) // 32), 1), stamp_of(contents)
    for part, start in enumerate(range(0, len(chunks), together)):
        own = Work.of(work.number + part, work.source, chunks[start : start + together])
        inputs = Packed(piece.input for piece in work.ranges if start + together >= len(chunks))
        yield replace(own, is_divided=True, identity=identity, inputs=inputs)


def reads_work(request: Request) -> bool:
    """Whether `survey_work` has anything to do."""
    settings = request.settings
    runs_user_code = any(source.runs_user_code for source in settings.each_source)
    return runs_user_code or request.limit is not None or (needs_survey(settings) and not settings.has_images)


def survey_work(work: Work, job: Job) -> tuple[Work, Survey]:
    job = job.for_source(work.source)
    if stream.is_spooled(work, job):
        spool = functools.partial(spool_work, work, job)
        if job.settings.source.runs_user_code:
            spool = functools.partial(
                user_code.call_in_helper, job.request.token, work.ranges[0].input.name, spool_work, work, job
            )
        images = job.scouting.plan  # whose ids are in the batches already
        (path, survey), _ = resume.once(job, work, images and (images.labels, images.schema.model_dump_json()), spool)
        return replace(work, spool=path), survey

    settings, reader, survey = job.settings, reader_for(job), Survey()
    if settings.has_images or not needs_survey(settings):
        return work, survey
    specs = settings.features or {}
    needs_files = any(spec.file and not spec.is_declared for spec in specs.values())
    if has_headers := reader.has_headers and not work.is_divided:
        reader.fetch_ahead(work)
        reader.observe(work, survey)
        for piece in work.ranges:
            survey.add_fields(work.number, piece.input.origin("file"))
    if not has_headers or any(spec.classes == "auto" for spec in specs.values()):
        for batch in stream.final_batches(work, job) if needs_files else stream.chosen_batches(work, job):
            _observe(batch, work, job, survey, has_headers=has_headers)
    return work, survey


def spool_work(work: Work, job: Job) -> tuple[tuple[str, Survey], Packed[InputFile]]:
    survey, path, files = Survey(), job.new_scratch("batches"), Packed[InputFile]()

    def observed() -> Iterator[Batch]:
        for batch in stream.final_batches(work, job):
            _observe(batch, work, job, survey, has_headers=False)
            files.extend(batch.files)
            yield batch

    with job.remembering():  # anew, since this may be a helper process
        write_spool(path, observed())
    return (path, survey), files


def settle_plan(survey: Survey, job: Job) -> Plan:
    plan = settle_features(job, survey) if job.scouting.plan is None else settle_images(job, survey, job.scouting.plan)
    if not job.settings.tfds:
        return plan
    features = plan.schema.features
    marks = {name: features[name] for name in features if plan.bindings[name].is_null_marks}  # rarely stored
    others = {name: feature for name, feature in features.items() if name not in marks}
    return replace(plan, schema=Schema(features=features | fit_features(others, job.settings.open_features(others))))


def _observe(batch: Batch, work: Work, job: Job, survey: Survey, *, has_headers: bool) -> None:
    batch = with_declared_lists(batch, job.settings)
    for name, spec in (job.settings.features or {}).items():
        if spec.classes == "auto":
            parts = batch.columns.get(spec.source_column(name), [])
            survey.add_classes(name, parts, job.settings.source.rename_classes)
    if not has_headers:
        survey.add_batch(work.number, batch)
