"""Points LATEST at an earlier version, and holds it there."""

import os
import posixpath
from dataclasses import dataclass

from shardwright.inspection.history.listing import find_root, require_version, version_names
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, some_of
from shardwright.records.manifest import read_manifest
from shardwright.records.versions import HOLD, LATEST, WITHDRAWN, latest_version

_NOTE = "LATEST was rolled back from {} to {}. No build is published until `shardwright rollback --release`.\n"


@dataclass(frozen=True)
class Rollback:
    path: str
    version: str | None  # that LATEST now names
    previous: str | None
    is_held: bool


def roll_back(path: str | os.PathLike[str], to: str | None = None) -> Rollback:
    """By default, to the newest version before the published one that has not been rolled back itself."""
    root = find_root(path)
    current = latest_version(root)
    names, listing = version_names(root), posixpath.join(root, WITHDRAWN)
    withdrawn = storage.read(listing).decode(errors="replace").split() if storage.is_file(listing) else []
    earlier = [name for name in names if (current is None or name < current) and name not in withdrawn]
    if to is None and not earlier:
        raise ConfigError(f"{root} has no version before {current}. `shardwright versions` lists them.")
    version = earlier[-1] if to is None else require_version(root, to)
    _require_whole(posixpath.join(root, version))
    withdrawn = [name for name in names if name != version and (name in withdrawn or name == current)]
    storage.write(listing, "".join(f"{name}\n" for name in withdrawn).encode())
    # In this order: a build that has not seen the hold then either fails its compare-and-swap, or is overwritten.
    storage.write(posixpath.join(root, HOLD), _NOTE.format(current, version).encode())
    pointer, content = posixpath.join(root, LATEST), f"{version}\n".encode()
    while not storage.write_if(pointer, content, expected=storage.read(pointer) if storage.is_file(pointer) else None):
        pass
    return Rollback(root, version, current, is_held=True)


def release(path: str | os.PathLike[str]) -> Rollback:
    """Lets the next build publish. LATEST stays where it is."""
    root = find_root(path)
    storage.delete(posixpath.join(root, HOLD))
    return Rollback(root, latest := latest_version(root), latest, is_held=False)


def _require_whole(folder: str) -> None:
    sizes = storage.list_sizes(folder)
    if lost := [shard.file for shard in read_manifest(folder).shards if sizes.get(shard.file) != shard.bytes]:
        raise DataError(
            f"{folder} has shards that are missing or of the wrong size: {some_of(lost, 3)}. Give another version."
        )
