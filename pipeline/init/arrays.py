"""Drafts for npy, npz and HDF5 files, in which a record may be a row or a file."""

import contextlib
import math
import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from shardwright.pipeline.init.drafts import Draft, Listing, common_folder, splits_of
from shardwright.records import storage
from shardwright.records.errors import DataError, some_of
from shardwright.records.names import SPLIT_WORD
from shardwright.sources import reader_class
from shardwright.sources.npy import NpyArray
from shardwright.sources.npz import open_zip

_ALSO_HDF5 = (".mat", ".nc", ".h5ad")
_MANY_FILES, _FEW_COLUMNS = 20, 6
_PART = re.compile(r"(?i)part|shard|chunk|batch|-of-")
_ROLE = re.compile(r"(?i)[xy]|(input|output|target|label|image|mask|feature|source|noisy|clean)s?")
_AS_ROWS = {"records": "Each row of the first axis is a record. If a whole file is one, say `files`."}
_AS_FILES = {"records": "Each file is one record. If the first axis counts records, say `rows`."}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # "object" if it is pickled

    @property
    def rows(self) -> int | None:
        return self.shape[0] if self.shape else None


def array_drafts(listing: Listing) -> Iterator[list[Draft]]:
    yield from _npy_drafts(listing)
    for name, kind, look in (("npz", "NumPy archives", _npz_headers), ("hdf5", "HDF5", _hdf5_headers)):
        suffixes, alike = reader_class(name).suffixes, dict[Hashable, tuple[dict[str, _Header], list[str]]]()
        for files in listing.families(listing.ending(*suffixes)):
            headers = look(files[0])
            key = frozenset((array, len(header.shape)) for array, header in headers.items())
            alike.setdefault(key, (headers, []))[1].extend(files)
        for headers, files in alike.values():
            draft = Draft(kind, {"format": name, "path": listing.spell_all(files, suffixes)}, files)
            yield _container_ways(draft, headers)
    for files in listing.families(listing.ending(*_ALSO_HDF5)):
        if _hdf5_headers(files[0]):  # older files with these suffixes are of other formats
            path = replace(listing, is_whole=False).spell_all(files, _ALSO_HDF5)  # a folder would not give them
            yield _both_ways(Draft("HDF5", {"format": "hdf5", "path": path}, files))[: len(files)]


def _container_ways(draft: Draft, headers: dict[str, _Header]) -> list[Draft]:
    """As it is, and then without its constants. Any other array that does not fit may say how to read the rest."""
    rows = draft.but(_AS_ROWS, records="rows")
    ways = [rows] if len(draft.files) == 1 and any(one.rows for one in headers.values()) else _both_ways(draft)
    if constants := _constants(headers):
        remark = f"Left out, as they are references or have no row for each record: {some_of(constants)}."
        ways.insert(1 if ways[0] == rows and len(draft.files) < 3 else 2, rows.setting("exclude", constants, remark))
    pickled = [name for name in constants if headers[name].dtype == "object"]
    remark = f"Left out, as pickles are never loaded: {some_of(pickled)}."
    return [way.setting("exclude", pickled, remark) if pickled and not way.settings else way for way in ways]


def _constants(headers: dict[str, _Header]) -> list[str]:
    """Such as a rate, the names of classes, or a mean for each column. Integers may be offsets or indices."""
    values = Counter[int | None]()
    for header in headers.values():
        values[header.rows] += math.prod(header.shape)
    usual = max(values, key=values.__getitem__, default=None)
    has_splits = len({word[1].lower() for name in headers if (word := SPLIT_WORD.search(name))}) > 1
    data = {name for name, one in headers.items() if (SPLIT_WORD.search(name) if has_splits else one.rows == usual)}
    sizes = {1, *(size for name in data for size in headers[name].shape[1:])}
    return [
        name
        for name, (shape, kind) in headers.items()
        if name not in data
        if math.prod(shape) == 1
        or (kind not in ("i", "u") and sizes.issuperset(shape))
        or (kind in ("O", "S", "U", "object") and 2 * math.prod(shape) <= (usual or 0))
    ]


def _both_ways(draft: Draft, *, prefers_files: bool = False) -> list[Draft]:
    ways = [draft.but(_AS_ROWS, records="rows"), draft.but(_AS_FILES, records="files")]
    is_many = len(draft.files) >= _MANY_FILES and not _PART.search(posixpath.basename(draft.files[0]))
    return ways[::-1] if prefers_files or is_many else ways


