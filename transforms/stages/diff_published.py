"""Leaves out of the chunks what the published version has already."""

from dataclasses import dataclass
from typing import NamedTuple

from apache_beam.pvalue import PCollection

from shardwright.builder.reuse import diff
from shardwright.builder.reuse.diff import Carried, DiffStats
from shardwright.builder.reuse.shards import OldShard
from shardwright.builder.rows import Rows
from shardwright.builder.run import Run
from shardwright.sources.reader import Chunk
from shardwright.transforms.tasks import Apply, Gather, Spread, Stage, total


class Diff(NamedTuple):
    new: PCollection[Chunk]
    everything: PCollection[Chunk]  # in case nothing can be kept after all
    shards: PCollection[OldShard]
    carried: PCollection[Carried]
    stats: PCollection[DiffStats]
    files: PCollection[Rows]


@dataclass(eq=False)
class DiffPublished(Stage):
    run: PCollection[Run]

    def expand(self, chunks: PCollection[Chunk]) -> Diff:
        run = self.run
        chunks, new_hashes, files = chunks | Spread(diff.hash_chunk, run, is_heavy=True, stage="Finding changes")
        shards, listed = run | Apply(diff.list_published)
        stored, damage = shards | Spread(diff.hash_shard, run, is_heavy=True, stage="Checking published shards")
        matches, carried, kept = (new_hashes, listed, stored) | Gather(diff.match_group, run, by="group")
        new, shards = (chunks, shards, matches) | Gather(diff.apply_matches, run, by="number")
        return Diff(new, chunks, shards, carried, (damage, kept) | total(DiffStats), files)
