"""Writes the tables beside the shards that have a row for each input, record or reject.

It also finds what only all of their rows together show: inputs that have changed, and images that leak. Rows that must
meet are hashed into groups, so that no task holds more than one group.
"""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.builder.examples import Examples
from shardwright.builder.inputs import fingerprint_own_files
from shardwright.builder.ledger import LEDGER, LEDGER_SCHEMA, PLACED
from shardwright.builder.rows import Rows, table_of_lines, write_rows
from shardwright.builder.run import Run
from shardwright.builder.shuffle.keys import hash_texts
from shardwright.builder.stats import EncodeStats
from shardwright.columns.scratch_tables import (
    TableRef,
    count_groups,
    read_joined,
    read_tables,
    write_groups,
    write_table,
)
from shardwright.records import storage
from shardwright.records.inputs import INPUTS, INPUTS_SCHEMA, inputs_table, read_inputs
from shardwright.records.manifest import CHANGES, LEAKS, REJECTS, StoredFile
from shardwright.sources.files.changing import changed_error

_PUBLISHED = "published inputs"
_ROW_GROUP = 1 << 16


@dataclass
class Lineage:
    files: list[StoredFile] = field(default_factory=list)
    inputs: dict[str, Examples] = field(
        default_factory=lambda: {how: Examples() for how in ("added", "removed", "changed")}
    )
    leaks: Examples = field(default_factory=Examples)  # images whose bytes are in more than one split
    repeats: Examples = field(default_factory=Examples)  # images that have several records in one split

    def merge(self, other: "Lineage") -> None:
        for how, paths in other.inputs.items():
            self.inputs[how].merge(paths)
        self.leaks.merge(other.leaks)
        self.repeats.merge(other.repeats)


def list_known_inputs(run: Run, _: EncodeStats | None) -> Iterator[Rows]:
    """The published inputs. And the user's own files again, now that all is encoded, so that a change in them shows."""
    yield Rows(INPUTS, -1, write_table(run.new_scratch("rows"), inputs_table(fingerprint_own_files(run.request))))
    if run.compares_inputs and run.previous:
        for part, batch in enumerate(read_inputs(str(run.previous_folder), run.previous)):
            yield Rows(_PUBLISHED, part, write_table(run.new_scratch("rows"), batch))


def hash_into_groups(some: Iterable[Rows], run: Run, stats: EncodeStats | None) -> Iterator[Rows]:
    """Inputs by their paths, and stored images by their bytes. All other rows pass on as they are."""
    records = max(stats.read if stats else 0, run.previous.counts.read if run.previous else 0)
    has_files = run.settings.has_images or run.settings.has_linked_files
    groups, refs = count_groups(2 * (run.inputs.count + (records if has_files else 0))), defaultdict(list)
    for rows in some:
        if rows.table not in (INPUTS, _PUBLISHED):
            yield rows
        if rows.table in (INPUTS, _PUBLISHED) or (rows.table == LEDGER and run.settings.has_images):
            refs[PLACED if rows.table == LEDGER else rows.table].append(rows.ref)
    for name, own in refs.items():
        if groups == 1 or not any(ref.rows for ref in own):
            yield from (Rows(name, 0, ref) for ref in own)
            continue
        table = _placed(own) if name == PLACED else read_joined(own, INPUTS_SCHEMA)
        hashes = table["number"].to_numpy() if name == PLACED else hash_texts(table["path"].to_pylist())
        written = write_groups(run.new_scratch("rows"), table, hashes % np.uint64(groups))
        yield from (Rows(name, 0, ref, group) for group, ref in written)


