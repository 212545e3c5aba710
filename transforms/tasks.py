"""Calls a plain function of `builder/` on a PCollection.

The function's annotations are the step's type hints. Its first parameter is the input, and each further one a singleton
side input, which is None if its PCollection is empty. Each type that it yields is an output of its own.
"""

import dataclasses
import functools
import operator
import typing
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any, Protocol, Self

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsSingleton, PCollection, TaggedOutput
from apache_beam.typehints.decorators import IOTypeHints
from apache_beam.typehints.typehints import normalize

from shardwright.builder.attempts import Count, failing_together, perform, perform_heavy
from shardwright.builder.run import Run
from shardwright.inspection import meter

METRICS = "shardwright"
_METERED = ("records_read", "records_validated")
Function = Callable[..., Iterable[Any]]


class QuickDoFn(beam.DoFn):
    """Beam searches every method of a DoFn for state, timers and types, again and again: most of a small build."""

    def __dir__(self) -> list[str]:
        return []

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()


class Stage(beam.PTransform):
    """A composite whose steps have the type hints. Beam cannot read those of one with several inputs or outputs."""

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()


class Apply(Stage):
    """Calls the function on each element, where that element is."""

    def __init__(self, function: Function, *sides: PCollection, is_heavy: bool = False, stage: str = "") -> None:
        """A heavy function may run in a process of its own. `stage` names it in the command's line of progress."""
        super().__init__(function.__name__.title().replace("_", ""))
        self._function, self._sides, self._is_heavy, self._stage = function, sides, is_heavy, stage
        *self._takes, gives = typing.get_type_hints(function).values()
        self._gives = [kind for kind in _members(typing.get_args(gives)[0]) if kind is not Count]
        for kind in filter(dataclasses.is_dataclass, self._gives):  # Beam would try to make rows of mutable ones
            beam.coders.registry.register_coder(kind, beam.coders.FastPrimitivesCoder)

    def expand(self, elements: PCollection) -> Any:
        return self._call(elements, self._takes[0], _itself)

    def _call(self, elements: PCollection, kind: Any, unpack: Callable[[Any], Iterable[Any]]) -> Any:
        main, *others = self._gives
        tags = {other.__name__: other for other in others}
        views = (AsSingleton(side, default_value=None) for side in self._sides)
        step = beam.ParDo(_Call(self._function, unpack, tags, self._is_heavy, self._stage), *views)
        step = step.with_input_types(kind, *self._takes[1 : 1 + len(self._sides)])
        if not tags:
            return elements | "Call" >> step.with_output_types(main)
        # At run time, Beam holds every output to the main type.
        step = step.with_output_types(functools.reduce(operator.or_, self._gives), **tags)
        outputs = elements | "Call" >> step.with_outputs(*tags, main=main.__name__)
        outputs[main.__name__].element_type = normalize(main)
        return tuple(outputs[kind.__name__] for kind in self._gives)


class Spread(Apply):
    """Deals the elements to all workers first. By a GroupByKey, since a runner may optimise a Reshuffle away."""

    def expand(self, elements: PCollection) -> Any:
        kind = self._takes[0]
        keyed = _keyed(elements, kind, _Key("number", self._stage))
        return self._call(keyed | beam.GroupByKey(), tuple[int, Iterable[kind]], _each_value)  # type: ignore[valid-type]


class GatherPairs(Apply):
    """Calls the function once a key, with an iterable of its values."""

    def expand(self, pairs: PCollection) -> Any:
        return self._call(pairs | beam.GroupByKey(), tuple[int, self._takes[0]], _all_values)  # type: ignore[name-defined]


class Gather(GatherPairs):
    """Calls the function once for each value of the attribute `by`, or else once for all elements, if there are any."""

    def __init__(self, function: Function, *sides: PCollection, by: str = "", stage: str = "") -> None:
        super().__init__(function, *sides, stage=stage)
        self._by = by

    def expand(self, given: PCollection | tuple[PCollection, ...]) -> Any:
        (kind,) = typing.get_args(self._takes[0])
        return super().expand(_keyed(given, kind, _Key(self._by)))


