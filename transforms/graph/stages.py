"""The kinds of stage that the graphs are made of. Each takes and gives a PCollection of Tasks and Progress."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from shardwright.records.errors import ShardwrightError
from shardwright.transforms.job import Site
from shardwright.transforms.phases import running
from shardwright.transforms.progress import Count, Progress, Task
from shardwright.transforms.steps.outcome import Failure

METRICS = "shardwright"
_PROGRESS_KEY = ""


class Spread(beam.PTransform):
    """Hands tasks to all workers. An explicit GroupByKey, since a runner may optimise a Reshuffle away."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | GroupTasks() | "Each" >> beam.ParDo(_Values())


class Gather(beam.PTransform):
    """Merges all parts of the Progress into one. There is always a part, so CombineGlobally's default is not needed."""

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        return _keyed(parts) | beam.CombinePerKey(_Merge()) | "Whole" >> beam.ParDo(_Values(is_one=True))


class GroupTasks(beam.PTransform):
    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return _keyed(elements) | beam.GroupByKey()


def _keyed(elements: beam.PCollection) -> beam.PCollection:
    return elements | "Key" >> beam.ParDo(_Keyed()).with_output_types(tuple[str, Any])


def alone(site: Site, *steps: Callable[[Progress], list[Task]]) -> beam.ParDo:
    """Steps for one worker, on the whole Progress. None runs after a failure."""
    return beam.ParDo(_Alone(site, steps))


def each(site: Site, step: running.Step, *, is_heavy: bool = False) -> beam.ParDo:
    """A step for each task. A heavy one may run in a helper process."""
    return beam.ParDo(_Each(site, step, is_heavy))


def together(site: Site, receive: Callable[..., Any], step: running.Step, *, is_heavy: bool = False) -> beam.ParDo:
    """After GroupTasks: `receive` makes one item of each key's, and runs the step on it."""
    return beam.ParDo(_Together(site, step, is_heavy, receive))


@dataclass
class Attempt(beam.DoFn):
    site: Site

    def setup(self) -> None:
        os.environ.update(self.site.environment)

    def attempt(self, action: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        """A fault of the data is a result, since a runner would retry an exception and then end the job unexplained.

        What another attempt may get past is raised, where there is a runner that retries.
        """
        try:
            outputs = action()
        except (ShardwrightError, OSError) as error:
            if (failure := Failure.of(error)).may_pass and not self.site.is_local:
                raise
            outputs = [Progress(failures=[failure])]
        for output in outputs:
            if isinstance(output, Count):
                Metrics.counter(METRICS, output.name).inc(output.number)
            else:
                yield output


@dataclass
class _Alone(Attempt):
    steps: tuple[Callable[[Progress], list[Task]], ...]

    def process(self, given: Any) -> Any:
        progress = Progress().merge(given)  # a DoFn must not change its input
        for step in self.steps:
            if progress.failures or progress.result:
                break
            for output in self.attempt(functools.partial(step, progress)):
                if isinstance(output, Progress):
                    progress.merge(output)
                else:
                    yield output
        yield progress


@dataclass
class _Each(Attempt):
    step: running.Step
    is_heavy: bool

    def process(self, element: Any) -> Any:
        if isinstance(element, Task):
            yield from self.attempt(lambda: self.perform(element.item, element.context))
        else:
            yield element

    def perform(self, item: Any, context: str) -> list[Any]:
        return (running.perform_anywhere if self.is_heavy else running.perform)(self.site, self.step, item, context)


@dataclass
class _Together(_Each):
    receive: Callable[..., Any]

    def process(self, group: Any) -> Any:
        key, elements = group[0], iter(group[1])
        if key == _PROGRESS_KEY:
            yield from elements
            return
        first = next(elements)
        items = (task.item for task in itertools.chain([first], elements))
        yield from self.attempt(lambda: self.receive(items, lambda item: self.perform(item, first.context)))


class _Keyed(beam.DoFn):
    def process(self, element: Any) -> Any:
        yield element.key if isinstance(element, Task) else _PROGRESS_KEY, element


@dataclass
class _Values(beam.DoFn):
    is_one: bool = False

    def process(self, group: Any) -> Any:
        yield from [group[1]] if self.is_one else group[1]


class _Merge(beam.CombineFn):
    def create_accumulator(self) -> Progress:
        return Progress()

    def add_input(self, total: Progress, part: Progress) -> Progress:
        return total.merge(part)

    def merge_accumulators(self, totals: Iterable[Progress]) -> Progress:
        return functools.reduce(Progress.merge, totals)

    def extract_output(self, total: Progress) -> Progress:
        return total
