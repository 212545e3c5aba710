"""What an input format has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import xxhash

from shardwright.transforms.columns.batch import Batch, Fault, combine_small
from shardwright.transforms.columns.conform import parse_lists
from shardwright.transforms.columns.selection import Selection
from shardwright.transforms.inference.features import needs_survey, settle_features
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Job
from shardwright.transforms.plan import Plan
from shardwright.transforms.settings import SourceSpec
from shardwright.transforms.sources.listing import Input, find_files

RANGE_BYTES = 32 << 20
RANGE_RECORDS = 1 << 17


@dataclass(frozen=True)
class Range:
    """A part of an input that can be read alone. It depends on the input, and never on the number of workers."""

    input: Input
    first_row: int
    rows: int | None  # None where only reading can tell
    size: int  # in bytes, roughly
    split: str | None
    detail: Any = None  # whatever else the format needs


@dataclass(frozen=True)
class Work:
    """What one worker reads at a time."""

    number: int  # ascends in input order
    ranges: list[Range]


class Reader(ABC):
    suffixes: ClassVar[tuple[str, ...]]  # of the files to take from a folder
    options: ClassVar[tuple[str, ...]] = ()  # the keys of `source` that apply, besides `format` and `path`
    has_images: ClassVar[bool] = False

    def __init__(self, job: Job) -> None:
        self.job = job
        self.source = job.settings.source
        self.selection = Selection.of(job.settings)
        self.record_limit = job.settings.limits.record_size

    @classmethod
    def check_source(cls, source: SourceSpec) -> None:
        """Raises ValueError if the config's `source` cannot work."""
        if source.path is None:
            raise ValueError("`path` is missing")

    def find_inputs(self) -> list[Input]:
        return [file for split, path in self.paths for file in find_files(self.job.request, path, self.suffixes, split)]

    @abstractmethod
    def cut(self, file: Input) -> Iterator[Range]:
        """Cuts an input into ranges, in bounded memory."""

    @abstractmethod
    def read(self, piece: Range) -> Iterator[Batch]:
        """A range's records. A bad one is a fault in its batch; a file that cannot be read at all is a DataError."""

    def files_of(self, file: Input) -> list[Input]:
        """The files to fingerprint before an input is read."""
        return file.files

    def cut_group(self, files: list[Input]) -> Iterator[Range]:
        return (piece for file in files for piece in self.cut(file))

    def read_work(self, work: Work, plan: Plan | None) -> Iterator[Batch]:
        return combine_small(batch for piece in work.ranges for batch in self.read(piece))

    def survey(self, work: Work) -> Survey:
        survey = Survey()
        if needs_survey(self.job.settings):
            self.observe(work, survey)
        return survey

    def observe(self, work: Work, survey: Survey) -> None:
        """By default from all the values. A format with headers can do with those."""
        for batch in self.read_work(work, None):
            survey.add_batch(work.number, self._with_lists_parsed(batch))

    def _with_lists_parsed(self, batch: Batch) -> Batch:
        for name, spec in (self.job.settings.features or {}).items():
            if spec.shape and (parts := batch.columns.get(spec.column or name)):
                batch.columns[spec.column or name] = [one for part in parts for one in parse_lists(name, part, [])]
        return batch

    def settle(self, survey: Survey) -> Plan:
        return settle_features(self.job, survey)

    @property
    def paths(self) -> list[tuple[str | None, str]]:
        path = self.source.path
        return list(path.items()) if isinstance(path, dict) else [(None, str(path))]

    def scratch_for(self, file: Input, suffix: str) -> str:
        """Where to keep a form of an input that can be read by ranges."""
        name = xxhash.xxh3_128_hexdigest(f"{file.split}/{file.path}".encode(errors="surrogatepass"))
        return self.job.scratch("inputs", f"{name}-{suffix}")

    def too_large(self, position: int, size: int) -> Fault:
        return too_large(position, size, self.record_limit)


def too_large(position: int, size: int, limit: int) -> Fault:
    message = f"has {size:,} bytes, and the limit is {limit:,}. Cut it up, or raise `limits.record_size` (up to 2GiB)."
    return Fault(position, None, "too large", message)