def compare_group(group: Iterable[Rows], run: Run) -> Iterator[Rows | Lineage]:
    refs, lineage = defaultdict(list), Lineage()
    for rows in group:
        if rows.table in (INPUTS, _PUBLISHED, PLACED):
            refs[rows.table].append(rows.ref)
        else:
            yield rows
    inputs, before = read_joined(refs[INPUTS], INPUTS_SCHEMA), read_joined(refs[_PUBLISHED], INPUTS_SCHEMA)
    new, positions = dict[str, str](), dict[str, int]()
    for at, (path, fingerprint) in enumerate(_fingerprints(inputs)):
        if new.setdefault(path, fingerprint) != fingerprint:
            raise changed_error(path)
        positions[path] = at
    if run.compares_inputs:
        old = dict(_fingerprints(before))
        lineage.inputs["added"].add(new.keys() - old.keys())
        lineage.inputs["removed"].add(old.keys() - new.keys())
        lineage.inputs["changed"].add(path for path in new.keys() & old.keys() if new[path] != old[path])
    inputs = inputs.take(np.array([positions[path] for path in sorted(positions)], np.int64))
    leaks = table_of_lines(_find_leaks(_placed(refs[PLACED]), lineage))
    yield from write_rows(run.new_scratch("rows"), rows.group, {INPUTS: inputs, LEAKS: leaks})
    yield lineage


def write_lineage(items: Iterable[Rows | Lineage], run: Run) -> Iterator[Lineage]:
    lineage, parts = Lineage(), list[Rows]()
    for item in items:
        if isinstance(item, Rows):
            parts.append(item)
        else:
            lineage.merge(item)
    parts.sort(key=lambda rows: (rows.order, rows.ref.start))
    files = [
        REJECTS,
        *([CHANGES, LEAKS] if run.settings.has_images else []),
        *([LEDGER] if run.config_hashes else []),
        INPUTS,
    ]
    for file in files:
        tables = read_tables(rows.ref for rows in parts if rows.table == file)
        with storage.create(path := posixpath.join(run.folder, file)) as stream:
            if file in (LEDGER, INPUTS):
                write_parquet(stream, tables, LEDGER_SCHEMA if file == LEDGER else INPUTS_SCHEMA)
            else:
                stream.writelines(b"".join(table["line"].to_pylist()) for table in tables)
        lineage.files.append(StoredFile(file=file, bytes=storage.size(path), checksum=storage.checksum(path)))
    yield lineage


def write_parquet(stream: BinaryIO, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    with pq.ParquetWriter(stream, schema, compression="zstd", use_dictionary=False, write_page_checksum=True) as writer:
        held = schema.empty_table()
        for table in tables:
            if len(held := pa.concat_tables([held, table])) >= _ROW_GROUP:
                writer.write_table(held.combine_chunks())
                held = schema.empty_table()
        writer.write_table(held.combine_chunks())


def _fingerprints(inputs: pa.Table) -> Iterable[tuple[str, str]]:
    return zip(inputs["path"].to_pylist(), inputs["fingerprint"].to_pylist(), strict=True)


def _placed(refs: list[TableRef]) -> pa.Table:
    tables = (table.filter(pc.equal(table["what"], PLACED)) for table in read_tables(refs))
    return pa.concat_tables([LEDGER_SCHEMA.empty_table(), *tables])


def _find_leaks(placed: pa.Table, lineage: Lineage) -> list[str]:
    """The lines of their list."""
    _, owners, counts = np.unique(placed["number"].to_numpy(), return_inverse=True, return_counts=True)
    by_hash = defaultdict(list)
    for image in placed.filter(counts[owners] > 1).to_pylist():
        by_hash[image["number"]].append((image["split"], image["image"]))
    lineage.repeats.add({name for same in by_hash.values() for (_, name), n in Counter(same).items() if n > 1})
    leaks = sorted(sorted(same) for same in by_hash.values() if len({split for split, _ in same}) > 1)
    lineage.leaks.add(" and ".join(f"{name} in {split}" for split, name in same[:3]) for same in leaks)
    return [json.dumps({"images": [{"split": split, "image": name} for split, name in same]}) for same in leaks]
