"""One run of a build: its settings, its version's name, and where it keeps its files."""

import posixpath
from dataclasses import dataclass

from shardwright.records import storage
from shardwright.records.manifest import Manifest
from shardwright.transforms.settings import Settings

STAGING = ".staging"


@dataclass(frozen=True)
class Request:
    """What is known when the graph is made."""

    settings: Settings
    base: str  # the folder that the config's relative paths start from
    token: str  # tells this graph's staging folder from those of other builds
    config_path: str | None = None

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
class Job:
    """What is fixed when the graph starts to run."""

    request: Request
    version: str
    previous: Manifest | None  # the published version's, without its lists of shards and inputs
    previous_folder: str | None
    warnings: tuple[str, ...] = ()

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def folder(self) -> str:
        """The version's folder until it is published."""
        return posixpath.join(self.request.staging, self.version, "version")

    def scratch(self, *names: str) -> str:
        return posixpath.join(self.request.staging, self.version, "scratch", *names)
