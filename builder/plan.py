"""Names the version, finds the inputs and cuts them into work."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from shardwright.builder.job import Job, read_published
from shardwright.builder.read.choosing import may_be_chosen
from shardwright.columns.left_out import LeftOut
from shardwright.columns.packed import Packed
from shardwright.columns.texts import canonical, newest
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.manifest import MANIFEST, InputFile, NewerFormatError
from shardwright.records.versions import find_version, latest_version, new_version, require_no_hold
from shardwright.settings.request import Request
from shardwright.sources import reader_for
from shardwright.sources.files.changing import require_unchanged, revision_of
from shardwright.sources.files.listing import Input, describe_file, find_files
from shardwright.sources.reader import RANGE_BYTES, Chunk, Range
from shardwright.sources.user_code.own_files import find_own_code, here

_FILES_A_GROUP = 1000
# A work's number is its group's, then its own within the group, then its part's if it is divided.
PARTS_A_CHUNK = 1 << 14
_NUMBERS_A_GROUP = PARTS_A_CHUNK << 16


def start_job(request: Request) -> Job:
    if request.limit is None:
        require_no_hold(request.output)
    job = _name_job(request)
    request.staging.begin(job.version, job.previous.version if job.previous else None)
    return job


def _name_job(request: Request) -> Job:
    output = request.output
    if storage.is_file(f"{output}/{MANIFEST}"):
        raise ConfigError(f"`output` is {output}, which is a version of a dataset. Give the folder above it.")
    published = latest_version(output)
    version = new_version(after=published)
    if published is None:
        return Job(request, version, None, None)
    try:
        folder = find_version(output)
        manifest = read_published(folder, version)
    except NewerFormatError:
        raise
    except DataError as error:
        if request.settings.gates.compares_contents and request.limit is None:
            raise DataError(
                f"The gates cannot be checked against the published version: {error}",
                "To publish without them, build once with --set gates=null.",
            ) from None
        has_ids = request.settings.has_images or any(one.classes for one in (request.settings.features or {}).values())
        if has_ids and request.limit is None:
            raise DataError(
                f"The published class ids cannot be carried over: {error}",
                "Restore that version, or delete the dataset's LATEST to give the classes ids afresh.",
            ) from None
        warning = f"Nothing is carried over from the published version, not even its schema: {error}"
        return Job(request, version, None, None, (warning,))
    return Job(request, version, manifest.model_copy(update={"splits": {}, "statistics": {}}), folder)


def group_inputs(job: Job, warnings: list[str], left_out: LeftOut) -> Iterator[Chunk]:
    """Work that is not yet cut: one large input of a source, or many small ones."""
    groups, numbers = itertools.count(0, _NUMBERS_A_GROUP), itertools.count()
    for source in range(len(job.settings.sources)):
        own = job.for_source(source)
        reader = reader_for(own.context)
        inputs = [file._replace(number=next(numbers)) for file in _only_newest(reader.find_inputs(), own)]
        warnings += reader.warnings
        left_out.merge(reader.account.take())
        if job.request.limit is None:
            parts: Iterable[list[Input]] = _in_groups(inputs)
        else:
            parts = [
                reader.sample_inputs([file for file in inputs if may_be_chosen(file.fields, own.context)] or inputs)
            ]
        for part in parts:
            ranges = [Range(file, 0, None, file.size, file.split) for file in part]
            yield replace(Chunk.of(next(groups), source, ranges), is_cut=False)


def cut_chunk(chunk: Chunk, job: Job) -> Iterator[Chunk]:
    """`job` is as the work's source sees it."""
    reader, number, inputs = reader_for(job.context), chunk.number, [piece.input for piece in chunk.ranges]
    if job.request.limit is not None:
        if ranges := list(reader.cut_sample(inputs)):
            yield replace(Chunk.of(number, chunk.source, ranges), left_out=reader.account.take())
        return
    held: list[Range] = []
    size = 0
    for piece in reader.cut_group(inputs):
        if held and size + piece.size > RANGE_BYTES:
            yield Chunk.of(number, chunk.source, held)
            held, number, size = [], number + PARTS_A_CHUNK, 0
        held.append(piece)
        size += piece.size
    if held:
        yield replace(Chunk.of(number, chunk.source, held), left_out=reader.account.take())
    if reader.has_images:
        require_unchanged(inputs)


def fingerprint_inputs(chunk: Chunk, job: Job) -> tuple[Chunk, list[InputFile]]:
    if job.request.limit is not None:  # a trial reads only the start of its inputs
        return chunk, []
    reader, ranges, files = reader_for(job.context), [], list[InputFile]()
    for piece in chunk.ranges:
        if own := reader.files_of(piece.input):
            revision = revision_of(piece.input)  # first, so that a write during the fingerprint is noticed
            files += (taken := list(map(_fingerprint, own)))
            fingerprint = " ".join(one.fingerprint for one in taken)
            piece = piece._replace(input=piece.input._replace(fingerprint=fingerprint, revision=revision))
        ranges.append(piece)
    return replace(chunk, ranges=Packed(ranges)), files


def newest_input(chunk: Chunk, job: Job) -> float:
    """When it was modified, if a gate needs to know."""
    paths = (file.path for piece in chunk.ranges for file in piece.input.files if job.settings.gates.max_input_age)
    return max((storage.revision(path)[1] for path in paths if storage.is_file(path)), default=0)


def fingerprint_own_files(job: Job) -> list[InputFile]:
    """Of the user's modules, the label map, and what `depends_on` names."""
    request, label_map = job.request, job.settings.label_map
    home = replace(request, base=here(request))
    paths = [*find_own_code(request).files, *([here(request, label_map)] if isinstance(label_map, str) else [])]
    files = [describe_file(home.base, path, home.base) for path in paths if storage.is_file(path)]
    for pattern in dict.fromkeys(pattern for source in job.settings.each_source for pattern in source.depends_on):
        files += find_files(home, here(request, pattern) if pattern.startswith(("/", "~")) else pattern, ("",))
    return list(map(_fingerprint, files)) if request.limit is None else []


def _fingerprint(file: Input) -> InputFile:
    return InputFile.at(file.path, file.name, file.size)


def _in_groups(inputs: list[Input]) -> Iterator[list[Input]]:
    held: list[Input] = []
    size = 0
    for file in inputs:
        if held and (size + file.size > RANGE_BYTES or len(held) == _FILES_A_GROUP):
            yield held
            held, size = [], 0
        held.append(file)
        size += file.size
    yield held


def _only_newest(inputs: list[Input], job: Job) -> list[Input]:
    """Where `last` names a field of the path, the older files are not opened at all."""
    for name, count in job.settings.source.last.items():
        values = [dict(file.fields).get(name) for file in inputs]
        kept = {None, *newest(filter(None, values), count)}
        inputs = [file for file, value in zip(inputs, values, strict=True) if (value and canonical(value)) in kept]
    return inputs
