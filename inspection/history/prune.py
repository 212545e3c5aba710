"""Deletes old versions, and what failed and dead builds have left."""

import os
import posixpath
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from shardwright.inspection.history.listing import find_root, version_names
from shardwright.records import staging, storage
from shardwright.records.errors import DataError
from shardwright.records.manifest import MANIFEST, read_manifest
from shardwright.records.versions import latest_version, start_time


@dataclass
class Pruning:
    path: str
    is_dry_run: bool
    deleted: list[str] = field(default_factory=list)  # versions
    kept: list[str] = field(default_factory=list)
    bytes: int = 0  # of the deleted versions' files
    leftovers: list[str] = field(default_factory=list)  # the paths of failed and dead builds that were cleared
    warnings: list[str] = field(default_factory=list)


def prune(path: str | os.PathLike[str], keep: int, older_than: timedelta | None, *, is_dry_run: bool) -> Pruning:
    """A version goes if it is neither among the newest `keep`, nor younger than `older_than`, nor in use."""
    root = find_root(path)
    pruning, names, running = Pruning(root, is_dry_run), version_names(root), staging.running_versions(root)
    newest, before = names[max(0, len(names) - keep) :], datetime.now(UTC) - (older_than or timedelta())

    def is_old(name: str) -> bool:
        return older_than is None or (start_time(name) or before) < before

    for name in names:
        # LATEST is read anew each time, since a rollback may come while a long prune is under way.
        is_wanted = name in newest or name in running or not is_old(name) or name == latest_version(root)
        is_deleted = not is_wanted and _delete_version(posixpath.join(root, name), pruning)
        (pruning.deleted if is_deleted else pruning.kept).append(name)

    pruning.leftovers = staging.sweep(root, is_dry_run=is_dry_run)
    for file in storage.list_names(lists := posixpath.join(root, "rejects")):
        name = file.removesuffix(".jsonl")
        if name != file and start_time(name) and is_old(name) and pruning.kept and name < pruning.kept[0]:
            pruning.leftovers.append(posixpath.join(lists, file))
            if not is_dry_run:
                storage.delete(posixpath.join(lists, file))
                storage.delete_if_empty(lists)
    return pruning


def _delete_version(folder: str, pruning: Pruning) -> bool:
    """Only the files that its manifest lists, and the manifest last, so that the next prune can finish this one."""
    try:
        files = read_manifest(folder).stored_files
    except DataError as error:
        pruning.warnings.append(f"Kept, since its files cannot be told from others: {error}")
        return False
    paths = [posixpath.join(folder, stored.file) for stored in files]
    folders = sorted({posixpath.dirname(path) for path in paths} | {folder}, reverse=True)
    if any(map(os.path.islink, folders)):
        pruning.warnings.append(f"Kept, since it is a link, or has one for a folder: {folder}")
        return False
    pruning.bytes += sum(stored.bytes for stored in files)
    if not pruning.is_dry_run:
        storage.in_parallel(storage.delete_file, paths)
        storage.delete_file(posixpath.join(folder, MANIFEST))
        for emptied in folders:
            storage.delete_if_empty(emptied)
        if storage.is_folder(folder):
            pruning.warnings.append(f"{folder} still holds files that Shardwright did not write.")
    return True
