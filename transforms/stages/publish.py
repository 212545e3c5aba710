"""Writes the manifest, moves LATEST, and clears up."""

from dataclasses import dataclass

from apache_beam.pvalue import PCollection

from shardwright.builder.accept import Accepted
from shardwright.builder.outcome import BuildResult
from shardwright.builder.publish import conclude_build, publish_version
from shardwright.builder.run import PlannedRun
from shardwright.builder.splits.leaks import Overlap
from shardwright.builder.validate import CheckedShard
from shardwright.transforms.tasks import Gather, Stage


@dataclass(eq=False)
class Publish(Stage):
    run: PCollection[PlannedRun]
    accepted: PCollection[Accepted]
    early_results: tuple[PCollection[BuildResult], ...] = ()  # of a build that writes nothing

    def expand(self, checked: tuple[PCollection[CheckedShard], PCollection[Overlap]]) -> PCollection[BuildResult]:
        published = checked | Gather(publish_version, self.run, self.accepted, stage="Publishing")
        # Behind a GroupByKey, so that a retry repeats nothing that needs what it has deleted.
        return (published, *self.early_results) | Gather(conclude_build, self.run)
