"""A first look at the inputs, for what must be known before any record can be chosen or handed to the user's code."""

from dataclasses import dataclass, field, replace

from shardwright.records.errors import ConfigError
from shardwright.transforms.columns.batch import CELL
from shardwright.transforms.columns.texts import newest, texts_of
from shardwright.transforms.flow.stream import read_batches
from shardwright.transforms.inference.choose import choose_dtype
from shardwright.transforms.inference.observation import observe_column
from shardwright.transforms.inference.survey import ImageSurvey, Survey
from shardwright.transforms.job import Job, Scouting
from shardwright.transforms.settings import Settings, SplitByColumn
from shardwright.transforms.sources import reader_for
from shardwright.transforms.sources.reader import Work

_ALL_SOURCES = -1


@dataclass
class Sighting:
    images: ImageSurvey = field(default_factory=ImageSurvey)
    cells: Survey = field(default_factory=Survey)
    newest: dict[tuple[int, str, int], list[str]] = field(default_factory=dict)  # by source, column and count

    def note(self, key: tuple[int, str, int], texts: list[str]) -> None:
        self.newest[key] = newest([*self.newest.get(key, ()), *texts], key[2])

    def merge(self, other: "Sighting") -> "Sighting":
        self.images.merge(other.images)
        self.cells.merge(other.cells)
        for key, texts in other.newest.items():
            self.note(key, texts)
        return self


def needs_scouting(settings: Settings) -> bool:
    has_newest = isinstance(settings.splits, SplitByColumn) and bool(settings.splits.last)
    return has_newest or settings.has_images or any(one.last or one.preprocess for one in settings.each_source)


def scout_work(work: Work, job: Job) -> Sighting:
    job, sighting = job.for_source(work.source), Sighting()
    reader, source, rule = reader_for(job), job.settings.source, job.settings.splits
    wanted = [(work.source, name, count) for name, count in source.last.items()]
    if isinstance(rule, SplitByColumn) and rule.last:
        wanted.append((_ALL_SOURCES, job.settings.column_of(rule.column), sum(rule.last.values())))

    paths = reader.scout(work, sighting.images)
    for origin in paths:
        fields = dict(origin.fields)
        sighting.cells.add_fields(work.number, origin)
        for key in wanted:
            sighting.note(key, [fields[key[1]]] if key[1] in fields else [])
    unknown = [key for key in wanted if not all(key[1] in dict(origin.fields) for origin in paths)]
    if unknown and (reader.has_images or reader.runs_user_code):
        raise ConfigError(
            f"With format {source.format}, `last` needs a field of the path, and {unknown[0][1]} is none."
        )
    for batch in read_batches(work, job) if unknown or (source.preprocess and reader.has_cells) else ():
        for key in unknown:
            sighting.note(key, texts_of(batch, key[1]).distinct)
        for name, parts in batch.columns.items() if source.preprocess else ():
            for part in parts:
                if part.dtype == CELL and len(part.rows):
                    sighting.cells.add(work.number, {name: observe_column(part, batch)})
    return sighting


def settle_scouting(sighting: Sighting, job: Job) -> Job:
    held_out, rule = {}, job.settings.splits
    for (source, _, _), texts in sighting.newest.items():
        if source == _ALL_SOURCES and isinstance(rule, SplitByColumn):
            splits = [split for split, count in rule.last.items() for _ in range(count)]
            held_out = dict(zip(reversed(texts), reversed(splits), strict=False))
    as_text = {
        spec.source_column(name) for name, spec in (job.settings.features or {}).items() if spec.dtype == "string"
    }
    cell_dtypes = {
        name: "string" if name in as_text else choose_dtype(name, seen) for name, seen in sighting.cells.columns.items()
    }
    scouting = Scouting(
        plan=reader_for(job).settle_images(sighting.images, cell_dtypes),
        cell_dtypes=cell_dtypes,
        newest={(source, name): frozenset(texts) for (source, name, _), texts in sighting.newest.items()},
        held_out=held_out,
    )
    return replace(job, scouting=scouting)
