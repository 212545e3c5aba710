"""Lists the inputs, and takes their fingerprints."""

from apache_beam.pvalue import PCollection

from shardwright.builder.inputs import fingerprint_inputs, match_inputs
from shardwright.builder.rows import Rows
from shardwright.builder.run import Run
from shardwright.sources.reader import Chunk
from shardwright.transforms.tasks import Apply, Spread, Stage


class MatchInputs(Stage):
    def expand(
        self, started: PCollection[Run]
    ) -> tuple[PCollection[Run], PCollection[Chunk], tuple[PCollection[Rows], ...]]:
        run, groups, own_files = started | Apply(match_inputs, stage="Listing inputs")
        groups, files = groups | Spread(fingerprint_inputs, run, is_heavy=True, stage="Reading inputs")
        return run, groups, (own_files, files)
