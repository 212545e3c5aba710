"""Tables whose log says which of their files count: each gives its live rows, or is refused by name."""

import json
import posixpath
import re
import urllib.parse
from collections import defaultdict
from collections.abc import Iterator

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.sources.accounting import Account
from shardwright.sources.files.listing import Input, shown_name

# A folder inside a table, from which a path may start: a partition, Iceberg's data, a prefix of Delta's, Hive's deltas.
_INNER = re.compile(r"[^=]+=.*|[\d_-]+|data|\w\w|bucket-\d+|(base|delta)_[\d_v]+")
_ACID = re.compile(r"(base|(delete_)?delta_\d{7})_\d{7}(_\w+)?")
_ICEBERG = re.compile(r"v?\d[\w.-]*\.metadata\.json(\.gz)?|version-hint\.text")
_COMMIT = re.compile(r"_(started|committed)_(?:vacuum)?(\d+)")
_TRANSACTION = re.compile(r"-tid-(\d+)-")


def live_files(base: str, files: list[Input], account: Account, *, reads_delta: bool) -> list[Input]:
    """`files` are those of one path."""
    by_folder = defaultdict[str, list[Input]](list)
    for file in files:
        by_folder[posixpath.dirname(file.path)].append(file)
    root, below = files[0].path.removesuffix(files[0].key).rstrip("/"), defaultdict[str, list[Input]](list)
    for folder, own in by_folder.items():
        for above in _upwards(folder, root):
            below[above] += own
    live = {file.path: file for file in files}
    for folder, own in sorted(below.items()):
        log, names = _Log(base, account, folder, root), _names_in(folder)
        own = [live[file.path] for file in own if file.path in live]
        if "_delta_log" in names and reads_delta:
            kept = log.of_delta(own)
        elif "_spark_metadata" in names:
            kept = log.of_stream(own)
        else:
            log.refuse_others(names)
            kept = log.of_commits(own, names)
        if kept is not own:
            for path in sorted({file.path for file in own} - {file.path for file in kept}):
                account.leave_out("file that its table's log does not count", live.pop(path).name)
            live |= {file.path: file for file in kept}
    if not live:
        raise DataError(f"{shown_name(base, root)}: the table's log counts none of these files. Check `source.path`.")
    return list(live.values())


def _upwards(folder: str, root: str) -> Iterator[str]:
    """The folders that may be the root of a file's table."""
    yield folder
    while len(folder) > len(root) or _INNER.fullmatch(posixpath.basename(folder)):
        if (folder := posixpath.dirname(folder)).endswith((":", "/")):
            return
        yield folder


def _names_in(folder: str) -> list[str]:
    """Nothing, if the user may read the inputs but not list the folders around them."""
    try:
        return storage.list_names(folder)
    except PermissionError:
        return []


class _Log:
    def __init__(self, base: str, account: Account, folder: str, root: str) -> None:
        self._base, self._account, self._folder, self._root = base, account, folder, root
        self._place = shown_name(base, folder)

    def of_delta(self, files: list[Input]) -> list[Input]:
        from shardwright.sources.files.delta import read_log

        listed = read_log(self._folder, self._place)
        own = [path for path in listed if path.startswith(f"{self._root}/") or not path.startswith(f"{self._folder}/")]
        for path in sorted(set(own) - {file.path for file in files}):
            if not path.startswith(f"{self._folder}/") or not storage.is_file(path):
                self._refuse_missing(path)
        return [listed[file.path].applied_to(file) for file in files if file.path in listed]

    def of_stream(self, files: list[Input]) -> list[Input]:
        """Spark's file sink has a log file for each batch. One that ends in .compact stands for all up to it."""
        log, listed = f"{self._folder}/_spark_metadata", set[str]()
        batches = [name for name in storage.list_names(log) if re.fullmatch(r"[0-9]+(\.compact)?", name)]
        for name in sorted(batches, key=lambda name: -int(name.partition(".")[0])):
            try:
                entries = map(json.loads, storage.read(f"{log}/{name}").splitlines()[1:])
                listed |= {urllib.parse.unquote(one["path"]) for one in entries if one.get("action") != "delete"}
            except (ValueError, KeyError, TypeError, AttributeError):
                raise DataError(f"{self._place}/_spark_metadata/{name} is damaged. Copy it again.") from None
            if name.endswith(".compact"):
                break
        # By name, since the log has the paths from before any move, and Spark gives no two files one name.
        names = {posixpath.basename(path) for path in listed}
        if absent := names - {posixpath.basename(file.path) for file in files}:
            there = map(posixpath.basename, storage.walk(self._folder, lambda _: True))
            for name in sorted(absent.difference(there)) if len(self._root) <= len(self._folder) else ():
                self._refuse_missing(f"{self._folder}/{name}")
        return [file for file in files if posixpath.basename(file.path) in names]

    def of_commits(self, files: list[Input], names: list[str]) -> list[Input]:
        """Databricks marks each write with _started_N and _committed_N, and has N in the names of its files."""
        marks = [match for name in names if name.startswith("_") and (match := _COMMIT.fullmatch(name))]
        if not marks:
            return files
        added, removed = set[str](), set[str]()
        for mark in (mark for mark in marks if mark[1] == "committed"):
            try:
                commit = json.loads(storage.read(f"{self._folder}/{mark[0]}"))
                added, removed = added | set(commit["added"]), removed | set(commit["removed"])
            except (ValueError, KeyError, TypeError):
                if any(name.startswith("part-") for name in names):
                    cause = "Databricks' list of the files that count is damaged. Copy it again."
                    self._account.refuse(mark[0], f"{self._place}/{mark[0]}", cause)
        kept, numbers = [], {mark[2] for mark in marks}
        for file in files:
            folder, name = posixpath.split(file.path)
            number = _TRANSACTION.search(name)
            if folder == self._folder and name not in added - removed:
                if name in removed or (number and number[1] in numbers):
                    continue
                if not number and (added or name.startswith("part-")):
                    cause = "Databricks' `_committed_*` files do not list it. To read it, move it to another folder."
                    self._account.refuse(file.name, file.name, cause)
                    continue
            kept.append(file)
        return kept

    def refuse_others(self, names: list[str]) -> None:
        """Those whose logs are not read."""
        if "metadata" in names and any(map(_ICEBERG.fullmatch, _names_in(f"{self._folder}/metadata"))):
            self._refuse_table("an Iceberg", "metadata")
        if ".hoodie" in names or any(name.startswith(".hoodie_partition_metadata") for name in names):
            self._refuse_table("a Hudi", ".hoodie")
        if {"snapshot", "manifest", "schema"} <= set(names):
            self._refuse_table("a Paimon", "snapshot")
        if any(name.startswith("ducklake-") and name.endswith(".parquet") for name in names):
            self._refuse_table("a DuckLake", "ducklake")
        if any(map(_ACID.fullmatch, names)):
            self._refuse_table("a transactional Hive (ACID)", "acid")

    def _refuse_table(self, kind: str, name: str) -> None:
        cause = (
            f"it holds {kind} table, whose log is not read, so deleted and uncommitted rows would become records. "
            "Export the table as plain Parquet or as Delta."
        )
        self._account.refuse(name, self._place, cause)

    def _refuse_missing(self, path: str) -> None:
        name = shown_name(self._base, path)
        self._account.refuse(
            name, self._place, f"the table's log lists {name}, which is not in it. Copy the table again."
        )