def _npy_drafts(listing: Listing) -> Iterator[list[Draft]]:
    alike, families = dict[Hashable, list[str]](), listing.families(listing.ending(".npy"))
    headers = [_npy_header(files[0]) for files in families]
    is_few = len(families) <= _FEW_COLUMNS and all(len(files) <= len(splits_of(files) or [""]) for files in families)
    are_columns = is_few and len({header.rows for header in headers}) == 1
    for files, header in zip(families, headers, strict=True):
        name, width = _column_name(files, listing), header.shape[1:][-1:]
        key = header.dtype, len(header.shape), width, name if are_columns or _ROLE.fullmatch(name) else ""
        alike.setdefault(key, []).extend(files)
    if len(alike) > 1 and (joined := _side_by_side(list(alike.values()), listing)):
        yield _both_ways(joined)
        return
    for files in alike.values():
        draft = Draft("NumPy arrays", {"format": "npy", "path": listing.spell_all(files, (".npy",))}, files)
        shapes = {_npy_header(file).shape[1:] for file in files[:: 1 + len(files) // _MANY_FILES]}
        yield [_with_labels(way, listing) for way in _both_ways(draft, prefers_files=len(shapes) > 1)]


def _side_by_side(groups: list[list[str]], listing: Listing) -> Draft | None:
    """Such as x_train.npy with y_train.npy, or images/1.npy with masks/1.npy."""
    by_name = {_column_name(files, listing): splits_of(files) or {"": files} for files in groups}
    counts = {tuple((split, len(files)) for split, files in own.items()) for own in by_name.values()}
    rows = {_npy_header(files[0]).rows for files in groups}
    if len(by_name) < len(groups) or len(counts) > 1 or (len(rows) > 1 and len(groups[0]) < _MANY_FILES):
        return None
    columns = {
        split: {name: listing.spell_all(own[split], (".npy",)) for name, own in by_name.items()}
        for split, _ in counts.pop()
    }
    if not all(isinstance(path, str) for own in columns.values() for path in own.values()):
        return None
    source = {"format": "npy", "columns": columns.get("", columns)}
    remark = {"columns": "Each array is a feature. If they are parts of one, give their folder as `path` instead."}
    return Draft("NumPy arrays side by side", source, [file for files in groups for file in files], remarks=remark)


def _column_name(files: list[str], listing: Listing) -> str:
    for part in reversed(listing.inside(files[0]).removesuffix(".npy").split("/")):
        name = re.sub(r"\d+" if len(files) > 1 else "^$", "", SPLIT_WORD.sub("", part))
        name = re.sub(r"[\W_]+", "_", name).strip("_")
        if name and all(name.split("_")[0] in listing.inside(file) for file in files):
            return name
    return "data"


def _with_labels(draft: Draft, listing: Listing) -> Draft:
    """Files in a folder a class."""
    by_split, paths = splits_of(draft.files), {}
    by_split = by_split if len(by_split) > 1 else {"": draft.files}
    for split, files in by_split.items():
        root = common_folder(files)
        folders = {posixpath.dirname(file).removeprefix(root) for file in files}
        is_by_class = len(folders) > 1 and all(re.fullmatch("/[^/=]+", folder) for folder in folders)
        if not (is_by_class and listing.spell_all(files, (".npy",)) == listing.spell(root)):
            return draft
        paths[split] = f"{listing.spell(root)}/{{folder}}/*.npy"
    return draft.but({"path": "The name of each file's folder is stored as `folder`."}, path=paths.get("", paths))


def _npy_header(path: str) -> _Header:
    with contextlib.suppress(DataError), storage.open_file(path) as stream:  # the trial will say why
        return _header(NpyArray(stream, storage.size(path), path))
    return _Header((), "")


def _header(array: NpyArray) -> _Header:
    return _Header(array.shape, "object" if array.dtype.hasobject else array.dtype.kind)


def _npz_headers(path: str) -> dict[str, _Header]:
    with contextlib.suppress(DataError), storage.open_file(path) as stream, open_zip(stream, path) as archive:
        return {
            member.filename.removesuffix(".npy"): _header(NpyArray(archive.open(member), member.file_size, path))
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
    return {}


def _hdf5_headers(path: str) -> dict[str, _Header]:
    import h5py

    headers = {}

    def note(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            headers[name] = _Header(() if h5py.check_ref_dtype(item.dtype) else item.shape, item.dtype.kind)

    with contextlib.suppress(OSError, KeyError, RuntimeError), storage.open_file(path) as raw, h5py.File(raw) as root:
        root.visititems(note)
    return headers
