"""Points LATEST at an earlier version, and holds it there."""

import os
import posixpath
from dataclasses import dataclass

from shardwright.inspection.history.listing import find_root, version_names
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, some_of, suggest
from shardwright.records.manifest import read_manifest
from shardwright.records.versions import HOLD, LATEST, WITHDRAWN, latest_version, read_pointer

_MARK = ".withdrawn-"  # before a version's name: an empty file, which stands for its line in WITHDRAWN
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
    current, names = latest_version(root), version_names(root)
    marked = [name.removeprefix(_MARK) for name in storage.list_names(root) if name.startswith(_MARK)]
    withdrawn = (read_pointer(root, WITHDRAWN) or b"").decode(errors="replace").split() + marked
    earlier = [name for name in names if (current is None or name < current) and name not in withdrawn]
    if to is None and not earlier:
        raise ConfigError(f"{root} has no version before {current}. `shardwright versions` lists them.")
    version = earlier[-1] if to is None else posixpath.basename(to.rstrip("/"))  # a name, or a folder's path
    if version not in names:
        raise ConfigError(f"{root} has no version {version}. {suggest(version, names)}")
    _require_whole(posixpath.join(root, version))
    withdrawn = [name for name in names if name != version and (name in withdrawn or name == current)]
    try:
        _replace(root, WITHDRAWN, "".join(f"{name}\n" for name in withdrawn))
        for name in marked:
            storage.delete_file(posixpath.join(root, _MARK + name))
        _replace(root, HOLD, _NOTE.format(current, version))
    except storage.DiskFullError:  # an empty file needs no block
        for name in (*(_MARK + name for name in withdrawn), HOLD):
            _replace(root, name, "")
    # After the hold: a build that has not seen it then either fails its compare-and-swap, or is overwritten.
    _replace(root, LATEST, f"{version}\n")
    return Rollback(root, version, current, is_held=True)


def release(path: str | os.PathLike[str]) -> Rollback:
    """Lets the next build publish. LATEST stays where it is."""
    root = find_root(path)
    storage.delete(posixpath.join(root, HOLD))
    storage.sync(root)
    return Rollback(root, latest := latest_version(root), latest, is_held=False)


def _replace(root: str, name: str, text: str) -> None:
    while not storage.write_if(posixpath.join(root, name), text.encode(), expected=read_pointer(root, name)):
        pass


def _require_whole(folder: str) -> None:
    sizes = storage.list_sizes(folder)
    if lost := [shard.file for shard in read_manifest(folder).shards if sizes.get(shard.file) != shard.bytes]:
        raise DataError(
            f"{folder} has shards that are missing or of the wrong size: {some_of(lost, 3)}. Give another version."
        )
