"""Joins the records with the published ones and with their equals, and moves those that belong in another split."""

from dataclasses import dataclass
from typing import Any

from apache_beam.pvalue import PCollection

from shardwright.builder.reuse.shards import OldShard
from shardwright.builder.run import PlannedRun
from shardwright.builder.shuffle.spill import EncodedBlock
from shardwright.builder.splits import listing, matching, strata
from shardwright.builder.splits.joining import Moves
from shardwright.builder.splits.moving import apply_moves
from shardwright.builder.stats import EncodeStats
from shardwright.settings.dataset import Settings
from shardwright.transforms.tasks import Apply, Gather, Spread, Stage, total


@dataclass(eq=False)
class AssignSplits(Stage):
    """Each record comes in the split that the input or its hash gives it, where most stay."""

    settings: Settings
    run: PCollection[PlannedRun]
    stats: PCollection[EncodeStats]

    def expand(
        self, owners: tuple[PCollection[EncodedBlock | OldShard], ...]
    ) -> tuple[PCollection[EncodedBlock], PCollection[OldShard], PCollection[EncodeStats]]:
        sides, moves, totals = (self.run, self.stats), list[PCollection[Moves]](), [self.stats]
        new = owners | Gather(listing.list_records, *sides, by="spread", stage="Assigning splits")
        shards = self.run | Apply(listing.list_published_shards, self.stats)
        rows: Any = new, shards | Spread(listing.list_published_records, *sides, is_heavy=True)
        if self.settings.duplicates == "drop":
            rows, *moves = rows | Gather(matching.drop_copies, *sides, by="group")
        if self.settings.shares:
            rows |= Gather(matching.match_keys, *sides, by="group")
            rows |= Gather(matching.match_places, *sides, by="group")
            rows, moved, found = rows | Gather(matching.choose_splits, *sides, by="group")
            moves, totals = [*moves, moved], [*totals, found]
        if self.settings.stratify_by:
            rows |= Gather(strata.share_out, *sides)
            moves.append(rows | Gather(strata.fill_quotas, *sides, by="group"))
        blocks, shards, changes = (*owners, *moves) | Gather(apply_moves, *sides, by="number")
        return blocks, shards, (*totals, changes) | total(EncodeStats)
