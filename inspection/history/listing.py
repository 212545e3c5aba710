"""Which versions a dataset has."""

import os
import posixpath
from dataclasses import dataclass

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError
from shardwright.records.manifest import MANIFEST, read_manifest
from shardwright.records.versions import LATEST, is_held, latest_version, start_time


@dataclass(frozen=True)
class Version:
    version: str
    path: str
    started: str  # ISO 8601
    is_latest: bool
    records: dict[str, int]
    rejected: int
    shards: int
    bytes: int
    problem: str | None  # why its manifest cannot be read


@dataclass(frozen=True)
class History:
    path: str
    latest: str | None
    is_held: bool  # by a rollback
    versions: list[Version]  # from the oldest


def find_root(path: str | os.PathLike[str]) -> str:
    root = storage.resolve(path)
    if storage.is_file(posixpath.join(root, MANIFEST)):
        raise ConfigError(f"{root} is one version of a dataset. Give the folder above it.")
    if latest_version(root) is None and not version_names(root):
        found = f"holds neither {LATEST} nor a version" if storage.is_folder(root) else "is not a folder"
        raise ConfigError(f"{root} {found}. Give the `output` folder of a build.")
    return root


def version_names(root: str) -> list[str]:
    """From the oldest. A folder without a manifest is no version: on an object store, a build is writing it."""
    named = filter(start_time, storage.list_names(root))
    return [name for name in named if storage.is_file(posixpath.join(root, name, MANIFEST))]


def list_versions(path: str | os.PathLike[str]) -> History:
    root = find_root(path)
    latest = latest_version(root)
    return History(root, latest, is_held(root), [_describe(root, name, latest) for name in version_names(root)])


def _describe(root: str, name: str, latest: str | None) -> Version:
    folder, started = posixpath.join(root, name), start_time(name)
    assert started is not None
    known = name, folder, started.isoformat(timespec="seconds"), name == latest
    try:
        manifest = read_manifest(folder)
    except DataError as error:
        return Version(*known, {}, 0, 0, 0, str(error))
    records, shards = {split: one.records for split, one in manifest.splits.items()}, manifest.shards
    return Version(*known, records, manifest.counts.rejected, len(shards), sum(shard.bytes for shard in shards), None)
