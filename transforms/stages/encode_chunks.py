"""Checks and encodes the records, hashes each, and spills them in sorted runs."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.encode import encode_chunk
from shardwright.builder.reuse.diff import carry_findings
from shardwright.builder.rows import Rows
from shardwright.builder.run import PlannedRun
from shardwright.builder.shuffle.spill import EncodedBlock
from shardwright.builder.stats import EncodeStats
from shardwright.sources.reader import Chunk
from shardwright.transforms.stages.diff_published import Diff
from shardwright.transforms.tasks import Apply, Spread, Stage, total


@dataclass(eq=False)
class EncodeChunks(Stage):
    """The totals and the rows, which list the rejects, include those of the published records that stay."""

    run: PCollection[PlannedRun]
    diff: Diff | None = None

    def expand(
        self, chunks: PCollection[Chunk]
    ) -> tuple[PCollection[EncodedBlock], PCollection[EncodeStats], tuple[PCollection[Rows], ...]]:
        blocks, stats, rows = chunks | Spread(encode_chunk, self.run, is_heavy=True, stage="Encoding")
        if self.diff is None:
            return blocks, stats | total(EncodeStats), (rows,)
        old_stats, old_rows = self.diff.carried | Apply(carry_findings, self.run)
        return blocks, (stats, old_stats) | total(EncodeStats), (rows, old_rows, self.diff.files)