class Mergeable(Protocol):
    def merge(self, other: Self) -> object:
        """In place."""


def total(kind: type[Mergeable]) -> beam.PTransform:
    """Merges all elements into one, or none into none."""
    return f"Total{kind.__name__}" >> _Total(kind)


@dataclasses.dataclass(eq=False)
class _Total(Stage):
    """As CombineGlobally, whose own DoFns take a tenth of a small build."""

    kind: Any

    def expand(self, parts: PCollection | tuple[PCollection, ...]) -> PCollection:
        merge = _Merge(self.kind).with_input_types(self.kind).with_output_types(self.kind)
        merged = _keyed(parts, self.kind, _Key("")) | beam.CombinePerKey(merge)
        return merged | "Value" >> beam.ParDo(_Value()).with_output_types(self.kind)


class _Value(QuickDoFn):
    def process(self, pair: tuple[int, Any]) -> Iterator[Any]:
        yield pair[1]


class _Merge(beam.CombineFn):
    def __init__(self, kind: type[Mergeable]) -> None:
        super().__init__()
        self._kind = kind

    def create_accumulator(self) -> Any:
        return self._kind()

    def add_input(self, accumulator: Any, part: Any) -> Any:
        accumulator.merge(part)
        return accumulator

    def merge_accumulators(self, accumulators: Any) -> Any:
        return functools.reduce(self.add_input, accumulators)

    def extract_output(self, accumulator: Any) -> Any:
        return accumulator


class _Call(QuickDoFn):
    def __init__(
        self,
        function: Function,
        unpack: Callable[[Any], Iterable[Any]],
        tags: dict[str, type],
        is_heavy: bool,
        stage: str,
    ) -> None:
        self._function, self._unpack, self._tags, self._is_heavy, self._stage = function, unpack, tags, is_heavy, stage

    def process(self, element: Any, *sides: Any) -> Any:
        for item in self._unpack(element):
            for output in self._perform(item, sides):
                if isinstance(output, Count):
                    Metrics.counter(METRICS, output.name).inc(output.number)
                else:
                    tag = next((tag for tag, kind in self._tags.items() if isinstance(output, kind)), None)
                    yield TaggedOutput(tag, output) if tag else output

    def _perform(self, item: Any, sides: tuple[Any, ...]) -> list[Any]:
        run, size = next(one for one in (item, *sides) if isinstance(one, Run)), getattr(item, "size", 0)
        if self._stage:
            meter.advance(self._stage)
        with failing_together(run.request, run.version):
            call = self._function, item, *sides
            outputs = perform_heavy(run, size, *call) if self._is_heavy else perform(run, *call)
        if self._stage:
            counts = (one.number for one in outputs if isinstance(one, Count) and one.name in _METERED)
            meter.advance(self._stage, size, sum(counts))
        return outputs


class _Key(QuickDoFn):
    def __init__(self, attribute: str, stage: str = "") -> None:
        self._attribute, self._stage = attribute, stage

    def process(self, element: Any) -> Iterator[Any]:
        if self._stage:
            meter.expect(self._stage, element.size)
        yield getattr(element, self._attribute) if self._attribute else 0, element


def _keyed(given: PCollection | tuple[PCollection, ...], kind: Any, key: _Key) -> PCollection:
    """Each by itself: Flink cannot flatten a PCollection that is also a side input, or goes to a step that has one."""
    first, *others = keyed = tuple(
        part | f"Key{number or ''}" >> beam.ParDo(key).with_input_types(kind).with_output_types(tuple[int, kind])
        for number, part in enumerate(given if isinstance(given, tuple) else [given])
    )
    return keyed | beam.Flatten() if others else first


def _members(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (UnionType, typing.Union) else (hint,)


def _itself(element: Any) -> list[Any]:
    return [element]


def _each_value(group: tuple[int, Iterable[Any]]) -> Iterable[Any]:
    return group[1]


def _all_values(group: tuple[int, Iterable[Any]]) -> list[Any]:
    return [group[1]]
