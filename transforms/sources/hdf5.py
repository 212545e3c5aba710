"""HDF5. Each dataset is a column, named by its path in the file."""

import contextlib
import importlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from shardwright.records import storage
from shardwright.records.dtypes import Array
from shardwright.records.errors import DataError
from shardwright.transforms.columns.selection import exclusion
from shardwright.transforms.sources.arrays import ArrayReader
from shardwright.transforms.sources.listing import Input
from shardwright.transforms.sources.ragged import StoredArray

with contextlib.suppress(ImportError):  # further compression filters, which each worker process needs for itself
    importlib.import_module("hdf5plugin")

_MANY_GROUPS = 8


class _Dataset:
    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
        strings = h5py.check_string_dtype(dataset.dtype)
        self._is_text = strings is not None and strings.encoding == "utf-8"
        self.shape: tuple[int, ...] = dataset.shape + dataset.dtype.shape
        self.dtype: np.dtype[Any] = np.dtype(object) if self._is_text else dataset.dtype.base

    def read_rows(self, start: int, stop: int) -> Array:
        return self._read(slice(start, stop))

    def read_all(self) -> Array:
        return self._read(Ellipsis)

    def _read(self, index: Any) -> Array:
        dataset = self._dataset.asstr(errors="surrogateescape") if self._is_text else self._dataset
        return np.asarray(dataset[index], self.dtype)


class Hdf5Reader(ArrayReader):
    suffixes = (".h5", ".hdf5", ".hdf", ".he5")
    mark = b"\x89HDF"

    def find_inputs(self) -> list[Input]:
        files, names = super().find_inputs(), list[str]()
        if self.source.records == "rows" and self.selection.takes_others and not self.source.preprocess:
            with contextlib.suppress(DataError), self.open(files[0]) as arrays:  # it comes again if the file is read
                names = [name for name in arrays if "/" in name and self.selection.is_other(name)]
        for member, groups in Counter(name.rpartition("/")[2] for name in names).most_common(1):
            if groups >= _MANY_GROUPS:
                self.warnings.append(
                    f"{files[0].name} has {groups:,} groups with a dataset {member!r}, and each dataset is stored as a "
                    "feature of its own. If a group is one record, read the file with `format: python`."
                )
        return files

    @contextlib.contextmanager
    def open(self, file: Input) -> Iterator[dict[str, StoredArray]]:
        with storage.open_file(file.path) as stream:
            try:
                with h5py.File(stream, "r") as root:
                    yield dict(self._datasets(file, root, "", []))
            except (OSError, KeyError, RuntimeError) as error:
                if getattr(error, "filename", None):
                    raise  # the store's fault, not the file's
                raise DataError(
                    f"{file.name}: HDF5 cannot read it ({error}). Check `source.format`, or copy or save it again."
                ) from None

    def _datasets(
        self, file: Input, group: h5py.Group, prefix: str, above: list[h5py.Group]
    ) -> Iterator[tuple[str, StoredArray]]:
        for key in group:
            if isinstance(key, bytes):  # which h5py lists, but cannot open
                raise DataError(f"{file.name}: the name {key!r} in /{prefix} is not UTF-8. Save it under another.")
            name = prefix + key
            item = None if isinstance(group.get(key, getlink=True), h5py.ExternalLink) else group.get(key)
            if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
                if self.selection.wants(name):
                    raise DataError(
                        f"{file.name}: {name} points to another file or to nothing, and is not followed. "
                        f"Leave it out with {exclusion(name)}, or copy its data into the file."
                    )
            elif isinstance(item, h5py.Dataset) and item.shape is not None:
                try:
                    yield name, _Dataset(item)
                except UnicodeDecodeError as error:  # so h5py cannot give its dtype
                    if self.selection.wants(name):
                        raise DataError(
                            f"{file.name}: the field name {error.object!r} in {name} is not UTF-8. "
                            f"Save it under another, or leave it out with {exclusion(name)}."
                        ) from None
            elif isinstance(item, h5py.Group) and item not in (group, *above):
                yield from self._datasets(file, item, f"{name}/", [*above, group])
