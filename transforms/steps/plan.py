"""Names the version, finds the inputs, cuts them into work, and settles the schema."""

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.manifest import MANIFEST, InputFile, NewerFormatError, read_manifest
from shardwright.records.versions import find_version, latest_version, new_version
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Job, Request
from shardwright.transforms.plan import Plan
from shardwright.transforms.sources import reader_class
from shardwright.transforms.sources.listing import Input
from shardwright.transforms.sources.reader import RANGE_BYTES, Range, Reader, Work

_FILES_A_GROUP = 500
_WORK_BITS = 20  # a work's number is its group's, then its own within the group


@dataclass(frozen=True)
class Group:
    """Inputs that one worker cuts: a large one, or many small ones."""

    number: int
    inputs: list[Input]


def reader_for(job: Job) -> Reader:
    return reader_class(job.settings.source.format)(job)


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
    held: list[Input] = []
    number = size = 0
    for file in reader_for(job).find_inputs():
        if held and (size + file.size > RANGE_BYTES or len(held) == _FILES_A_GROUP):
            yield Group(number, held)
            held, number, size = [], number + 1, 0
        held.append(file)
        size += file.size
    yield Group(number, held)


def cut_inputs(group: Group, job: Job) -> Iterator[Work]:
    held: list[Range] = []
    number, size = group.number << _WORK_BITS, 0
    for piece in reader_for(job).cut_group(group.inputs):
        if held and size + piece.size > RANGE_BYTES:
            yield Work(number, held)
            held, number, size = [], number + 1, 0
        held.append(piece)
        size += piece.size
    if held:
        yield Work(number, held)


def fingerprint_inputs(group: Group, job: Job) -> list[InputFile]:
    reader = reader_for(job)
    files = (file for one in group.inputs for file in reader.files_of(one))
    return [InputFile(path=file.name, bytes=file.size, fingerprint=storage.checksum(file.path)) for file in files]


def survey_work(work: Work, job: Job) -> Survey:
    return reader_for(job).survey(work)


def settle_plan(survey: Survey, job: Job) -> Plan:
    return reader_for(job).settle(survey)
