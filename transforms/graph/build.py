"""The build as a Beam graph. Every step is inside it, since under a template nothing runs after `pipeline.run()`."""

from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from shardwright.builder import infer as survey
from shardwright.builder import outcome, prescan
from shardwright.settings.formats import IN_MEMORY
from shardwright.settings.request import Request, RunnerEnv
from shardwright.transforms.graph.stages import Attempt, Gather, GroupTasks, Spread, alone, each, together
from shardwright.transforms.phases import encoding, planning, reusing, running, sharding
from shardwright.transforms.progress import Progress

_READING, _SCOUTING, _SURVEYING, _ENCODING = "Reading inputs", "Looking ahead", "Finding the schema", "Encoding"
_CARRYING, _WRITING, _VALIDATING = "Carrying records over", "Writing shards", "Validating"


class _Part(beam.PTransform):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request

    @property
    def env(self) -> RunnerEnv:
        return self._request.env


class BuildDataset(_Part):
    """Plans, encodes, writes, validates and publishes. Gives the result, if there is one."""

    def expand(self, begin: Any) -> beam.PCollection:
        return finish_build(begin | PlanBuild(self._request), self._request)


def finish_build(chunks: beam.PCollection, request: Request) -> beam.PCollection:
    for part in (EncodeRecords, ShuffleIntoShards, ValidateShards, PublishVersion):
        chunks = chunks | part(request)
    return chunks


def begin_progress(begin: Any, request: Request) -> beam.PCollection:
    return begin | beam.Impulse() | "Request" >> beam.ParDo(_Begin(request))


class PlanBuild(_Part):
    """Gives a task for each piece of work. The GroupByKey after Start is what fixes the version's name."""

    def expand(self, begin: Any) -> beam.PCollection:
        request, env = self._request, self.env
        flow = begin_progress(begin, request) | "Start" >> alone(
            env, planning.start, planning.find_inputs, reusing.verify_published, stage="Listing inputs"
        )
        flow = flow | "SpreadInputs" >> Spread(_READING)
        flow = flow | "Cut" >> each(env, reusing.cut_or_verify, is_heavy=True, stage=_READING)
        if prescan.needs_prescan(request.settings):
            flow = flow | "SpreadScouts" >> Spread(_SCOUTING)
            flow = flow | "Scout" >> each(env, planning.prescan_chunk, is_heavy=True, stage=_SCOUTING)
            flow = flow | "GatherSightings" >> Gather() | "SettleScouting" >> alone(env, planning.settle_prescan)
            flow = flow | "SpreadChoices" >> Spread() if _has_choices(request) else flow
        flow = flow | SurveyInputs(request)
        if request.may_reuse:  # the second survey has work only if the first has left out what cannot be kept
            flow = flow | "TryPublished" >> alone(env, reusing.try_published_plan) | "SpreadAll" >> Spread()
            flow = flow | "SurveyAll" >> SurveyInputs(request)
        return flow | "Settle" >> alone(env, planning.settle_plan, reusing.review_published)


class SurveyInputs(_Part):
    def expand(self, groups: beam.PCollection) -> beam.PCollection:
        env, settings = self.env, self._request.settings
        flow = groups | "Choose" >> each(env, planning.choose_chunk, is_heavy=_has_choices(self._request))
        if survey.needs_dividing(settings):
            flow = flow | "SpreadWholes" >> Spread() | "Divide" >> each(env, planning.divide_chunk, is_heavy=True)
        runs_user_code = any(source.runs_user_code for source in settings.each_source)  # in helpers of its own
        if reads := survey.reads_chunk(self._request):
            flow = flow | Spread(_SURVEYING)
        is_heavy = reads and not runs_user_code
        return flow | "Survey" >> each(env, planning.survey_chunk, is_heavy=is_heavy, stage=_SURVEYING) | Gather()


def _has_choices(request: Request) -> bool:
    """Whether Choose has work. Images are cut before it."""
    return request.may_reuse or not request.settings.has_images


class EncodeRecords(_Part):
    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        request = self._request
        flow = chunks | Spread(_ENCODING)
        flow = flow | "Encode" >> each(self.env, reusing.encode_or_review, is_heavy=True, stage=_ENCODING) | Gather()
        is_of_files = request.limit is None and request.settings.source.format != IN_MEMORY
        flow = flow | "Decide" >> alone(self.env, reusing.decide_fates if is_of_files else encoding.accept)
        if request.may_reuse:
            flow = flow | "SpreadOld" >> Spread(_CARRYING)
            flow = flow | "Carry" >> each(self.env, reusing.carry_records, is_heavy=True, stage=_CARRYING)
            flow = flow | "GatherOld" >> Gather()
        return flow


class ShuffleIntoShards(_Part):
    def __init__(self, request: Request, write: running.Step = sharding.write_shard) -> None:
        super().__init__(request)
        self._write = write

    def expand(self, progress: beam.PCollection) -> beam.PCollection:
        flow = progress | "LayOut" >> alone(self.env, sharding.lay_out_shards) | Spread()
        flow = flow | "Regroup" >> each(self.env, sharding.regroup_runs) | GroupTasks(_WRITING)
        return flow | "Write" >> together(self.env, sharding.receive_shard, self._write, is_heavy=True, stage=_WRITING)


class ValidateShards(_Part):
    def expand(self, written: beam.PCollection) -> beam.PCollection:
        # Spread anew, so that what is checked is what stayed in storage after every attempt to write it.
        scans = written | Spread(_VALIDATING)
        scans = scans | "Scan" >> each(self.env, sharding.scan_shard, is_heavy=True, stage=_VALIDATING)
        return scans | "Sample" >> each(self.env, sharding.sample_shard) | Gather()


class PublishVersion(_Part):
    def expand(self, progress: beam.PCollection) -> beam.PCollection:
        published = progress | "Publish" >> alone(self.env, sharding.publish_version, stage="Publishing")
        return published | Conclude(self._request)


class Conclude(_Part):
    """Clears the staging folder, and fails the job if the build failed."""

    def expand(self, progress: beam.PCollection) -> beam.PCollection:
        # A stage of its own, so that a retry of it repeats nothing that needs what it has deleted.
        ending = progress | "Ending" >> beam.ParDo(_Ending()) | Spread()
        return ending | "Conclude" >> beam.ParDo(_Conclude(self.env))


@dataclass
class _Begin(beam.DoFn):
    request: Request

    def process(self, impulse: Any) -> Any:
        yield Progress(request=self.request)


class _Ending(beam.DoFn):
    def process(self, whole: Any) -> Any:
        yield Progress(whole.request, whole.job, result=whole.result, paths=whole.paths, failures=whole.failures)


class _Conclude(Attempt):
    def process(self, ending: Any) -> Any:
        failure = outcome.conclude(ending.request, ending.job, ending.result, ending.failures)
        # A local command reads the outcome, and has no other use for a failed job.
        if failure and not (self.env.is_local and self.env.is_awaited):
            raise failure.as_error()
        yield from [ending.result] if ending.result else ending.paths
