"""The build as a Beam graph. Every step is inside it, and what passes between stages is references to data."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput

from shardwright.records.errors import ShardwrightError
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.job import Request
from shardwright.transforms.steps import encode, plan, publish, scout, survey, write
from shardwright.transforms.steps.outcome import Failure
from shardwright.transforms.steps.tally import Tally
from shardwright.transforms.workers import call_in_worker, results_of


class Progress(NamedTuple):
    """The PCollections that later transforms draw on. Those of one element are empty once the build has failed."""

    request: beam.PCollection
    started: beam.PCollection
    job: beam.PCollection
    failures: tuple[beam.PCollection, ...]
    inputs: beam.PCollection = None
    work: beam.PCollection = None
    plan: beam.PCollection = None
    encoded: beam.PCollection = None
    shards: beam.PCollection = None


class BuildDataset(beam.PTransform):
    """Plans, encodes, writes, validates and publishes, and leaves the outcome in `request.outcome_path`."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request

    def expand(self, begin: Any) -> beam.PCollection:
        progress = begin | PlanBuild(self.request)
        for transform in (EncodeRecords, WriteShards, ValidateShards):
            progress = progress.job | transform(progress)
        return progress.job | PublishVersion(progress)


class PlanBuild(beam.PTransform):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request

    def expand(self, begin: Any) -> Any:
        request = begin | beam.Impulse() | "Request" >> beam.Map(lambda _, request: request, self.request)
        started, not_started = request | "Start" >> _Step(plan.start_job)
        # Behind a GroupByKey, so that a retry further on cannot name the version anew.
        job = started | "FixVersion" >> _Spread(lambda _: 0)
        groups, not_found = job | "FindInputs" >> _Step(plan.group_inputs)
        groups = groups | "SpreadInputs" >> _Spread()
        inputs, not_hashed = groups | "Fingerprint" >> _Step(plan.fingerprint_inputs, needs=[job], is_heavy=True)
        work, not_cut = groups | "Cut" >> _Step(plan.cut_inputs, needs=[job], is_heavy=True)
        work = work | "SpreadWork" >> _Spread()
        failures = [not_started, not_found, not_hashed, not_cut]
        started = job
        if scout.needs_scouting(self.request.settings):
            sightings, not_scouted = work | "Scout" >> _Step(scout.scout_work, needs=[job], is_heavy=True)
            sighting = (job, sightings) | "MergeSightings" >> _Total(scout.Sighting)
            failures.append(not_scouted)
            job, not_placed = sighting | "SettleScouting" >> _Step(scout.settle_scouting, needs=[job], unless=failures)
            failures.append(not_placed)
        if survey.needs_dividing(self.request.settings):
            work, not_divided = work | "Divide" >> _Step(survey.divide_work, needs=[job], is_heavy=True)
            work = work | "SpreadParts" >> _Spread()
            failures.append(not_divided)
        has_helpers = any(source.runs_user_code for source in self.request.settings.each_source)
        surveys, not_surveyed = work | "Survey" >> _Step(survey.survey_work, needs=[job], is_heavy=not has_helpers)
        failures.append(not_surveyed)
        merged = (job, surveys) | "MergeSurveys" >> _Total(Survey)
        settled, not_settled = merged | "Settle" >> _Step(survey.settle_plan, needs=[job], unless=failures)
        return Progress(request, started, job, (*failures, not_settled), inputs, work, settled)


class _Continuation(beam.PTransform):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress = progress


class EncodeRecords(_Continuation):
    def expand(self, job: beam.PCollection) -> Any:
        before = self.progress
        tallies, not_encoded = before.work | "Encode" >> _Step(
            encode.encode_work, needs=[job, before.plan], is_heavy=True
        )
        tally = (job, tallies) | "MergeTallies" >> _Total(Tally)
        encoded, refused = tally | "Accept" >> _Step(write.accept_tally, needs=[job, before.plan], unless=[not_encoded])
        return before._replace(encoded=encoded, failures=(*before.failures, not_encoded, refused))


class WriteShards(_Continuation):
    def expand(self, job: beam.PCollection) -> Any:
        before = self.progress
        planned, not_planned = before.encoded | "LayOut" >> _Step(write.plan_shards, needs=[job])
        planned = planned | "SpreadShards" >> _Spread()
        shards, not_written = planned | "Write" >> _Step(
            write.write_planned_shard, needs=[job, before.plan, before.encoded], is_heavy=True
        )
        return before._replace(shards=shards, failures=(*before.failures, not_planned, not_written))


