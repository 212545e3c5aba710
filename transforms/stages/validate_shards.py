"""Reads each shard back, and checks it."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted
from shardwright.builder.run import PlannedRun
from shardwright.builder.validate import CheckedShard, group_shard, validate_shards
from shardwright.builder.write import WrittenShard
from shardwright.transforms.tasks import Apply, GatherPairs, Stage


@dataclass(eq=False)
class ValidateShards(Stage):
    run: PCollection[PlannedRun]
    accepted: PCollection[Accepted]

    def expand(self, written: PCollection[WrittenShard]) -> PCollection[CheckedShard]:
        # Dealt anew, so that what is checked is what stayed in storage after every attempt to write it.
        return written | Apply(group_shard, self.run) | GatherPairs(validate_shards, self.run, self.accepted)
