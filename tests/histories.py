"""Inputs that change as people change them, and what must hold of the splits after each change."""

import itertools
import json
import random
import shutil
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pictures import noise, write_coco

SHARES = {"train": 0.6, "validation": 0.25, "test": 0.15}
FORMATS = ("jsonl", "csv", "parquet", "npy", "coco")
CHANGES = ("insert", "delete", "edit", "make_equal", "reorder", "rename", "export_anew", "copy", "add_column")


class History:
    """Files of rows. A row is a list of its content's number, and the split that it was last seen in."""

    def __init__(self, project, format, seed):
        self.project, self.format, self.chance = project, format, random.Random(f"{format} {seed}")
        self.numbers, self.columns, self.published = itertools.count(), 0, {}
        self.files = {self.new_name(): [[next(self.numbers), None] for _ in range(12)] for _ in range(3)}
        self.files[min(self.files)] += [[number, None] for number in range(0, 36, 3)]

    def new_name(self):
        return f"part{self.chance.randrange(10**9)}x"

    def some(self):
        rows = self.files[self.chance.choice(sorted(self.files))]
        return rows, self.chance.sample(range(len(rows)), min(4, len(rows) - 1))

    def insert(self):
        rows, places = self.some()
        for at in [0, *places]:
            rows.insert(at, [next(self.numbers), None])

    def delete(self):
        rows, places = self.some()
        for at in sorted(places, reverse=True):
            del rows[at]

    def edit(self):
        rows, places = self.some()
        for at in places:
            rows[at][0] = next(self.numbers)

    def make_equal(self):
        rows, places = self.some()
        for at in places[:1]:
            rows[at][0] = self.chance.choice(self.rows())[0]

    def reorder(self):
        self.chance.shuffle(self.some()[0])

    def rename(self):
        self.files[self.new_name()] = self.files.pop(self.chance.choice(sorted(self.files)))

    def export_anew(self):
        rows, parts = self.chance.sample(self.rows(), len(self.rows())), self.chance.choice([2, 4])
        self.files = {self.new_name(): rows[part::parts] for part in range(parts)}

    def copy(self):
        self.files[self.new_name()] = [[number, None] for number, _ in self.some()[0][:5]]

    def add_column(self):
        self.columns += 1
        self.reorder()

    def rows(self):
        return [row for name in sorted(self.files) for row in self.files[name]]

    def save(self, **settings):
        """Writes the inputs, and gives the config's arguments."""
        project, format, more = self.project, self.format, range(self.columns)
        shutil.rmtree(project.folder / "in", ignore_errors=True)
        source = {"format": format, "path": f"in/*.{'json' if format == 'coco' else format}"}
        for name, rows in self.files.items():
            numbers = [number for number, _ in rows]
            table = pa.table({"n": numbers, "text": [f"text {n}" for n in numbers]} | {f"c{c}": numbers for c in more})
            if format == "jsonl":
                project.jsonl(table.to_pylist(), f"in/{name}.jsonl")
            elif format == "coco":
                copies = Counter()
                names = [f"{name}-{n}-{copies.update([n]) or copies[n]}.jpg" for n in numbers]
                for file, number in zip(names, numbers, strict=True):
                    project.write(f"in/{file}", noise(seed=number))
                boxes = {file: [[1, 1, 5 + self.columns, 5]] for file in names}
                write_coco(project, boxes, f"in/{name}.json")
            elif format == "npy":
                for column in ("n", *(f"c{c}" for c in more)):
                    np.save(project.path(f"in/{column}/{name}.npy"), np.array([numbers, numbers]).T)
                source = {
                    "path": None,
                    "source": {"columns": {c: f"in/{c}/*.npy" for c in ("n", *(f"c{c}" for c in more))}},
                }
            else:
                (pyarrow.csv.write_csv if format == "csv" else pq.write_table)(
                    table, project.path(f"in/{name}.{format}")
                )
        return {"format": format, **source, "splits": SHARES, **settings}

    def placed(self, dataset):
        """For each record by its origin: its split, and its values."""
        found = {}
        for split, own in dataset.manifest["splits"].items():
            origins = [pq.read_table(dataset.folder / shard["origins"]["file"]).to_pylist() for shard in own["shards"]]
            for origin, record in zip(itertools.chain(*origins), dataset.records(split), strict=True):
                (name,) = (name for name in self.files if name in origin["file"])
                values = json.dumps(
                    {key: value.tolist() for key, value in record.items()}, default=repr, sort_keys=True
                )
                found[name, origin["row"]] = split, values
        return found

    def check(self, dataset, *, is_of_today=True):
        """Holds a version to the rules, and notes the splits for the next one."""
        placed, by_content, moved = self.placed(dataset), defaultdict(set), []
        first_row = min(row for _, row in placed)
        assert len(placed) == len(self.rows())
        before = defaultdict(set, self.published)
        for number, split in self.rows():
            before[number] |= {split} - {None}
        for name, rows in self.files.items():
            for at, row in enumerate(rows):
                split, values = placed[name, first_row + at]
                assert (
                    f"{name}-{row[0]}-" if self.format == "coco" else f'"n": {"[" * (self.format == "npy")}{row[0]}'
                ) in values
                by_content[row[0]].add(split)
                moved += [row[0]] if row[1] not in (None, split) else []
                row[1] = split
        if is_of_today:
            assert all(len(splits) == 1 for splits in by_content.values()), "equal records are in two splits"
            assert all(len(before[number]) > 1 for number in moved), "a record has moved"
            assert dataset.result.moved == len(moved) and not dataset.result.leaks
        self.published = by_content
        return placed

    def changes(self, steps):
        """Makes each kind of change once before any comes again, and yields its name."""
        kinds = [kind for _ in range(steps) for kind in self.chance.sample(CHANGES, len(CHANGES))]
        for kind in kinds[:steps]:
            getattr(self, kind)()
            yield kind
