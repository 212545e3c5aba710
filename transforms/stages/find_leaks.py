"""Finds the content that is in more than one split."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted
from shardwright.builder.run import PlannedRun
from shardwright.builder.splits.leaks import Overlap, compare_contents, hash_contents
from shardwright.builder.write import WrittenShard
from shardwright.transforms.tasks import Apply, Gather, Stage


@dataclass(eq=False)
class FindLeaks(Stage):
    run: PCollection[PlannedRun]
    accepted: PCollection[Accepted]

    def expand(self, written: PCollection[WrittenShard]) -> PCollection[Overlap]:
        hashes = written | Apply(hash_contents, self.run, self.accepted)
        return hashes | Gather(compare_contents, self.run, self.accepted, by="group")
