"""Names the version, and reads the published one."""

from collections.abc import Iterator
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.builder.attempts import failing_together
from shardwright.builder.run import Run, start_run
from shardwright.settings.request import Request
from shardwright.transforms.tasks import QuickDoFn, Stage


@dataclass(eq=False)
class StartRun(Stage):
    """The only stage that holds the request, with the user's own files. All others get it in the run."""

    request: Request

    def expand(self, begin: beam.pvalue.PBegin) -> PCollection[Run]:
        return begin | beam.Impulse() | "Start" >> beam.ParDo(_Start(self.request)).with_output_types(Run)


class _Start(QuickDoFn):
    def __init__(self, request: Request) -> None:
        self._request = request

    def process(self, impulse: bytes) -> Iterator[Run]:
        with failing_together(self._request, ""):
            runs = list(start_run(self._request))
        yield from runs
