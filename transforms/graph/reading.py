"""`ReadSource` and `EncodeExamples`, for a user's own pipeline."""

import atexit
import functools
import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from shardwright.builder.encode import without_faults
from shardwright.builder.read.in_memory import ElementBatcher
from shardwright.builder.rejects import describe_rejects
from shardwright.columns.batch import Batch
from shardwright.columns.conform import conform
from shardwright.columns.inference.features import settle_features
from shardwright.columns.inference.stats import SchemaStats
from shardwright.columns.plan import Plan
from shardwright.columns.selection import Selection
from shardwright.records import storage
from shardwright.records.encoding import wire
from shardwright.records.encoding.example import encode_examples
from shardwright.records.errors import ConfigError
from shardwright.records.temporary import folder_for, hold
from shardwright.settings.checking import check_config, check_in_memory
from shardwright.settings.request import Request, RunnerEnv
from shardwright.transforms.graph import build
from shardwright.transforms.graph.stages import METRICS, Gather, Spread, alone, each
from shardwright.transforms.phases import library
from shardwright.transforms.phases.library import Record, Reject
from shardwright.transforms.submit.prepare import prepare_for_pipeline, send_package
from shardwright.transforms.submit.target import Target

_FOR_WRITING = ("output", "name", "shuffle", "num_shards", "compression", "max_rejects", "shard_by", "gates")


class Sorted(NamedTuple):
    records: beam.PCollection
    rejects: beam.PCollection


class ReadSource(beam.PTransform):
    """Reads a config's `source`. Gives `records`, as dicts that fit the schema, and `rejects`, with a dict for each.

    It keeps passing files under the pipeline's `--temp_location`, which a local run can do without.

    Args:
        source, features: As in a config.
        split: Gives only this split's records.
        **settings: Other top-level keys of a config that bear on reading, such as `splits`, `where` or `max_side`.
    """

    def __init__(
        self, source: Any, features: Mapping[str, Any] | None = None, *, split: str | None = None, **settings: Any
    ) -> None:
        super().__init__()
        for key in (key for key in _FOR_WRITING if key in settings):
            raise ConfigError(f"ReadSource writes nothing and gives all its rejects, so it takes no `{key}`.")
        fields = {**settings, "source": source, "features": features, "output": "-"}
        self._request, self._split = Request(check_config(fields), os.getcwd()), split

    def expand(self, begin: Any) -> Any:
        target, env = Target.of(begin.pipeline.options, begin.pipeline.runner), RunnerEnv()
        if not (temporary := target.flags["temp_location"]) and target.workers != "LOOPBACK":
            raise ConfigError("On a cluster, ReadSource needs --temp_location: a folder that all workers share.")
        output = posixpath.join(temporary, f"shardwright-{env.token}") if temporary else hold(folder_for(env.token))
        if not temporary:
            atexit.register(storage.delete, output)  # in case the pipeline fails
        settings = self._request.settings.model_copy(update={"output": output})
        request = prepare_for_pipeline(replace(self._request, settings=settings, env=env), begin.pipeline)
        read = functools.partial(library.read_records, self._split)
        judge = functools.partial(library.judge_reading, self._split)
        flow = begin | build.PlanBuild(request)
        # In a pass of its own: the verdict needs every box, and must come before any record is passed on.
        if settings.task == "detection" and not settings.trust_boxes:
            flow = flow | "SpreadBoxes" >> Spread() | "Weigh" >> each(request.env, library.weigh_boxes)
            flow = flow | "GatherBoxes" >> Gather() | "JudgeBoxes" >> alone(request.env, library.judge_boxes)
        flow = flow | Spread() | "Read" >> each(request.env, read)
        outputs = flow | "Sort" >> beam.ParDo(_Sort()).with_outputs("rejects", "progress", main="records")
        _ = outputs.progress | Gather() | "Judge" >> alone(request.env, judge) | build.Conclude(request)
        return Sorted(outputs.records, outputs.rejects)


class EncodeExamples(beam.PTransform):
    """Encodes dicts, rows or Arrow batches. Gives `records`, as serialized Examples, and `rejects`.

    Args:
        features: As in a config, but with nothing left to infer. The outputs are in the global window.
    """

    def __init__(self, features: Mapping[str, Any]) -> None:
        super().__init__()
        settings = check_in_memory({"features": features, "output": "-"}, None)
        specs = settings.features or {}
        if not specs or any(not spec.is_declared or spec.file for spec in specs.values()):
            raise ConfigError(
                "EncodeExamples sees only some records at a time, so each feature needs its `dtype`, and can have "
                "neither `file` nor `classes: auto`. WriteDataset infers them."
            )
        self._selection = Selection.of(settings)
        self._plan = settle_features(settings, None, SchemaStats(), {})

    def expand(self, records: beam.PCollection) -> Any:
        send_package(records.pipeline, [])
        encode = beam.ParDo(_Encode(self._selection, self._plan)).with_outputs("rejects", main="records")
        outputs = records | beam.WindowInto(GlobalWindows()) | "Encode" >> encode
        return Sorted(outputs.records, outputs.rejects)


class _Sort(beam.DoFn):
    def process(self, element: Any) -> Any:
        if isinstance(element, Record):
            yield element.values
        elif isinstance(element, Reject):
            yield TaggedOutput("rejects", element.entry)
        elif element.failures:  # here and now, or what follows would take a part of the records for all of them
            raise element.failures[0].as_error()
        else:
            yield TaggedOutput("progress", element)


@dataclass
class _Encode(beam.DoFn):
    selection: Selection
    plan: Plan

    def start_bundle(self) -> None:
        self._batcher = ElementBatcher(self.selection)

    def process(self, element: Any) -> Any:
        yield from self._encode(self._batcher.add(element))

    def finish_bundle(self) -> Any:
        yield from self._encode(self._batcher.finish())

    def _encode(self, batches: Iterator[Batch]) -> Iterator[Any]:
        for batch in batches:
            conformed = conform(batch, self.plan)
            columns, kept = without_faults(conformed.columns, conformed.faults, len(batch))
            Metrics.counter(METRICS, "records_read").inc(len(batch))
            Metrics.counter(METRICS, "records_rejected").inc(len(batch) - len(kept))
            for _, entry in describe_rejects(batch, conformed.faults):
                yield TaggedOutput("rejects", GlobalWindows.windowed_value(entry))
            if len(kept):
                examples = wire.join(encode_examples(self.plan.schema, columns, len(kept)))
                yield from map(GlobalWindows.windowed_value, examples.to_pylist())
