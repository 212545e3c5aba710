"""Keeps the published shards that are whole, and hands the surviving records of the others to the shuffle."""

from dataclasses import dataclass
from typing import NamedTuple

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted
from shardwright.builder.outcome import BuildResult
from shardwright.builder.reuse.deciding import decide_reuse
from shardwright.builder.reuse.shards import OldShard, carry_records
from shardwright.builder.run import PlannedRun
from shardwright.builder.shard_plan import ReusedShard
from shardwright.builder.shuffle.spill import EncodedBlock
from shardwright.transforms.tasks import Gather, Spread, Stage


class Reuse(NamedTuple):
    parts: tuple[PCollection[ReusedShard | EncodedBlock], ...] = ()
    results: tuple[PCollection[BuildResult], ...] = ()  # of a dry run, or where nothing has changed


@dataclass(eq=False)
class ReuseShards(Stage):
    run: PCollection[PlannedRun]
    accepted: PCollection[Accepted]

    def expand(self, shards: PCollection[OldShard]) -> Reuse:
        rewritten, reused, result = (self.accepted, shards) | Gather(decide_reuse, self.run)
        carried = rewritten | Spread(carry_records, self.run, is_heavy=True, stage="Carrying records over")
        return Reuse((reused, carried), (result,))
