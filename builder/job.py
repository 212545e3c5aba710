"""One run of a build: its settings, its version's name, and where it keeps its files."""

import contextlib
import functools
import posixpath
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.manifest import Manifest, read_manifest
from shardwright.settings.dataset import Settings
from shardwright.settings.request import Request
from shardwright.sources.context import Prescan, ReadContext


@dataclass(frozen=True)
class Job:
    """What is fixed when the graph starts to run."""

    request: Request
    version: str
    previous: Manifest | None  # the published version's, without its lists of shards and inputs
    previous_folder: str | None
    warnings: tuple[str, ...] = ()
    prescan: Prescan = field(default_factory=Prescan)
    config_hashes: tuple[str, ...] = ()  # by source; none where records get no stamps, as in a trial run
    published_source_hashes: Array | None = None  # ascending; None if no published record can be kept
    leftovers: tuple[str, ...] = ()  # the scratch folders of dead builds
    source_number: int = 0
    trial_share: int = 0  # of a trial run's records, for this source

    def for_source(self, number: int) -> "Job":
        """The job as one source sees it."""
        sources, request = len(self.settings.sources), replace(self.request, settings=self.settings.for_source(number))
        share = ((self.request.limit or 0) + sources - 1 - number) // sources
        return replace(self, request=request, source_number=number, trial_share=share)

    @property
    def context(self) -> ReadContext:
        config_hash = self.config_hashes[self.source_number] if self.config_hashes else ""
        places = self.scratch(), self.folder, self.previous, self.previous_folder
        return ReadContext(
            self.request, self.version, *places, self.prescan, config_hash, self.source_number, self.trial_share
        )

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def whole_previous(self) -> Manifest | None:
        """With its lists, which are too long to go with every task."""
        return read_published(self.previous_folder, self.version) if self.previous_folder else None

    @property
    def folder(self) -> str:
        return self.request.staging.version_folder(self.version)

    def already_published(self, source_hashes: Iterable[int]) -> set[int]:
        if (known := self.published_source_hashes) is None or not len(known):
            return set()
        given = np.fromiter(source_hashes, np.uint64)
        return set(given[known.take(known.searchsorted(given), mode="clip") == given].tolist())

    def remembering(self) -> contextlib.AbstractContextManager[None]:
        return storage.remembering(self.version, self.request.output, self.request.staging.work)

    def scratch(self, *names: str) -> str:
        return posixpath.join(self.request.staging.scratch(self.version), *names)

    def new_scratch(self, kind: str) -> str:
        """A path that no other attempt has, so that a late one cannot replace what the next step was told of."""
        return self.scratch(kind, secrets.token_hex(12))


@functools.lru_cache(maxsize=1)
def read_published(folder: str, for_version: str) -> Manifest:
    """Once a process and build."""
    return read_manifest(folder)
