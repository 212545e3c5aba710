"""Parquet, read by row groups."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.records import storage
from shardwright.records.errors import DataError
from shardwright.transforms.columns import from_arrow
from shardwright.transforms.columns.batch import BATCH_BYTES, BATCH_RECORDS, Batch
from shardwright.transforms.columns.selection import unsupported
from shardwright.transforms.columns.uneven import uneven_names
from shardwright.transforms.inference.observation import Observation, observe_batch, observe_integers
from shardwright.transforms.inference.survey import Survey
from shardwright.transforms.sources.growth import check_growth
from shardwright.transforms.sources.listing import Input
from shardwright.transforms.sources.reader import RANGE_BYTES, Range, Reader, Work

_ENOUGH_GROUPS = 8  # a file with fewer has its large row groups cut up, so that every worker gets work


class _Where(NamedTuple):
    group: int
    unpacked: str | None = None  # an Arrow file with these rows of the group


class ParquetReader(Reader):
    suffixes = (".parquet", ".parq", ".pq")
    has_headers = True

    def cut(self, file: Input) -> Iterator[Range]:
        ranges, start, unpacked = list[Range](), 0, 0
        with self._open(file) as parquet:
            for group in range(parquet.num_row_groups):
                rows, size = parquet.metadata.row_group(group).num_rows, self._size(parquet, group)
                unpacked += size
                if rows > 1:  # one row alone is held to the limit on a record
                    check_growth(file.name, file.size, unpacked, self.job.settings.limits.growth)
                whole = Range(file, start, rows, size, file.split, _Where(group))
                is_large = size > 4 * RANGE_BYTES and parquet.num_row_groups < _ENOUGH_GROUPS and rows > 1
                ranges += self._unpack(parquet, whole) if is_large and self.job.request.limit is None else [whole]
                start += rows
        return iter(ranges)

    def observe(self, work: Work, survey: Survey) -> None:
        may_be_uneven = False
        for file in dict.fromkeys(piece.input for piece in work.ranges):
            with self._open(file) as parquet:
                fields, ranges = list(parquet.schema_arrow), _integer_ranges(parquet)
            for name, kind, shape in (
                one for field in fields for one in from_arrow.describe_type(field.name, field.type)
            ):
                if self.selection.wants(name):
                    dtype = from_arrow.dtype_name(kind)
                    if dtype is None:
                        raise unsupported(file.name, name, kind)
                    seen = (
                        Observation()
                        if pa.types.is_null(kind) and not shape
                        else Observation.from_header(dtype, shape, file.name)
                    )
                    for bounds in ranges.get(name, ()) if "int" in dtype else ():
                        observe_integers(np.array(bounds, object), seen)
                    survey.add(work.number, {name: seen})
                    may_be_uneven |= None in shape[1:]
        for batch in self.read_work(work) if may_be_uneven else ():  # which no header shows
            own = observe_batch(batch) if uneven_names(batch) else {}
            survey.add(work.number, {name: seen for name, seen in own.items() if seen.uneven})

    def read(self, piece: Range) -> Iterator[Batch]:
        file, start = piece.input, piece.first_row
        origin = file.origin("row")
        with self._open(file) as parquet:
            if piece.rows == 1 and not piece.detail.unpacked and piece.size > self.record_limit:
                batch = Batch.of(origin, np.array([start]), piece.split)
                batch.faults.append(self.too_large(0, piece.size))
                yield batch
                return
            skipped = set(parquet.schema_arrow.names) - set(self._wanted(parquet))
            for table in self._tables(parquet, piece):
                batch = Batch.of(origin, np.arange(start, start + len(table)), piece.split)
                batch.skipped |= skipped
                from_arrow.add_arrow_columns(batch, table, self.selection, hands_over=bool(self.source.preprocess))
                start += len(table)
                yield batch

    def _tables(self, parquet: pq.ParquetFile, piece: Range) -> Iterator[pa.RecordBatch]:
        if piece.detail.unpacked:
            yield from pa.ipc.open_stream(storage.open_arrow(piece.detail.unpacked))
        elif piece.rows:
            rows = max(1, min(BATCH_RECORDS, BATCH_BYTES * piece.rows // max(1, piece.size)))
            yield from parquet.iter_batches(rows, [piece.detail.group], self._wanted(parquet), use_threads=False)

    def _unpack(self, parquet: pq.ParquetFile, whole: Range) -> Iterator[Range]:
        """A row group can be decoded only from its start, so it is streamed once into files that are ranges."""
        tables, start = self._tables(parquet, whole), whole.first_row
        for first in tables:
            path = self.scratch_for(whole.input, f"{start}.arrows")
            rows, size, table = 0, 0, first
            with storage.create(path) as stream, pa.ipc.new_stream(stream, first.schema) as writer:
                while table is not None:
                    writer.write_batch(table)
                    rows, size = rows + len(table), size + table.nbytes
                    table = next(tables, None) if size < RANGE_BYTES else None
            yield Range(whole.input, start, rows, size, whole.split, _Where(whole.detail.group, path))
            start += rows

    def _wanted(self, parquet: pq.ParquetFile) -> list[str]:
        return [name for name in parquet.schema_arrow.names if self.selection.wants(name)]

    def _size(self, parquet: pq.ParquetFile, group: int) -> int:
        """The wanted columns' size once decoded, roughly: a dictionary can make the stored size far smaller."""
        metadata, wanted = parquet.metadata.row_group(group), self._wanted(parquet)
        prefixes = tuple(f"{name}." for name in wanted)
        chunks = map(metadata.column, range(metadata.num_columns))
        return sum(
            max(chunk.total_uncompressed_size, chunk.num_values * (1 if chunk.physical_type == "BOOLEAN" else 4))
            for chunk in chunks
            if f"{chunk.path_in_schema}.".startswith(prefixes)
        )

    @contextlib.contextmanager
    def _open(self, file: Input) -> Iterator[pq.ParquetFile]:
        with storage.open_file(file.path) as stream:
            try:
                parquet = pq.ParquetFile(
                    stream, buffer_size=storage.CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True
                )
                names = parquet.schema_arrow.names
                if twice := {name for name in names if names.count(name) > 1 and self.selection.wants(name)}:
                    raise DataError(f"{file.name} has two columns named {min(twice)!r}. Rename one of them.")
                yield parquet
            except (pa.ArrowException, OSError, UnicodeError) as error:
                if getattr(error, "errno", None):
                    raise  # the disk's fault, not the file's
                raise DataError(
                    f"{file.name}: it is not a whole Parquet file ({str(error).strip()}). "
                    "Check `source.format`, or copy or save it again."
                ) from None


def _integer_ranges(parquet: pq.ParquetFile) -> dict[str, list[tuple[int, int]]]:
    """The least and greatest value of each 64-bit column in each row group, where the file states them."""
    ranges = defaultdict(list)
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            known = chunk.statistics if chunk.physical_type == "INT64" else None
            if known and known.has_min_max and known.logical_type.type in ("NONE", "INT"):
                ranges[re.sub(r"\.list\.\w+", "", chunk.path_in_schema).replace(".", "/")].append(
                    (known.min, known.max)
                )
    return ranges
