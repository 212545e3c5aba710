"""A first look at the inputs, for what must be known before any record can be chosen or handed to the user's code."""

from dataclasses import dataclass, field, replace

import numpy as np

from shardwright.builder.job import Job
from shardwright.builder.read.choosing import choose_records
from shardwright.builder.read.stream import read_batches
from shardwright.columns.batch import CELL
from shardwright.columns.inference.choose import choose_dtype, doubt_about
from shardwright.columns.inference.observation import observe_column
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.texts import canonical, newest, texts_of
from shardwright.records.errors import ConfigError, DataError
from shardwright.settings.dataset import TRAIN, Settings, SplitByColumn
from shardwright.sources import reader_for
from shardwright.sources.context import Prescan
from shardwright.sources.images.stats import ImageStats
from shardwright.sources.reader import Chunk

_ALL_SOURCES = -1
_FEW = 64


@dataclass
class PrescanStats:
    images: ImageStats = field(default_factory=ImageStats)
    cells: dict[int, SchemaStats] = field(default_factory=dict)  # by source
    newest: dict[tuple[int, str, int], list[str]] = field(default_factory=dict)  # by source, column and count
    values: dict[tuple[int, str], set[str] | None] = field(default_factory=dict)  # as in Scouting

    def note_values(self, key: tuple[int, str], texts: set[str] | None) -> None:
        known = self.values.get(key, set())
        self.values[key] = None if known is None or texts is None or len(known | texts) > _FEW else known | texts

    def note(self, key: tuple[int, str, int], texts: list[str]) -> None:
        self.newest[key] = newest([*self.newest.get(key, ()), *texts], key[2])

    def merge(self, other: "PrescanStats") -> "PrescanStats":
        self.images.merge(other.images)
        for source, cells in other.cells.items():
            self.cells.setdefault(source, SchemaStats()).merge(cells)
        for key, texts in other.newest.items():
            self.note(key, texts)
        for place, values in other.values.items():
            self.note_values(place, values)
        return self


def needs_prescan(settings: Settings) -> bool:
    has_newest = isinstance(settings.splits, SplitByColumn) and bool(settings.splits.last)
    return has_newest or settings.has_images or any(one.last or one.preprocess for one in settings.each_source)


def reads_chunk(chunk: Chunk, job: Job) -> bool:
    """Whether scouting needs more than the inputs' paths. `job` is as the work's source sees it."""
    reader, names = reader_for(job.context), {name for _, name, _ in _wanted(chunk, job)}
    has_fields = all(names <= dict(piece.input.fields).keys() for piece in chunk.ranges)
    return reader.has_images or not has_fields or bool(job.settings.source.preprocess and reader.has_cells)


def _wanted(chunk: Chunk, job: Job) -> list[tuple[int, str, int]]:
    """The columns whose newest values are needed: by source, name and count."""
    source, rule = job.settings.source, job.settings.splits
    wanted = [(chunk.source, name, count) for name, count in source.last.items()]
    is_divided = source.ignore_splits or any(piece.split in (None, TRAIN) for piece in chunk.ranges)
    if isinstance(rule, SplitByColumn) and rule.last and is_divided:
        wanted.append((_ALL_SOURCES, job.settings.column_of(rule.column), sum(rule.last.values())))
    return wanted


def prescan_chunk(chunk: Chunk, job: Job) -> tuple[Chunk, PrescanStats]:
    job, prescanned = job.for_source(chunk.source), PrescanStats()
    reader, source = reader_for(job.context), job.settings.source
    wanted = _wanted(chunk, job)
    chunk, paths = reader.prescan(chunk, prescanned.images)
    cells = prescanned.cells[_ALL_SOURCES if reader.has_images else chunk.source] = SchemaStats()
    for origin in paths:
        fields = dict(origin.fields)
        cells.add_fields(chunk.number, origin)
        for key in wanted:
            prescanned.note(key, [fields[key[1]]] if key[1] in fields else [])
    unknown = [key for key in wanted if not all(key[1] in dict(origin.fields) for origin in paths)]
    if unknown and (reader.has_images or source.reader):
        raise ConfigError(
            f"With format {source.format}, `last` needs a field of the path, and {unknown[0][1]} is none."
        )
    for batch in read_batches(chunk, job.context) if unknown or (source.preprocess and reader.has_cells) else ():
        for key in unknown:
            prescanned.note(key, (texts := texts_of(batch, key[1])).distinct)
            for at, origin in enumerate(batch.origins):
                codes = np.unique(texts.codes[(batch.origin_of == at) & (texts.codes >= 0)]).tolist()
                own = {canonical(texts.distinct[code]) for code in codes[: _FEW + 1]}
                prescanned.note_values((origin.number, key[1]), own if len(codes) <= _FEW else None)
        if not source.preprocess:
            continue
        chosen = choose_records(batch, job.context)
        for name, parts in chosen.columns.items():
            for part in parts:
                if part.dtype == CELL and len(part.rows):
                    cells.add(chunk.number, {name: observe_column(part, chosen)})
    return chunk, prescanned


def settle_prescan(prescanned: PrescanStats, job: Job) -> Job:
    held_out, rule = {}, job.settings.splits
    for (source, _, _), texts in prescanned.newest.items():
        if source == _ALL_SOURCES and isinstance(rule, SplitByColumn):
            splits = [split for split, count in rule.last.items() for _ in range(count)]
            held_out = dict(zip(reversed(texts), reversed(splits), strict=False))
    if isinstance(rule, SplitByColumn) and rule.last and not held_out:
        raise DataError(
            f"`splits.last` needs values of {rule.column} in the source itself, before `preprocess`, and it has none."
        )
    as_text = {
        spec.source_column(name)
        for name, spec in (job.settings.features or {}).items()
        if spec.dtype == "string" or spec.classes
    }
    cell_dtypes = {
        source: {
            name: "string" if name in as_text or doubt_about(name, seen) else choose_dtype(name, seen)
            for name, seen in cells.columns.items()
        }
        for source, cells in prescanned.cells.items()
    }
    shared = cell_dtypes.get(_ALL_SOURCES, {})
    prescan = Prescan(
        plan=reader_for(job.context).settle_images(prescanned.images, shared),
        cell_dtypes={source: cell_dtypes.get(source, shared) for source in range(len(job.settings.sources))},
        doubts={
            name: doubt
            for cells in prescanned.cells.values()
            for name, seen in cells.columns.items()
            if name not in as_text and (doubt := doubt_about(name, seen))
        },
        newest={(source, name): frozenset(texts) for (source, name, _), texts in prescanned.newest.items()},
        held_out=held_out,
        values=prescanned.values,
    )
    return replace(job, prescan=prescan)
