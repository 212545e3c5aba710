"""What the caller asks for: a checked config, the flags beside it, and the runner."""

import secrets
import tempfile
from dataclasses import dataclass, field

from shardwright.records import storage
from shardwright.records.staging import Staging
from shardwright.settings.dataset import Settings


@dataclass(frozen=True)
class RunnerEnv:
    """How a graph is run. Every step has this, so it stays small."""

    token: str = field(default_factory=lambda: secrets.token_hex(8))  # tells this graph's files from other builds'
    is_local: bool = True  # all workers are on the machine that made the graph
    is_awaited: bool = True  # by a process that reads the outcome, which a template has not
    temp_location: str = ""  # the runner's, which all workers share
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
    only_split: str | None = None  # that `ReadSource` gives
    is_unordered: bool = False  # the records are a PCollection's
    has_key: bool = False  # which `WriteDataset` was given
    is_serialized: bool = False  # they are byte strings, for `WriteShards`
    env: RunnerEnv = field(default_factory=RunnerEnv)
    carried: dict[str, bytes] = field(default_factory=dict, repr=False)  # the user's own files, by path
    code_folders: tuple[str, ...] = ()  # besides `base`, those from which carried modules are imported

    @property
    def token(self) -> str:
        return self.env.token

    @property
    def output(self) -> str:
        return storage.resolve(self.settings.output, self.base)

    @property
    def staging(self) -> Staging:
        env, output, temp_location = self.env, self.output, self.env.temp_location
        if env.is_local:  # workers that share a disk need not send each other files through an object store
            temp_location = tempfile.gettempdir() if storage.is_remote(output) or self.is_dry_run else ""
        is_trial = self.limit is not None
        return Staging(output, env.token, temp_location, env.is_local, env.is_awaited, is_trial, self.is_dry_run)