class ValidateShards(_Continuation):
    def expand(self, job: beam.PCollection) -> Any:
        before = self.progress
        # Spread anew, so that what is checked is what stayed in storage after every attempt to write it.
        written = before.shards | "SpreadChecks" >> _Spread(lambda written: written.shard.file)
        scans, not_scanned = written | "Scan" >> _Step(
            write.scan_written_shard, needs=[job, before.plan, before.encoded], is_heavy=True
        )
        checked, not_checked = scans | "Sample" >> _Step(write.check_scanned_shard)
        return before._replace(shards=checked, failures=(*before.failures, not_scanned, not_checked))


class PublishVersion(_Continuation):
    def expand(self, job: beam.PCollection) -> beam.PCollection:
        before = self.progress
        step = _Step(publish.publish_version, [job, before.plan], [before.shards, before.inputs], before.failures)
        results, not_published = before.encoded | "Publish" >> step
        failures = (*before.failures, not_published) | "AllFailures" >> beam.Flatten()
        return before.request | "Conclude" >> beam.Map(
            publish.conclude, AsList(before.started), AsList(results), AsList(failures)
        )


class _Step(beam.PTransform):
    """Applies a plain function, and returns its results and its failures.

    The function also gets the one element of each of `needs`, and a list of each of `gathers`. It is not run if one of
    `needs` is empty, or if there is a failure in `unless`. A fault of the data is a result, not an exception, since a
    runner would retry an exception and then end the job before the outcome is written. A heavy step, whose first
    need is the job, may run in a worker process.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        needs: Iterable[beam.PCollection] = (),
        gathers: Iterable[beam.PCollection] = (),
        unless: Iterable[beam.PCollection] = (),
        is_heavy: bool = False,
    ) -> None:
        super().__init__()
        self.is_heavy = is_heavy
        self.function, self.needs, self.gathers, self.unless = function, list(needs), list(gathers), list(unless)

    def expand(self, elements: beam.PCollection) -> Any:
        attempt = _Attempt(self.function, len(self.needs), len(self.gathers), self.is_heavy)
        sides = map(AsList, [*self.needs, *self.gathers, *self.unless])
        outputs = elements | beam.ParDo(attempt, *sides).with_outputs("failures", main="results")
        return outputs.results, outputs.failures


@dataclass
class _Attempt(beam.DoFn):
    function: Callable[..., Any]
    needs: int
    gathers: int
    is_heavy: bool

    def process(self, element: Any, *sides: Any) -> Any:
        needs, rest = sides[: self.needs], sides[self.needs :]
        if not all(needs) or any(rest[self.gathers :]):
            return
        context = [*(side[0] for side in needs), *rest[: self.gathers]]
        run = functools.partial(call_in_worker, context[0].request.token) if self.is_heavy else results_of
        try:
            results = run(self.function, element, context)
        except (ShardwrightError, OSError) as error:
            yield TaggedOutput("failures", Failure(message=str(error), exit_status=getattr(error, "exit_status", 1)))
        else:
            yield from results


class _Spread(beam.PTransform):
    """Hands elements to all workers. An explicit GroupByKey, since a runner may optimise a Reshuffle away."""

    def __init__(self, key: Callable[[Any], int | str] = operator.attrgetter("number")) -> None:
        super().__init__()
        self.key = key

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        key = self.key
        keyed = elements | "Key" >> beam.Map(lambda one: (str(key(one)), one)).with_output_types(tuple[str, Any])
        return keyed | beam.GroupByKey() | "One" >> beam.MapTuple(lambda _, same: next(iter(same)))


class _Total(beam.PTransform):
    """Of the job and some parts: the parts merged, or `empty()`. In two stages, where CombineGlobally takes four."""

    def __init__(self, empty: Callable[[], Any]) -> None:
        super().__init__()
        self.empty = empty

    def expand(self, inputs: Any) -> beam.PCollection:
        (job, parts), empty = inputs, self.empty
        keyed = parts | "Key" >> beam.Map(lambda part: (0, part)).with_output_types(tuple[int, Any])
        merged = keyed | beam.CombinePerKey(_Merge(empty))
        return job | "Total" >> beam.Map(lambda _, totals: totals[0][1] if totals else empty(), AsList(merged))


@dataclass
class _Merge(beam.CombineFn):
    empty: Callable[[], Any]

    def create_accumulator(self) -> Any:
        return self.empty()

    def add_input(self, total: Any, one: Any) -> Any:
        return total.merge(one)

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return functools.reduce(self.add_input, totals, self.empty())

    def extract_output(self, total: Any) -> Any:
        return total
