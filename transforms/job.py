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
from shardwright.records.staging import MARK, Staging
from shardwright.transforms.config.settings import Settings
from shardwright.transforms.plan import Plan


@dataclass(frozen=True)
class Site:
    """How a graph is run. Every step has this, so it stays small."""

    token: str = field(default_factory=lambda: secrets.token_hex(8))  # tells this graph's files from other builds'
    is_local: bool = True  # all workers are on the machine that made the graph
    is_awaited: bool = True  # by a process that reads the outcome, which a template has not
    environment: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # for the workers' storage clients


@dataclass(frozen=True)
class Request:
    """What is known when the graph is made."""

    settings: Settings
    base: str  # the folder that the config's relative paths start from
    config_path: str | None = None
    limit: int | None = None  # the records of a trial run
    is_full: bool = False
    is_dry_run: bool = False
    may_reuse: bool = False  # whether the graph has the steps for that
    site: Site = field(default_factory=Site)
    carried: dict[str, bytes] = field(default_factory=dict, repr=False)  # the user's own files, by path
    code_folders: tuple[str, ...] = ()  # besides `base`, those from which carried modules are imported

    @property
    def token(self) -> str:
        return self.site.token

    @property
    def output(self) -> str:
        return storage.resolve(self.settings.output, self.base)

    @property
    def staging(self) -> Staging:
        return Staging(self.output, self.token)

    @property
    def outcome_path(self) -> str:
        return posixpath.join(self.staging.folder, "outcome.json")


@dataclass(frozen=True)
class Scouting:
    """What a first look at the inputs has settled."""

    plan: Plan | None = None  # of images, whose ids must be known before they are read
    cell_dtypes: dict[int, dict[str, str]] = field(default_factory=dict)  # by source, for `preprocess`
    doubts: dict[str, str] = field(default_factory=dict)  # by column, why it is text to `preprocess`
    newest: dict[tuple[int, str], frozenset[str]] = field(default_factory=dict)  # by source and column, for `last`
    held_out: dict[str, str] = field(default_factory=dict)  # the newest values' splits
    values: dict[tuple[int, str], set[str] | None] = field(default_factory=dict)  # by input and column, if few


@dataclass(frozen=True)
class Job:
    """What is fixed when the graph starts to run."""

    request: Request
    version: str
    previous: Manifest | None  # the published version's, without its lists of shards and inputs
    previous_folder: str | None
    warnings: tuple[str, ...] = ()
    scouting: Scouting = field(default_factory=Scouting)
    recipes: tuple[str, ...] = ()  # by source; none where records get no stamps, as in a trial run
    published_stamps: Array | None = None  # ascending; None if no published record can be kept
    leftovers: tuple[str, ...] = ()  # the scratch folders of dead builds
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
    def whole_previous(self) -> Manifest | None:
        """With its lists, which are too long to go with every task."""
        return read_published(self.previous_folder, self.version) if self.previous_folder else None

    @property
    def staging(self) -> str:
        return posixpath.join(self.request.staging.folder, self.version)

    @property
    def mark(self) -> str:
        """A file that is there for as long as the build may publish."""
        return posixpath.join(self.staging, MARK)

    @property
    def folder(self) -> str:
        """The version's folder until it is published. An object store cannot rename, so there it is the final one."""
        if storage.is_remote(output := self.request.output) and self.request.limit is None:
            return posixpath.join(output, self.version)
        return posixpath.join(self.staging, "version")

    @property
    def has_scratch_apart(self) -> bool:
        """Workers that share a disk need not send each other files through an object store."""
        return self.request.site.is_local and storage.is_remote(self.request.output)

    def already_published(self, stamps: Iterable[int]) -> set[int]:
        if (known := self.published_stamps) is None or not len(known):
            return set()
        given = np.fromiter(stamps, np.uint64)
        return set(given[known.take(known.searchsorted(given), mode="clip") == given].tolist())

    def remembering(self) -> contextlib.AbstractContextManager[None]:
        return storage.remembering(self.version, self.request.output)

    def scratch(self, *names: str) -> str:
        root = posixpath.join(self.request.staging.temporary, self.version) if self.has_scratch_apart else self.staging
        return posixpath.join(root, "scratch", *names)

    def new_scratch(self, kind: str) -> str:
        """A path that no other attempt has, so that a late one cannot replace what the next step was told of."""
        return self.scratch(kind, secrets.token_hex(12))


@functools.lru_cache(maxsize=1)
def read_published(folder: str, for_version: str) -> Manifest:
    """Once a process and build."""
    return read_manifest(folder)
