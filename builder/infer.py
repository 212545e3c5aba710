"""Runs the user's code, looks at the values, and settles the schema."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from shardwright.builder.job import Job
from shardwright.builder.plan import PARTS_A_CHUNK
from shardwright.builder.read import stream
from shardwright.builder.read.linked_files import Links
from shardwright.builder.reuse import resume
from shardwright.builder.reuse.choosing import Choice, choose_rows
from shardwright.columns.batch import Batch
from shardwright.columns.cell_lists import with_declared_lists
from shardwright.columns.inference.features import needs_inference, settle_features, settle_images
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.packed import Packed
from shardwright.columns.plan import Plan
from shardwright.columns.spool import write_spool
from shardwright.records.manifest import InputFile
from shardwright.records.schema import Schema
from shardwright.records.tfds import fit_features
from shardwright.settings.dataset import Settings
from shardwright.settings.request import Request
from shardwright.sources import reader_for
from shardwright.sources.reader import RANGE_BYTES, Chunk, Range
from shardwright.sources.source_hash import hash_values
from shardwright.sources.user_code import functions as user_code

_CHUNKS_A_BATCH = 8


def needs_dividing(settings: Settings) -> bool:
    return not settings.has_images and (
        settings.has_linked_files or any(one.preprocess for one in settings.each_source)
    )


def divide_chunk(chunk: Chunk, job: Job, choice: Choice) -> Iterator[Chunk]:
    """A small table can stand for much work, in the files that it names or in the user's code. This spreads it."""
    job = job.for_source(chunk.source)
    if job.settings.source.reader or job.request.limit is not None:
        yield chunk
        return
    slabs: list[Range] = []
    contents = [reader_for(job.context).identify(chunk)]
    for batch in stream.chosen_batches(chunk, job.context):
        most = -(-len(batch) // _CHUNKS_A_BATCH)
        has_source_hashes = job.config_hashes and job.settings.has_linked_files
        for slab in (
            choose_rows(batch, job, choice, most) if has_source_hashes else Links(batch, job.context).in_chunks(most)
        ):
            write_spool(path := job.new_scratch("chunks"), [slab])
            slabs.append(Range(chunk.ranges[0].input, 0, len(slab), RANGE_BYTES, slab.split, path))
            contents.append((len(slab), slab.source_hashes.tobytes()))
    together, identity = max(-(-len(slabs) // PARTS_A_CHUNK), min(4, len(slabs) // 32), 1), hash_values(contents)
    for part, start in enumerate(range(0, len(slabs), together)):
        own = Chunk.of(chunk.number + part, chunk.source, slabs[start : start + together])
        inputs = Packed(piece.input for piece in chunk.ranges if start + together >= len(slabs))
        yield replace(own, is_divided=True, identity=identity, inputs=inputs)


def reads_chunk(request: Request) -> bool:
    """Whether `survey_work` has anything to do."""
    settings = request.settings
    runs_user_code = any(source.runs_user_code for source in settings.each_source)
    return runs_user_code or request.limit is not None or (needs_inference(settings) and not settings.has_images)


def survey_chunk(chunk: Chunk, job: Job) -> tuple[Chunk, SchemaStats]:
    job = job.for_source(chunk.source)
    if stream.is_spooled(chunk, job.context):
        spool = functools.partial(spool_chunk, chunk, job)
        if job.settings.source.runs_user_code:
            spool = functools.partial(
                user_code.call_in_helper, job.request.token, chunk.ranges[0].input.name, spool_chunk, chunk, job
            )
        images = job.prescan.plan  # whose ids are in the batches already
        (path, survey), _ = resume.once(job, chunk, images and (images.labels, images.schema.model_dump_json()), spool)
        return replace(chunk, spool=path), survey

    settings, reader, survey = job.settings, reader_for(job.context), SchemaStats()
    if settings.has_images or not needs_inference(settings):
        return chunk, survey
    specs = settings.features or {}
    needs_files = any(spec.file and not spec.is_declared for spec in specs.values())
    if has_headers := reader.has_headers and not chunk.is_divided:
        reader.fetch_ahead(chunk)
        reader.observe(chunk, survey)
        for piece in chunk.ranges:
            survey.add_fields(chunk.number, piece.input.origin("file"))
    if not has_headers or any(spec.classes == "auto" for spec in specs.values()):
        for batch in (
            stream.final_batches(chunk, job.context) if needs_files else stream.chosen_batches(chunk, job.context)
        ):
            _observe(batch, chunk, job, survey, has_headers=has_headers)
    return chunk, survey


def spool_chunk(chunk: Chunk, job: Job) -> tuple[tuple[str, SchemaStats], Packed[InputFile]]:
    survey, path, files = SchemaStats(), job.new_scratch("batches"), Packed[InputFile]()

    def observed() -> Iterator[Batch]:
        for batch in stream.final_batches(chunk, job.context):
            _observe(batch, chunk, job, survey, has_headers=False)
            files.extend(batch.files)
            yield batch

    with job.remembering():  # anew, since this may be a helper process
        write_spool(path, observed())
    return (path, survey), files


def settle_plan(survey: SchemaStats, job: Job) -> Plan:
    known = job.settings, job.previous, survey, job.prescan.doubts
    plan = settle_features(*known) if job.prescan.plan is None else settle_images(*known, job.prescan.plan)
    if not job.settings.tfds:
        return plan
    features = plan.schema.features
    marks = {name: features[name] for name in features if plan.bindings[name].is_null_marks}  # rarely stored
    others = {name: feature for name, feature in features.items() if name not in marks}
    return replace(plan, schema=Schema(features=features | fit_features(others, job.settings.open_features(others))))


def _observe(batch: Batch, chunk: Chunk, job: Job, survey: SchemaStats, *, has_headers: bool) -> None:
    batch = with_declared_lists(batch, job.settings)
    for name, spec in (job.settings.features or {}).items():
        if spec.classes == "auto":
            parts = batch.columns.get(spec.source_column(name), [])
            survey.add_classes(name, parts, job.settings.source.rename_classes)
    if not has_headers:
        survey.add_batch(chunk.number, batch)
