"""Writes the lists of inputs and rejects, and the ledger."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder import lineage
from shardwright.builder.lineage import Lineage
from shardwright.builder.rows import Rows
from shardwright.builder.run import PlannedRun
from shardwright.builder.stats import EncodeStats
from shardwright.transforms.tasks import Apply, Gather, Stage


@dataclass(eq=False)
class WriteLineage(Stage):
    run: PCollection[PlannedRun]
    stats: PCollection[EncodeStats]

    def expand(self, parts: tuple[PCollection[Rows], ...]) -> PCollection[Lineage]:
        known = self.run | Apply(lineage.list_known_inputs, self.stats)
        rows = (*parts, known) | Gather(lineage.hash_into_groups, self.run, self.stats, by="spread")
        return rows | Gather(lineage.compare_group, self.run, by="group") | Gather(lineage.write_lineage, self.run)
