import itertools
import random
from collections import Counter, defaultdict
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pictures import write_coco
from shardwright.columns import scratch_tables
from shardwright.columns.batch import Origin
from shardwright.records import DataError, storage
from shardwright.records.manifest import StoredFile
from shardwright.settings.source_spec import SourceSpec
from shardwright.sources.images import source_ids
from shardwright.sources.images.annotations import AnnotatedImage, Box, Classes
from shardwright.sources.images.keys import make_keys
from shardwright.sources.images.source_ids import FILE, REPEAT, ids_of, number_images
from shardwright.sources.images.stats import ImageStats
from shardwright.sources.reader import Chunk


def image(name, split=None, original_id=None, file="a.json", **more):
    return AnnotatedImage(origin=Origin(file, file, "image"), name=name, split=split, original_id=original_id, **more)


def number(folder, images, previous=None, /, **settings):
    """The ids, and the table that the next version gets."""
    source, paths = SourceSpec(format="coco", path="x", **settings), (f"{folder}/{n}" for n in itertools.count())
    stored = previous and StoredFile(file=FILE, bytes=0, checksum=storage.checksum(f"{previous}/{FILE}"))
    context = SimpleNamespace(
        folder=str(folder),
        previous=stored and SimpleNamespace(files=[stored]),
        previous_folder=previous,
        settings=SimpleNamespace(source=source, sources=[source]),
        new_scratch=lambda kind: next(paths),
    )
    tables = [make_keys(images[start : start + 7], source, 0) for start in range(0, len(images) + 1, 7)]
    refs = [scratch_tables.write_table(next(paths), table) for table in tables]
    chunks = [Chunk(at, 0, [], 0, image_table=ref) for at, ref in enumerate(refs)]
    ids = [one for chunk in number_images(context, chunks[::-1]).chunks for one in ids_of(chunk)]
    rows = pq.read_table(folder / FILE).to_pylist()
    return ids, sorted(((row["name"], row["context"]), row["source_id"]) for row in rows)


def number_plainly(images, table):
    """The rules, one image at a time. It updates the table."""
    keys, counts = [], Counter()
    for one in images:
        keys.append((one.name, f"0/{one.split or ''}#{counts[one.name, one.split]}"))
        counts[one.name, one.split] += 1
    gone, taken = defaultdict(list), set(table.values())
    for key in table.keys() - set(keys):
        gone[key[0]].append(key)
    for key, one in zip(keys, images, strict=True):
        own = int(one.original_id) if one.original_id and one.original_id.isdecimal() else None
        if key not in table and len(gone[one.name]) == 1:
            table[key] = table.pop(gone[one.name].pop())
        elif key not in table and own is not None and own <= 2**24 and own not in taken:
            table[key] = own
            taken.add(own)
    free = (one for one in itertools.count(1) if one not in taken)
    table |= {key: next(free) for key in keys if key not in table}
    return [table[key] for key in keys]


@pytest.mark.parametrize(("seed", "group_rows"), [(0, 1000), (1, 10), (2, 10), (3, 25), (4, 25)])
def test_ids_are_those_of_the_plain_rules_in_every_version(tmp_path, monkeypatch, seed, group_rows):
    monkeypatch.setattr(scratch_tables, "GROUP_ROWS", group_rows)
    monkeypatch.setattr(source_ids, "_STEP", 16)
    rng, table, previous = random.Random(seed), {}, None
    for version, count in enumerate([seed * 10, 30, 0, 45, 45]):
        originals = [None, "x", "007", str(2**24), str(2**24 + 1), "9" * 30, *map(str, range(40))]
        images = [
            image(f"é{rng.randrange(40)}", rng.choice([None, "train", "val"]), rng.choice(originals))
            for _ in range(count)
        ]
        found = number(tmp_path / str(version), images, previous, ignore=["repeated images"])
        assert found == (number_plainly(images, table), sorted(table.items()))
        previous = tmp_path / str(version)


def test_a_table_of_format_1_is_carried_over(tmp_path):
    columns = {"name": ["b", "gone"], "context": ["0/#0", "0/#0"], "source_id": [7, 1]}
    pq.write_table(pa.table(columns), tmp_path / FILE)
    assert number(tmp_path / "next", [image("a"), image("b")], tmp_path, images=False)[0] == [2, 7]


def test_repeats_are_found_across_chunks_and_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch_tables, "GROUP_ROWS", 8)
    images = [image(f"{n % 30}.jpg", "train" if n < 30 else None) for n in range(40)] + [image("0.jpg", "val")]
    ids, _ = number(tmp_path / "same", images, images=False)
    assert [at for at, one in enumerate(ids) if one == REPEAT] == list(range(30, 40))
    for at in (38, 33):
        images[at] = image(images[at].name, file="b.json", boxes=[Box("cat", "", (0, 0, 1, 1), "xyxy")])
    with pytest.raises(DataError, match=r"2 images would have .* 3\.jpg is annotated in a\.json and in b\.json"):
        number(tmp_path / "other", images, images=False)


def test_ids_past_the_limit_of_float32_stay_unique_with_a_warning(project, monkeypatch):
    monkeypatch.setattr(source_ids, "_LARGEST_EXACT", 3)
    write_coco(project, {f"{n}.jpg": [{"bbox": [1, 1, 5, 5]}] for n in range(5)})
    dataset = project.build("coco", "coco.json")
    assert len({str(one) for one in dataset.column("image/source_id")}) == 5
    assert any("past 3 they are not exact in float32" in warning for warning in dataset.result.warnings)


def test_stats_merge_in_any_order_and_do_not_grow_with_the_files():
    parts = [ImageStats() for _ in range(50)]
    for at, part in enumerate(parts):
        part.declare(Classes(["dog", "cat"] if at else ["cat"], [2, 1] if at else [1], f"{at}.json"), 0, at, 0)
    random.Random(0).shuffle(parts)
    whole = ImageStats()
    for part in parts:
        whole.merge(part)
    assert [(one.name, file, whole.times[one]) for one, file in whole.declared.items()] == [
        ("cat", "0.json", 50),
        ("dog", "1.json", 49),
    ]
