"""One run of a build: its settings, its version's name, and where it keeps its files."""

import posixpath
from dataclasses import dataclass, field, replace

from shardwright.records import storage
from shardwright.records.manifest import Manifest
from shardwright.transforms.plan import Plan
from shardwright.transforms.settings import Settings

STAGING = ".staging"


@dataclass(frozen=True)
class Request:
    """What is known when the graph is made."""

    settings: Settings
    base: str  # the folder that the config's relative paths start from
    token: str  # tells this graph's staging folder from those of other builds
    config_path: str | None = None
    limit: int | None = None  # the records of a trial run

    @property
    def output(self) -> str:
        return storage.resolve(self.settings.output, self.base)

    @property
    def staging(self) -> str:
        return posixpath.join(self.output, STAGING, self.token)

    @property
    def outcome_path(self) -> str:
        return posixpath.join(self.staging, "outcome.json")


@dataclass(frozen=True)
class Scouting:
    """What a first look at the inputs has settled."""

    plan: Plan | None = None  # of images, whose ids must be known before they are read
    cell_dtypes: dict[int, dict[str, str]] = field(default_factory=dict)  # by source, for `preprocess`
    newest: dict[tuple[int, str], frozenset[str]] = field(default_factory=dict)  # by source and column, for `last`
    held_out: dict[str, str] = field(default_factory=dict)  # the newest values' splits


@dataclass(frozen=True)
class Job:
    """What is fixed when the graph starts to run."""

    request: Request
    version: str
    previous: Manifest | None  # the published version's, without its lists of shards and inputs
    previous_folder: str | None
    warnings: tuple[str, ...] = ()
    scouting: Scouting = field(default_factory=Scouting)
    source_number: int = 0
    trial_share: int = 0  # of a trial run's records, for this source

    def for_source(self, number: int) -> "Job":
        """The job as one source sees it."""
        sources, request = len(self.settings.sources), replace(self.request, settings=self.settings.for_source(number))
        share = ((self.request.limit or 0) + sources - 1 - number) // sources
        return replace(self, request=request, source_number=number, trial_share=share)

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def folder(self) -> str:
        """The version's folder until it is published."""
        return posixpath.join(self.request.staging, self.version, "version")

    def scratch(self, *names: str) -> str:
        return posixpath.join(self.request.staging, self.version, "scratch", *names)
