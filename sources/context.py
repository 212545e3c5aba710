"""What a reader is told of the build that it reads for."""

import posixpath
import secrets
from dataclasses import dataclass, field

from shardwright.columns.plan import Plan
from shardwright.records.manifest import Manifest
from shardwright.settings.dataset import Settings
from shardwright.settings.request import Request


@dataclass(frozen=True)
class Prescan:
    """What a first look at the inputs has settled."""

    plan: Plan | None = None  # of images, whose ids must be known before they are read
    cell_dtypes: dict[int, dict[str, str]] = field(default_factory=dict)  # by source, for `preprocess`
    doubts: dict[str, str] = field(default_factory=dict)  # by column, why it is text to `preprocess`
    newest: dict[tuple[int, str], frozenset[str]] = field(default_factory=dict)  # by source and column, for `last`
    held_out: dict[str, str] = field(default_factory=dict)  # the newest values' splits


@dataclass(frozen=True)
class ReadContext:
    request: Request  # its settings have one source, unless the reader settles something for all of them
    version: str
    scratch_folder: str
    folder: str  # the version's, until it is published
    previous: Manifest | None = None  # the published version's, without its shards
    previous_folder: str | None = None
    prescan: Prescan = field(default_factory=Prescan)
    config_hash: str = ""  # none where records get no source hashes, as in a trial run
    source_number: int = 0
    trial_share: int = 0  # of a trial run's records, for this source

    @property
    def settings(self) -> Settings:
        return self.request.settings

    def scratch(self, *names: str) -> str:
        return posixpath.join(self.scratch_folder, *names)

    def new_scratch(self, kind: str) -> str:
        """A path that no other attempt has, so that a late one cannot replace what the next step was told of."""
        return self.scratch(kind, secrets.token_hex(12))
