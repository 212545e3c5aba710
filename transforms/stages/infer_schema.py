"""Runs the user's code, looks at all values, and settles the schema."""

from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.builder import infer
from shardwright.builder.run import PlannedRun, Run
from shardwright.columns.inference.stats import SchemaStats
from shardwright.settings.request import Request
from shardwright.sources.reader import Chunk
from shardwright.transforms.stages.diff_published import Diff
from shardwright.transforms.stages.split_inputs import SplitInputs
from shardwright.transforms.tasks import Apply, Spread, Stage, total


@dataclass(eq=False)
class InferSchema(Stage):
    request: Request
    run: PCollection[Run]
    diff: Diff | None = None

    def expand(self, chunks: PCollection[Chunk]) -> tuple[PCollection[PlannedRun], PCollection[Chunk]]:
        chunks, stats = chunks | Observe(self.request, self.run)
        if self.diff is None:
            return self.run | Apply(infer.settle_schema, stats), chunks
        run = self.run | Apply(infer.try_published_schema, stats, self.diff.stats)
        again = self.diff.everything | Apply(infer.if_starting_over, run)
        if not self.request.settings.is_split_early:
            again, _ = again | SplitInputs(self.request, run)
        again, all_stats = again | "ObserveAll" >> Observe(self.request, run)
        chunks = (chunks | Apply(infer.unless_starting_over, run), again) | beam.Flatten()
        return run | Apply(infer.settle_schema, stats, all_stats), chunks


@dataclass(eq=False)
class Observe(Stage):
    request: Request
    run: PCollection[Run]

    def expand(self, chunks: PCollection[Chunk]) -> tuple[PCollection[Chunk], PCollection[SchemaStats]]:
        if infer.reads_chunks(self.request):
            is_heavy = not infer.runs_user_code(self.request.settings)  # which has processes of its own
            chunks, stats = chunks | Spread(
                infer.observe_chunk, self.run, is_heavy=is_heavy, stage="Finding the schema"
            )
        else:
            chunks, stats = chunks | Apply(infer.observe_chunk, self.run)
        return chunks, stats | total(SchemaStats)
