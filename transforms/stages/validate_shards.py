"""Reads each shard back, and checks it."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted
from shardwright.builder.run import PlannedRun
from shardwright.builder.write import CheckedShard, WrittenShard, validate_shard
from shardwright.transforms.tasks import Spread, Stage


@dataclass(eq=False)
class ValidateShards(Stage):
    run: PCollection[PlannedRun]
    accepted: PCollection[Accepted]

    def expand(self, written: PCollection[WrittenShard]) -> PCollection[CheckedShard]:
        # Spread anew, so that what is checked is what stayed in storage after every attempt to write it.
        return written | Spread(validate_shard, self.run, self.accepted, stage="Validating")
