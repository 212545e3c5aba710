"""The start of a build whose records are a PCollection's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.builder.read.in_memory import ElementBatcher, Key
from shardwright.columns.batch import Batch
from shardwright.columns.selection import Selection
from shardwright.records.errors import ConfigError
from shardwright.settings.request import Request
from shardwright.sources import reader
from shardwright.transforms.graph.build import begin_progress
from shardwright.transforms.graph.stages import Attempt, Gather, GroupTasks, Spread, alone, together
from shardwright.transforms.phases import library, planning
from shardwright.transforms.progress import Progress, Task

BySplit = dict[str | None, beam.PCollection]


def by_split(given: Any, name: str) -> BySplit:
    parts: BySplit = dict(given) if isinstance(given, Mapping) else {None: given}
    if not parts or not all(isinstance(part, beam.PCollection) for part in parts.values()):
        raise ConfigError(f"{name} takes a PCollection, or {{split: PCollection}}, not {given!r}.")
    if not all(part.is_bounded for part in parts.values()):
        raise ConfigError(f"{name} needs a bounded PCollection: shards are laid out once every record is there.")
    return parts


def plan_given(
    parts: BySplit, request: Request, key: Key, settle: Callable[[Progress], list[Task]]
) -> beam.PCollection:
    """As PlanBuild: a task for each piece of work."""
    env, selection = request.env, Selection.at_source(request.settings)
    begun = begin_progress(next(iter(parts.values())).pipeline, request)
    started = begun | "Start" >> alone(env, planning.start, library.await_records)
    # Behind a GroupByKey, so that a retry further on cannot name the version anew.
    started = started | "FixVersion" >> Spread()
    context = beam.pvalue.AsList(started | "Context" >> beam.FlatMap(_context_of))
    staged = [started | "Progress" >> beam.Filter(_is_progress)]
    for split, records in parts.items():
        label = f"Stage {split}" if split else "Stage"
        unwindowed = records | f"{label} window" >> beam.WindowInto(GlobalWindows())
        staged.append(unwindowed | label >> beam.ParDo(_Stage(env, selection, split, key), context))
    flow = (
        staged | beam.Flatten() | "ByHash" >> GroupTasks() | "Repeats" >> together(env, _listed, library.find_repeats)
    )
    flow = flow | "ByWork" >> GroupTasks() | "Survey" >> together(env, _listed, library.survey_given)
    return flow | Gather() | "Settle" >> alone(env, library.order_by_name, settle)


def _context_of(element: Any) -> Any:
    return [element.context] if isinstance(element, Task) else []


def _is_progress(element: Any) -> bool:
    return isinstance(element, Progress)


def _listed(items: Any, run_step: Callable[[Any], Any]) -> Any:
    return run_step(list(items))


@dataclass
class _Stage(Attempt):
    selection: Selection
    split: str | None
    key: Key

    def start_bundle(self) -> None:
        self._batcher, self._context = ElementBatcher(self.selection, self.split, self.key), ""
        self._held: list[Batch] = []
        self._size = self._records = 0

    def process(self, element: Any, contexts: Any) -> Any:
        if contexts:  # or else the build has failed already
            self._context = contexts[0]
            yield from self.attempt(lambda: self._hold(self._batcher.add(element)))

    def finish_bundle(self) -> Any:
        outputs = self.attempt(lambda: self._hold(self._batcher.finish()) + self._stage())
        yield from map(GlobalWindows.windowed_value, outputs)

    def _hold(self, batches: Iterator[Batch]) -> list[Task]:
        tasks = []
        for batch in batches:
            self._held.append(batch)
            self._size, self._records = self._size + batch.bytes, self._records + len(batch)
            if self._size >= reader.RANGE_BYTES or self._records >= reader.RANGE_RECORDS:
                tasks += self._stage()
        return tasks

    def _stage(self) -> list[Task]:
        held, self._held, self._size, self._records = self._held, [], 0, 0
        return library.stage_batches(held, self._context) if held else []
