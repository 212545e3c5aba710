"""Holds the rejects to `max_rejects`, and the build to the gates that need no shard."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted, check_rejects
from shardwright.builder.lineage import Lineage
from shardwright.builder.run import PlannedRun
from shardwright.builder.stats import EncodeStats
from shardwright.transforms.tasks import Apply, Stage


@dataclass(eq=False)
class CheckRejects(Stage):
    run: PCollection[PlannedRun]
    stats: PCollection[EncodeStats]

    def expand(self, lineage: PCollection[Lineage]) -> PCollection[Accepted]:
        return lineage | Apply(check_rejects, self.run, self.stats)
