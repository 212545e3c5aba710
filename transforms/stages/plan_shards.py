"""Divides each split into shards of equal counts."""

from dataclasses import dataclass
from typing import NamedTuple

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted
from shardwright.builder.run import PlannedRun
from shardwright.builder.shard_plan import Regrouping, ReusedShard, ShardPlan, ShardSpec, plan_shards
from shardwright.builder.shuffle.spill import EncodedBlock
from shardwright.transforms.tasks import Gather, Stage


class Layout(NamedTuple):
    shards: PCollection[ShardSpec]
    regroupings: PCollection[Regrouping]
    plan: PCollection[ShardPlan]


@dataclass(eq=False)
class PlanShards(Stage):
    run: PCollection[PlannedRun]
    accepted: PCollection[Accepted]  # which it waits for

    def expand(self, parts: tuple[PCollection[EncodedBlock | ReusedShard], ...]) -> Layout:
        return Layout(*(parts | Gather(plan_shards, self.run, self.accepted)))
