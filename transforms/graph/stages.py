"""The kinds of stage that the graphs are made of. Each takes and gives a PCollection of Tasks and Progress."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from shardwright.builder.outcome import Failure
from shardwright.inspection import meter
from shardwright.records.errors import ShardwrightError
from shardwright.settings.request import RunnerEnv
from shardwright.transforms.phases import running
from shardwright.transforms.progress import Count, Progress, Task

METRICS = "shardwright"
_PROGRESS_KEY = ""
_RECORD_COUNTS = ("records_read", "records_written", "records_validated")


class Spread(beam.PTransform):
    """Hands tasks to all workers. An explicit GroupByKey, since a runner may optimise a Reshuffle away."""

    def __init__(self, stage: str = "") -> None:
        """`stage` names, for the meter, the step that does the tasks."""
        super().__init__()
        self._stage = stage

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements | GroupTasks(self._stage) | "Each" >> beam.ParDo(_Values())


class Gather(beam.PTransform):
    """Merges all parts of the Progress into one. There is always a part, so CombineGlobally's default is not needed."""

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        return _keyed(parts) | beam.CombinePerKey(_Merge()) | "Whole" >> beam.ParDo(_Values(is_one=True))


class GroupTasks(Spread):
    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return _keyed(elements, self._stage) | beam.GroupByKey()


def _keyed(elements: beam.PCollection, stage: str = "") -> beam.PCollection:
    return elements | "Key" >> beam.ParDo(_Keyed(stage)).with_output_types(tuple[str, Any])


def alone(env: RunnerEnv, *steps: Callable[[Progress], list[Task]], stage: str = "") -> beam.ParDo:
    """Steps for one worker, on the whole Progress. None runs after a failure."""
    return beam.ParDo(_Alone(env, steps, stage))


def each(env: RunnerEnv, step: running.Step, *, is_heavy: bool = False, stage: str = "") -> beam.ParDo:
    """A step for each task. A heavy one may run in a helper process."""
    return beam.ParDo(_Each(env, step, is_heavy, stage))


def together(
    env: RunnerEnv, receive: Callable[..., Any], step: running.Step, *, is_heavy: bool = False, stage: str = ""
) -> beam.ParDo:
    """After GroupTasks: `receive` makes one item of each key's, and runs the step on it."""
    return beam.ParDo(_Together(env, step, is_heavy, stage, receive))


@dataclass
class Attempt(beam.DoFn):
    env: RunnerEnv

    def setup(self) -> None:
        os.environ.update(self.env.environment)

    def attempt(self, action: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        """A fault of the data is a result, since a runner would retry an exception and then end the job unexplained.

        What another attempt may get past is raised, where there is a runner that retries.
        """
        try:
            outputs = action()
        except (ShardwrightError, OSError) as error:
            if (failure := Failure.of(error)).is_transient and not self.env.is_local:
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
    stage: str

    def process(self, given: Any) -> Any:
        if self.stage:
            meter.advance(self.stage)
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
    stage: str

    def process(self, element: Any) -> Any:
        if isinstance(element, Task):
            yield from self.attempt(lambda: self.perform(element.item, element.context))
        else:
            yield element

    def perform(self, item: Any, context: str) -> list[Any]:
        if self.stage:
            meter.advance(self.stage)
        outputs = (running.perform_anywhere if self.is_heavy else running.perform)(self.env, self.step, item, context)
        if self.stage:
            counts = (one.number for one in outputs if isinstance(one, Count) and one.name in _RECORD_COUNTS)
            meter.advance(self.stage, item.size, sum(counts))
        return outputs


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


@dataclass
class _Keyed(beam.DoFn):
    stage: str

    def process(self, element: Any) -> Any:
        if self.stage and isinstance(element, Task):
            meter.expect(self.stage, getattr(element.item, "size", 0))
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
