"""Finds the TFRecord files that some paths mean."""

import contextlib
import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.inspection.foreign.salvage import find_compression, find_headers
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, some_of
from shardwright.records.manifest import MANIFEST, Manifest, read_manifest
from shardwright.records.reading.inflating import read_start
from shardwright.records.storage.finding import expand, files_below, natural_order, split_glob
from shardwright.records.versions import HOLD, LATEST, WITHDRAWN, latest_version

_NAMED = re.compile(
    r"[._-](tf_?records?|tfrec|tfr|records?)([._-]\d+(-of-\d+)?)?(\.(gz|gzip|zlib|zz|z))?$", re.IGNORECASE
)
_OTHER = re.compile(
    r"\.(idx|index|tfindex|json|jsonl|txt|pbtxt|csv|md|ya?ml|xml|html|py|log|crc|jpe?g|png|parquet|np[yz])$",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"/beam-temp-|\.(tmp|temp|part|partial|incomplete\w*|crdownload)$")
_SNIFFED_BYTES = 1 << 16


@dataclass(frozen=True)
class Files:
    root: str  # the folder that holds them all
    paths: list[str]
    warnings: list[str]
    is_named: bool = False  # it is one file, which was asked for alone

    def name_of(self, path: str) -> str:
        return path.removeprefix(self.root).lstrip("/")

    @property
    def place(self) -> str:
        return self.paths[0] if len(self.paths) == 1 else self.root


def find_files(patterns: Sequence[str]) -> Files:
    """Each is a file, a folder, a glob or a dataset. One file that is named alone is taken whatever it holds."""
    found, roots = dict[str, None](), []
    for pattern in patterns:
        if storage.is_file(path := storage.resolve(pattern)):
            root, own = posixpath.dirname(path), [path]
        else:
            root, parts = split_glob(path)
            own = [one for at in expand(root, parts) for one in (files_below(at) if storage.is_folder(at) else [at])]
        if not own:
            names = some_of(storage.list_names(root), 8) or "nothing"
            raise ConfigError(f"{pattern} matches no file. {root} holds {names}.")
        roots.append(root)
        found |= dict.fromkeys(sorted(own, key=natural_order))
    is_named = len(patterns) == 1 and list(found) == [storage.resolve(patterns[0])]
    paths, unknown = (list(found), []) if is_named else choose_tfrecords(list(found))
    shared = posixpath.commonprefix([one.split("/") for one in roots])  # by parts, and `commonpath` breaks a URL
    files = Files("/".join(shared) or "/", paths, [], is_named)
    if not paths:
        raise ConfigError(
            f"{' '.join(patterns)} holds no TFRecord file, going by names and first bytes, and no dataset. "
            f"It has {some_of(map(files.name_of, found), 5)}. To check one of those anyway, name it alone."
        )
    if unknown:
        names = some_of(map(files.name_of, unknown), 5)
        files.warnings.append(f"Left out, as unfinished or no TFRecord files: {names}")
    return files


def choose_tfrecords(paths: list[str]) -> tuple[list[str], list[str]]:
    """The TFRecord files, and those of no known kind. Of a dataset, the published version's shards count alone."""
    versions = [posixpath.dirname(path) for path in paths if path.endswith(f"/{MANIFEST}")]
    roots = {posixpath.dirname(path) for path in paths if path.endswith(f"/{LATEST}")}
    unwanted, shards = [f"{root}/{name}" for root in roots for name in (LATEST, HOLD, WITHDRAWN)], set[str]()
    for folder in filter(is_dataset, versions):
        unwanted.append(f"{folder}/")
        if (root := posixpath.dirname(folder)) not in roots or latest_version(root) == posixpath.basename(folder):
            shards |= {f"{folder}/{shard.file}" for shard in read_manifest(folder).shards}
    others = [path for path in paths if not path.startswith(tuple(unwanted)) and not _OTHER.search(path)]
    chosen = {path for path in others if _NAMED.search(path) or _has_records(path)}
    # A file that is damaged or empty is known by its siblings.
    families = set(map(_family, chosen))
    chosen |= {path for path in others if _family(path) in families or ("-of-" in path and not storage.size(path))}
    chosen -= {path for path in chosen if _UNFINISHED.search(path)}
    return [path for path in paths if path in chosen or path in shards], [path for path in others if path not in chosen]


def is_dataset(path: str) -> bool:
    """Whether it is the root or a version of one that Shardwright built, be it sound or not."""
    if storage.is_file(f"{path}/{LATEST}"):
        return True
    if not storage.is_file(manifest := f"{path}/{MANIFEST}"):
        return False
    if storage.is_folder(f"{path}/origins"):
        return True
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return {"format_version", "schema", "splits"} <= set(json.loads(storage.read(manifest)))
    return False


def manifest_of(paths: list[str]) -> Manifest | None:
    """That of the one version whose shards they all are."""
    folders = {posixpath.dirname(path) for path in paths}
    if len(folders) == 1 and storage.is_file(f"{(folder := folders.pop())}/{MANIFEST}") and is_dataset(folder):
        with contextlib.suppress(DataError):
            manifest = read_manifest(folder)
            return manifest if {f"{folder}/{shard.file}" for shard in manifest.shards} >= set(paths) else None
    return None


def _family(path: str) -> str:
    folder, name = posixpath.split(path)
    return f"{folder}/{re.sub('[0-9]+', '0', name)}"


def _has_records(path: str) -> bool:
    start = read_start(path, find_compression(path), _SNIFFED_BYTES)
    is_archive = start[:2] == b"PK" or start[257:262] == b"ustar"  # which can hold them as they are
    return len(find_headers(start)) > 0 and not is_archive
