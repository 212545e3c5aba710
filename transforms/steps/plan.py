"""Names the version, finds the inputs and cuts them into work."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.manifest import MANIFEST, InputFile, NewerFormatError, read_manifest
from shardwright.records.versions import find_version, latest_version, new_version
from shardwright.transforms.columns.texts import canonical, newest
from shardwright.transforms.flow.choosing import may_be_chosen
from shardwright.transforms.flow.user_code import module_file
from shardwright.transforms.job import Job, Request
from shardwright.transforms.packed import Packed
from shardwright.transforms.sources import reader_for
from shardwright.transforms.sources.listing import Input, describe_file, find_files
from shardwright.transforms.sources.reader import RANGE_BYTES, Range, Work, size_of_work

_FILES_A_GROUP = 1000
# A work's number is its group's, then its own within the group, then its part's if it is divided.
PARTS_A_WORK = 1 << 14
_NUMBERS_A_GROUP = PARTS_A_WORK << 16


@dataclass(frozen=True)
class Group:
    """Inputs of one source that one worker cuts: a large one, or many small ones."""

    number: int
    source: int
    inputs: Packed[Input]
    size: int  # in bytes, roughly
    side_files: tuple[Input, ...] = ()  # fingerprinted, but not read


def start_job(request: Request) -> Job:
    output = request.output
    if storage.is_file(f"{output}/{MANIFEST}"):
        raise ConfigError(f"`output` is {output}, which is a version of a dataset. Give the folder above it.")
    published = latest_version(output)
    version = new_version(after=published)
    if published is None:
        return Job(request, version, None, None)
    try:
        folder = find_version(output)
        manifest = read_manifest(folder)
    except NewerFormatError:
        raise
    except DataError as error:
        return Job(request, version, None, None, (f"Nothing is carried over from the published version: {error}",))
    return Job(request, version, manifest.model_copy(update={"splits": {}, "inputs": []}), folder)


def group_inputs(job: Job) -> Iterator[Group]:
    number = 0
    for source in range(len(job.settings.sources)):
        own = job.for_source(source)
        reader, side_files = reader_for(own), _side_files(own)
        inputs = _only_newest(reader.find_inputs(), own)
        if job.request.limit is None:
            groups: Iterable[list[Input]] = _in_groups(inputs)
        else:
            groups = [reader.sample_inputs([file for file in inputs if may_be_chosen(file.fields, own)] or inputs)]
        for position, group in enumerate(groups):
            size = size_of_work(file.size for file in group)
            yield Group(number, source, Packed(group), size, () if position else side_files)
            number += 1


def cut_inputs(group: Group, job: Job) -> Iterator[Work]:
    reader, number = reader_for(job.for_source(group.source)), group.number * _NUMBERS_A_GROUP
    if job.request.limit is not None:
        if ranges := list(reader.cut_sample(list(group.inputs))):
            yield Work.of(number, group.source, ranges)
        return
    held: list[Range] = []
    size = 0
    for piece in reader.cut_group(list(group.inputs)):
        if held and size + piece.size > RANGE_BYTES:
            yield Work.of(number, group.source, held)
            held, number, size = [], number + PARTS_A_WORK, 0
        held.append(piece)
        size += piece.size
    if held:
        yield Work.of(number, group.source, held)


def fingerprint_inputs(group: Group, job: Job) -> Packed[InputFile]:
    if job.request.limit is not None:  # a trial reads only the start of its inputs
        return Packed()
    reader = reader_for(job.for_source(group.source))
    files = [*group.side_files, *(file for one in group.inputs for file in reader.files_of(one))]
    return Packed(
        InputFile(path=file.name, bytes=file.size, fingerprint=storage.fingerprint(file.path, file.size))
        for file in files
    )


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


def _side_files(job: Job) -> tuple[Input, ...]:
    """The user's modules, the label map, and what `depends_on` names."""
    request, source = job.request, job.settings.source
    paths = [module_file(code, request.base) for code in (source.reader, source.preprocess) if code]
    if isinstance(job.settings.label_map, str):
        paths.append(storage.resolve(job.settings.label_map, request.base))
    own = [describe_file(request, path, request.base) for path in paths if path and storage.is_file(path)]
    return *own, *(file for pattern in source.depends_on for file in find_files(request, pattern, ("",)))
