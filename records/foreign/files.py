"""Finds the TFRecord files that some paths mean, and the gaps in their numbering."""

import contextlib
import itertools
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, counted, some_of
from shardwright.records.foreign.salvage import find_compression, find_headers
from shardwright.records.manifest import MANIFEST, Manifest, read_manifest
from shardwright.records.storage.finding import expand, files_below, natural_order, split_glob
from shardwright.records.validation.inflating import Decompressed
from shardwright.records.validation.problems import Problem
from shardwright.records.versions import LATEST, latest_version

_NAMED = re.compile(
    r"[._-](tf_?records?|tfrec|tfr|records?)([._-]\d+(-of-\d+)?)?(\.(gz|gzip|zlib|zz|z))?$", re.IGNORECASE
)
_OTHER = re.compile(
    r"\.(idx|index|tfindex|json|jsonl|txt|pbtxt|csv|md|ya?ml|xml|html|py|log|crc|jpe?g|png|parquet|np[yz])$",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})-of-([0-9]{1,9})((?![0-9]).*)", re.DOTALL)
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
            own = [
                one
                for match in expand(root, parts)
                for one in (files_below(match) if storage.is_folder(match) else [match])
            ]
        if not own:
            names = some_of(storage.list_names(root), 8) or "nothing"
            raise ConfigError(f"{pattern} matches no file. {root} holds {names}.")
        roots.append(root)
        found |= dict.fromkeys(sorted(own, key=natural_order))
    is_named = len(patterns) == 1 and list(found) == [storage.resolve(patterns[0])]
    paths, unknown = (list(found), []) if is_named else choose_tfrecords(list(found))
    shared = itertools.takewhile(
        lambda parts: len(set(parts)) == 1, zip(*(one.split("/") for one in roots), strict=False)
    )
    files = Files("/".join(parts[0] for parts in shared) or "/", paths, [], is_named)
    if not paths:
        raise ConfigError(
            f"{' '.join(patterns)} holds no TFRecord file, going by names and first bytes, and no dataset. "
            f"It has {some_of(map(files.name_of, found), 5)}. To check one of those anyway, name it alone."
        )
    if unknown:
        files.warnings.append(f"Left out, as no TFRecord files: {some_of(map(files.name_of, unknown), 5)}")
    return files


def choose_tfrecords(paths: list[str]) -> tuple[list[str], list[str]]:
    """The TFRecord files, and those of no known kind. Of a dataset, the published version's shards count alone."""
    versions = [posixpath.dirname(path) for path in paths if path.endswith(f"/{MANIFEST}")]
    roots = {posixpath.dirname(path) for path in paths if path.endswith(f"/{LATEST}")}
    unwanted, shards = [f"{root}/{name}" for root in roots for name in (LATEST, "HOLD")], set[str]()
    for folder in filter(is_dataset, versions):
        unwanted.append(f"{folder}/")
        if (root := posixpath.dirname(folder)) not in roots or latest_version(root) == posixpath.basename(folder):
            shards |= {f"{folder}/{shard.file}" for shard in read_manifest(folder).shards}
    others = [path for path in paths if not path.startswith(tuple(unwanted)) and not _OTHER.search(path)]
    chosen = {path for path in others if _NAMED.search(path) or _has_records(path)}
    # A file that is damaged or empty is known by its siblings.
    families = set(map(_family, chosen))
    chosen |= {path for path in others if _family(path) in families or ("-of-" in path and not storage.size(path))}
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


def check_numbering(files: Files) -> Iterator[Problem]:
    """Of the sets such as `train-00003-of-00012` that the files belong to, as far as their folders hold them."""
    sets = defaultdict[tuple[str, str, str], dict[str, None]](dict)
    for folder, name in map(posixpath.split, files.paths):
        if match := _NUMBERED.fullmatch(name):
            sets[folder, match[1], match[4]][match[3]] = None
    listed = {
        folder: list(filter(None, map(_NUMBERED.fullmatch, storage.list_names(folder))))
        for folder in {key[0] for key in sets}
    }
    for (folder, stem, suffix), totals in sets.items():
        start = files.name_of(f"{folder}/{stem}")
        for total in totals:
            own = [one[2] for one in listed[folder] if (one[1], one[3], one[4]) == (stem, total, suffix)]
            numbers, count = set(map(int, own)), int(total)
            first = int(count in numbers and 0 not in numbers)  # some writers count from 1
            if missing := count - sum(first <= number < first + count for number in numbers):
                absent = itertools.islice((n for n in range(first, first + count) if n not in numbers), 5)
                names = [f"{number:0{len(own[0])}d}-of-{total}" for number in absent]
                more = f" and {missing - len(names):,} more" if missing > len(names) else ""
                message = (
                    f"the set is incomplete. It lacks {missing:,} of its {counted(count, 'file')}: "
                    f"{', '.join(names)}{more}. The job that wrote it, or a copy, may have stopped early."
                )
                yield Problem.of_file(start + names[0] + suffix, message)
        if len(totals) > 1:
            message = f"sets of {' and of '.join(str(int(total)) for total in totals)} files share this name."
            yield Problem.of_file(f"{start}*{suffix}", f"{message} One is likely left from an earlier run: remove it.")


def _family(path: str) -> str:
    folder, name = posixpath.split(path)
    return f"{folder}/{re.sub('[0-9]+', '0', name)}"


def _has_records(path: str) -> bool:
    buffer = memoryview(bytearray(_SNIFFED_BYTES))
    with storage.open_file(path) as stream:
        start = bytes(buffer[: Decompressed(stream, find_compression(path)).readinto(buffer)])  # type: ignore[arg-type]
    is_archive = start[:2] == b"PK" or start[257:262] == b"ustar"  # which can hold them as they are
    return len(find_headers(start)) > 0 and not is_archive
