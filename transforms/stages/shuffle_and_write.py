"""Brings each shard its records, and writes it."""

from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.builder.run import PlannedRun
from shardwright.builder.write import WrittenShard, address_shard, receive_shard, regroup_runs
from shardwright.transforms.stages.plan_shards import Layout
from shardwright.transforms.tasks import Apply, GatherPairs, Spread, Stage


@dataclass(eq=False)
class ShuffleAndWrite(Stage):
    run: PCollection[PlannedRun]

    def expand(self, layout: Layout) -> PCollection[WrittenShard]:
        shards = layout.shards | Apply(address_shard, self.run)
        records = layout.regroupings | Spread(regroup_runs, self.run, layout.plan)
        return (shards, records) | beam.Flatten() | GatherPairs(receive_shard, self.run)
