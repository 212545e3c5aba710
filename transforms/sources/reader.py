"""What an input format has to provide."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import xxhash

from shardwright.records import storage
from shardwright.records.manifest import InputFile
from shardwright.records.spacing import evenly_spaced
from shardwright.transforms.columns.batch import BATCH_BYTES, Batch, Fault, Origin, combine_small
from shardwright.transforms.columns.left_out import LeftOut
from shardwright.transforms.columns.selection import Selection
from shardwright.transforms.config.source_spec import SourceSpec
from shardwright.transforms.config.spellings import as_list
from shardwright.transforms.inference.survey import ImageSurvey, Survey
from shardwright.transforms.job import Job
from shardwright.transforms.packed import Packed
from shardwright.transforms.plan import Plan
from shardwright.transforms.sources.accounting import Account
from shardwright.transforms.sources.folders import Sorter
from shardwright.transforms.sources.listing import Input, Listing, find_files, read_twice
from shardwright.transforms.sources.named_splits import named_splits
from shardwright.transforms.sources.numbered import check_sets
from shardwright.transforms.sources.table_logs import live_files

RANGE_BYTES = 32 << 20
RANGE_RECORDS = 1 << 17
_LEAST_FILE_BYTES = 16 << 10  # opening a file is about as much work as reading this much of it
_SPARE_FOR_WHERE = 10


class Range(NamedTuple):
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
    source: int
    ranges: Sequence[Range]
    size: int  # in bytes, roughly
    is_divided: bool = False  # its ranges then are chunks of chosen records, in the staging folder
    spool: str | None = None  # where the survey has left its final batches
    is_cut: bool = True  # or else each range is a whole input
    skipped: frozenset[int] = frozenset()  # the positions of the images that are published already
    identity: int = 0  # of divided work: a hash of what is in it
    inputs: Sequence[Input] = ()  # of the last part of divided work: those that the whole was read from
    left_out: LeftOut = field(default_factory=LeftOut)  # while it was cut

    @staticmethod
    def of(number: int, source: int, ranges: list[Range]) -> "Work":
        return Work(number, source, Packed(ranges), size_of_work(piece.size for piece in ranges))


def size_of_work(sizes: Iterable[int]) -> int:
    return sum(max(size, _LEAST_FILE_BYTES) for size in sizes)


class Reader(ABC):
    suffixes: ClassVar[tuple[str, ...]]  # of the files to take from a folder
    options: ClassVar[tuple[str, ...]] = ("rename_classes", "ignore_splits")  # of `source`, where not all have them
    mark: ClassVar[bytes] = b""  # with which each file starts, and by which one with no extension is known
    is_table: ClassVar[bool] = False  # which Spark and its kind write in parts, perhaps with a log
    may_end_early: ClassVar[bool] = False  # the first files of a numbered set are taken as a sample of it
    has_images: ClassVar[bool] = False
    has_boxes: ClassVar[bool] = False
    has_headers: ClassVar[bool] = False  # from which `observe` can tell the schema
    has_cells: ClassVar[bool] = False  # text of no stated type

    def __init__(self, job: Job) -> None:
        self.job = job
        self.source = job.settings.source
        self.selection = Selection.at_source(job.settings)
        self.record_limit = job.settings.limits.record_size
        self.warnings: list[str] = []  # from `find_inputs`, about data that is right
        self.account = Account(self.source.ignore)  # taken after `find_inputs`, `cut` and `read`

    @classmethod
    def check_source(cls, source: SourceSpec) -> None:
        """Raises ValueError if the config's `source` cannot work."""
        if source.path is None:
            raise ValueError("`path` is missing")

    def find_inputs(self) -> list[Input]:
        found = (file for split, path in self.paths for file in self.find_files(path, split))
        files = list({(file.split, file.path): file for file in found}.values())  # two globs may match one file
        if self.has_images:  # whose repeats are found by content, and whose splits each layout gives in its own way
            return files
        return self._once_each(named_splits(files, self.job.settings, self.account))

    def find_files(self, pattern: str, split: str | None) -> list[Input]:
        """The inputs of one path, with all else that is there accounted for."""
        request = self.job.request
        files = find_files(request, pattern, self.suffixes, split, self.choose_files)
        files = live_files(request, files, self.account) if self.is_table else files
        if not self.has_images and files[0].path != storage.resolve(pattern, request.base):
            paths = [file.path for file in files]
            self.warnings += check_sets(request, paths, self.account, may_end_early=self.may_end_early)
        return files

    def choose_files(self, listing: Listing) -> set[str]:
        return Sorter(self.job.request, self.account, self.suffixes, self.mark, self.is_table).inputs_of(listing)

    def _once_each(self, files: list[Input]) -> list[Input]:
        repeats = set()
        for link, original in read_twice(files):
            differing = {name for name, _ in set(link.fields) ^ set(original.fields)}
            if differing & self.source.where.keys():
                continue  # the config chooses between them
            repeats.add((link.split, link.path))
            if differing or link.split != original.split:
                cause = f"it is {original.name} again, through a link, but in another split or with other fields."
                self.account.refuse(link.name, link.name, f"{cause} If both are meant, make it a copy.")
            else:
                self.account.leave_out("link to another input", link.name)
        return [file for file in files if (file.split, file.path) not in repeats]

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

    def sample_inputs(self, inputs: list[Input]) -> list[Input]:
        """For a trial run: a few from all over each split."""
        wanted = self.job.trial_share
        if self.is_read_in_ranges:
            typical = sum(min(file.size, BATCH_BYTES) for file in inputs) // len(inputs)
            wanted = min(wanted, 2 * RANGE_BYTES // max(1, typical))
        splits = dict.fromkeys(file.split for file in inputs)
        own = {split: [file for file in inputs if file.split == split] for split in splits}
        return [file for files in own.values() for file in evenly_spaced(files, max(1, wanted))]

    @property
    def is_read_in_ranges(self) -> bool:
        return self.source.records == "rows" and not (self.has_images or self.source.reader)

    def cut_sample(self, files: list[Input]) -> Iterator[Range]:
        """For a trial run: the first ranges of each input."""
        for file in files:
            rows: Counter[str | None] = Counter()
            for piece in self.cut(file):
                if rows[piece.split] < self.job.trial_share * (_SPARE_FOR_WHERE if self.source.where else 1):
                    yield piece
                elif piece.rows is None:
                    break  # cutting text means reading it
                rows[piece.split] += piece.rows or max(1, self.job.trial_share // 2)

    def fetch_ahead(self, work: Work) -> None:
        storage.fetch_ahead(file.path for piece in work.ranges for file in piece.input.files if file.is_small)

    def read_work(self, work: Work) -> Iterator[Batch]:
        self.fetch_ahead(work)
        return combine_small(batch for piece in work.ranges for batch in self.read(piece))

    def is_worth_keeping(self, work: Work) -> bool:
        """Whether the batches that the survey reads are cheaper to store for the encoder than to read again."""
        return False

    def observe(self, work: Work, survey: Survey) -> None:
        raise NotImplementedError("only a format with headers can do without the values")

    def scout(self, work: Work, seen: ImageSurvey) -> list[Origin]:
        """The inputs that a work's records come from. A format of images also notes their names and classes."""
        return [piece.input.origin("file") for piece in work.ranges]

    def stamp_images(self, work: Work) -> tuple[list[tuple[int, int, InputFile | None]], bool]:
        """For each: its stamp, its input's number and its file. And whether the work has anything besides them."""
        raise NotImplementedError("only a format of images has any")

    def identify(self, work: Work) -> Any:
        """Plain values that are the same in another build only if the work is, but for the files that it names."""
        return [
            (one.input.stamp, one.input.number, one.first_row, one.rows, one.size, one.split) for one in work.ranges
        ]

    def settle_images(self, seen: ImageSurvey, fields: dict[str, str]) -> Plan | None:
        return None

    @property
    def paths(self) -> list[tuple[str | None, str]]:
        path = self.source.path
        by_split = path if isinstance(path, dict) else {self.source.split: path}
        return [(split, one) for split, paths in by_split.items() for one in as_list(paths)]

    def scratch_for(self, file: Input, suffix: str) -> str:
        """Where to keep a form of an input that can be read by ranges."""
        name = xxhash.xxh3_128_hexdigest(
            f"{self.job.source_number}/{file.split}/{file.path}".encode(errors="surrogatepass")
        )
        return self.job.scratch("inputs", f"{name}-{suffix}")

    def too_large(self, position: int, size: int) -> Fault:
        return too_large(position, size, self.record_limit)


def too_large(position: int, size: int, limit: int) -> Fault:
    message = f"has {size:,} bytes, and the limit is {limit:,}. Cut it up, or raise `limits.record_size` (up to 2GiB)."
    return Fault(position, None, "too large", message)
