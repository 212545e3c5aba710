"""Cuts groups of inputs into chunks."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.chunks import divide_chunk, needs_dividing, split_inputs
from shardwright.builder.rows import Rows
from shardwright.builder.run import Run
from shardwright.settings.request import Request
from shardwright.sources.reader import Chunk
from shardwright.transforms.tasks import Spread, Stage


@dataclass(eq=False)
class SplitInputs(Stage):
    request: Request
    run: PCollection[Run]

    def expand(self, groups: PCollection[Chunk]) -> tuple[PCollection[Chunk], tuple[PCollection[Rows], ...]]:
        chunks = groups | Spread(split_inputs, self.run, is_heavy=True)
        if not needs_dividing(self.request.settings):
            return chunks, ()
        chunks, files = chunks | Spread(divide_chunk, self.run, is_heavy=True)
        return chunks, (files,)
