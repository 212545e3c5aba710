"""A record's split comes from its content, and once published it stays."""

import random
import shutil
from collections import Counter

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pictures import noise, write_coco
from shardwright.pipeline import write
from shardwright.pipeline.summaries.build import describe_build
from shardwright.records import DataError
from shardwright.transforms import ReadSource, WriteDataset
from split_tables import SHARES, counts_of, splits_of, table
from support import Dataset, run_locally, shard_bytes

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]


def edited_everywhere(project, **settings):
    """A version in which no record is in the split of its hash but by chance, so that only the join can keep it."""
    project.jsonl(table(range(100), x=0))
    first = splits_of(project.build(splits=SHARES, **settings))
    project.jsonl(table(range(100), x=1))
    assert splits_of(project.build(splits=SHARES, **settings)) == first
    assert splits_of(project.build(splits=SHARES, output="fresh", **settings)) != first
    return first


def test_the_format_the_file_and_the_row_are_no_part_of_it(project):
    records = table(range(200))
    project.jsonl(records)
    expected = splits_of(project.build(splits=SHARES))
    assert 115 < Counter(expected.values())["train"] < 165
    random.Random(0).shuffle(records)
    project.write("a.csv", "text,id\n" + "".join(f"{one['text']},{one['id']}.0\n" for one in records))
    pq.write_table(
        pa.Table.from_pylist(records).cast(pa.schema({"id": "int16", "text": "string"})), project.path("a.pq")
    )
    assert splits_of(project.build("csv", "a.csv", splits=SHARES, output="csv")) == expected
    assert splits_of(project.build("parquet", "a.pq", splits=SHARES, output="parquet")) == expected
    assert splits_of(Dataset(write(records, project.folder / "write", splits=SHARES))) == expected
    (result,), _, read = run_locally(
        lambda pipeline: [
            *pipeline | beam.Create(records) | WriteDataset(project.folder / "beam", splits=SHARES),
            (pipeline | ReadSource({"format": "csv", "path": project.path("a.csv")}, splits=SHARES, split="train"))[0],
        ]
    )
    assert splits_of(Dataset(result)) == expected
    assert {one["id"] for one in read} == {number for number, split in expected.items() if split == "train"}


def test_only_stored_columns_count_and_classes_by_their_names(project):
    features = {"id": "int64", "kind": {"classes": "auto"}}
    project.jsonl({"id": number, "kind": "dog", "when": 1} for number in range(60))
    before = splits_of(project.build(splits=SHARES, features=features))
    project.jsonl([{"id": -1, "kind": "cat"}, *({"id": number, "kind": "dog", "when": 2} for number in range(60))])
    assert splits_of(project.build(splits=SHARES, features=features, output="other")).items() >= before.items()


@pytest.mark.parametrize(
    ("change", "settings"),
    [
        ({}, {}),
        ({"new": "yes"}, {}),
        ({"x": None}, {}),
        ({}, {"exclude": "x"}),
        ({}, {"features": {"id": "int16", "x": "float32", "words": {"from": "text"}}}),
        ({}, {"preprocess": "own:same"}),
    ],
    ids=["as it was", "a new column", "a lost column", "an excluded one", "other dtypes and names", "preprocess"],
)
@pytest.mark.parametrize("full", [False, True])
def test_a_published_record_keeps_its_split_wherever_it_goes(project, change, settings, full):
    before = edited_everywhere(project)
    project.write("own.py", "def same(record): return record")
    project.jsonl(reversed(table(range(110), **{"x": 1} | change)), "moved.jsonl")
    after = project.build(path="moved.jsonl", splits=SHARES, full=full, **settings)
    assert splits_of(after).items() >= before.items() and not after.result.moved


@pytest.mark.parametrize("settings", [{"compression": "gzip", "shard_by": "day"}, {"shuffle": True, "num_shards": 3}])
def test_every_kind_of_feature_is_compared_as_it_is_stored(project, settings):
    def record(n):
        boxes = [{"a": n, "b": "x"}, {"a": 1}][: n % 3]
        lists = {"ragged": [[n], [1, 2]], "words": ["é"] * (n % 3), "any": [[n]] if n % 2 else n, "boxes": boxes}
        return {"id": n, "day": n % 3, "kind": "ab"[n % 2], "on": n % 2 == 0, "rare": n / 7 if n % 4 else None} | lists

    features = {"kind": {"classes": "auto"}, "any": {"dtype": "int8", "shape": "any"}}
    settings |= {"splits": SHARES, "features": features, "other_columns": "keep"}
    project.jsonl(record(n) | {"lost": 1} for n in range(80))
    before = splits_of(project.build(**settings))
    project.jsonl(map(record, range(90, -1, -1)))
    assert project.build(**settings, dry_run=True).reasons and project.build(**settings, limit=5).result.is_trial
    assert splits_of(project.build(**settings)).items() >= before.items()


def test_rows_that_name_files_are_known_by_those(project):
    def build(ids):
        for row, number in enumerate(ids):
            np.save(project.path(f"x/{row}.npy"), np.array([number, 0]))
        project.write("a.csv", "name\n" + "".join(f"{row}\n" for row in range(len(ids))))
        dataset = project.build("csv", "a.csv", splits=SHARES, features={"x": {"file": "x/{name}.npy"}})
        return {split: sorted(dataset.column("x", split)) for split in SHARES}

    assert build(range(40)) == build([*range(20), *range(39, 19, -1)])


def test_arrays_are_compared_across_a_change_of_dtype(project):
    values = np.random.default_rng(0).random((60, 3))
    np.save(project.path("x.npy"), values)

    def firsts(**settings):
        dataset = project.build("npy", "x.npy", splits=SHARES, **settings)
        return {split: {round(one[0], 4) for one in dataset.column("x", split)} for split in SHARES}

    before = firsts()
    np.save(project.path("x.npy"), values[::-1])
    assert firsts(features={"x": {"dtype": "float32", "shape": [3]}}) == before
    np.save(project.path("x.npy"), np.roll(values, 7, axis=0))
    assert firsts(features={"x": {"dtype": "float64", "shape": [3]}}) == before


def test_under_preprocess_the_input_counts_whatever_the_function_makes(project):
    project.write("own.py", "import random\ndef vary(r): return [{'id': r['id'], 'n': random.random()} for _ in 'ab']")
    before = edited_everywhere(project, preprocess="own:vary")
    pq.write_table(pa.Table.from_pylist(table(range(99, -1, -1), x=1.0, new=5)), project.path("a.parquet"))
    after = project.build("parquet", "a.parquet", splits=SHARES, preprocess="own:vary")
    assert splits_of(after) == before and set(counts_of(after, "id").values()) == {2}


@pytest.mark.parametrize("settings", [{}, {"preprocess": "own:same"}], ids=["plain", "preprocess"])
def test_a_column_goes_that_only_a_changed_file_had(project, settings):
    project.write("own.py", "def same(record): return {'id': record['id']}")
    project.jsonl(table(range(60), y=1), "in/a.jsonl")
    project.jsonl(table(range(60, 90)), "in/b.jsonl")
    before = splits_of(project.build(path="in", splits=SHARES, **settings))
    project.jsonl(table(range(-1, 60)), "in/a.jsonl")
    after = project.build(path="in", splits=SHARES, **settings)
    assert splits_of(after).items() >= before.items() and after.manifest["identity_columns"] in ([], ["id", "text"])


def test_under_preprocess_a_column_may_turn_into_text(project):
    project.write("own.py", "def same(record): return {'id': record['id']}")
    rows = "".join(f"{number},{number}.5\n" for number in range(60))
    project.write("a.csv", f"id,zip\n{rows}")
    before = splits_of(project.build("csv", "a.csv", splits=SHARES, preprocess="own:same"))
    project.write("a.csv", f"id,zip\n-1,SW1A\n{rows}")
    assert splits_of(project.build("csv", "a.csv", splits=SHARES, preprocess="own:same")).items() >= before.items()


def test_under_drop_a_copy_from_another_input_takes_the_published_ones_split(project):
    project.write("own.py", "def text(record): return {'text': record['text']}")
    for name in "ab":
        project.jsonl(table(range(60), file=name), f"in/{name}.jsonl")
    settings = {"path": "in", "splits": SHARES, "preprocess": "own:text", "duplicates": "drop"}
    before = splits_of(project.build(**settings), "text")
    project.path("in/a.jsonl").unlink()
    assert splits_of(project.build(**settings), "text") == before


def test_other_shares_or_another_seed_assign_afresh(project):
    edited_everywhere(project)
    for settings in ({"splits": SHARES, "seed": 1}, {"splits": {"train": 0.5, "validation": 0.5}, "seed": 1}):
        shutil.rmtree(project.folder / "fresh")
        assert splits_of(project.build(**settings)) == splits_of(project.build(**settings, output="fresh"))


def test_write_and_write_dataset_keep_published_splits(tmp_path):
    def by_beam(records):
        transform = WriteDataset(tmp_path / "beam", splits=SHARES)
        return run_locally(lambda pipeline: pipeline | beam.Create(records) | transform)[0][0]

    for build in (by_beam, lambda records: write(records, tmp_path / "write", splits=SHARES)):
        before = splits_of(Dataset(build(table(range(80)))))
        assert splits_of(Dataset(build(table(range(90, -1, -1), new=1)))).items() >= before.items()


@pytest.mark.parametrize(
    "settings", [{"key": "user", "stratify_by": "kind"}, {"duplicates": "apart"}, {"duplicates": "drop"}]
)
def test_write_dataset_gives_the_same_shards_in_any_order_and_again(tmp_path, settings):
    def build(records, output, workers):
        transform = WriteDataset(tmp_path / output, name="set", splits=SHARES, **settings)
        return Dataset(run_locally(lambda pipeline: pipeline | beam.Create(records) | transform, workers)[0][0])

    records = [{"user": number % 40, "kind": number % 2} for number in range(120)]
    first, other, again = build(records, "a", 1), build(records[::-1], "b", 2), build(records[::-1], "a", 2)
    assert shard_bytes(first.folder) == shard_bytes(other.folder) and counts_of(first, "user") == counts_of(
        again, "user"
    )
    assert (
        set(counts_of(first, "user").values())
        == {"apart": {1, 2, 3}, "drop": {1}, None: {3}}[settings.get("duplicates")]
    )


def test_an_image_keeps_its_split_when_it_is_renamed_or_retouched(project):
    def build(seeds, prefix=""):
        for number, seed in enumerate(seeds):
            project.write(f"{prefix}{number}.jpg", noise(seed=seed))
        write_coco(project, {f"{prefix}{number}.jpg": [[1, 1, 5, 5]] for number in range(len(seeds))})
        names = splits_of(project.build("coco", "coco.json", splits=SHARES), "image/filename")
        return [names[f"{prefix}{number}.jpg".encode()] for number in range(len(seeds))]

    before = build(range(30))
    assert build(range(100, 130)) == before == build(range(129, 99, -1), "new")[::-1]


def test_a_record_that_becomes_equal_to_another_joins_it_and_is_counted(project):
    project.jsonl(records := table(range(40)))
    before = splits_of(project.build(splits=SHARES))
    first, second = (next(number for number in before if before[number] == split) for split in SHARES)
    records[first] = records[second]
    project.jsonl(records)
    after = project.build(splits=SHARES)
    assert counts_of(after, "id")["validation", second] == 2 and after.result.moved == 1
    assert "Moved 1 published record to the split of an equal one" in describe_build(after.result)


def test_a_split_that_the_input_gives_draws_an_equal_record_from_a_published_shard(project):
    project.jsonl(table(range(40)))
    sources = [{"format": "jsonl", "path": "data.jsonl"}, {"format": "jsonl", "path": "held.jsonl", "split": "test"}]
    project.jsonl(table([50]), "held.jsonl")
    project.build(sources, splits=SHARES)
    project.jsonl(table([50, 7]), "held.jsonl")
    after = project.build(sources, splits=SHARES)
    assert sorted(after.column("id", "test")) == [7, 7, 50] and sum(after.result.records.values()) == 42
    assert (after.result.moved, after.result.leaks, after.result.shards["reused"]) == (1, 0, 1)
    project.jsonl(table([50]), "held.jsonl")
    assert sorted(project.build(sources, splits=SHARES).column("id", "test")) == [7, 50]


def test_lost_origins_stop_the_build(project):
    project.jsonl(table(range(20)))
    next(project.build(splits=SHARES).folder.glob("origins/*")).write_bytes(b"")
    with pytest.raises(DataError, match=r"published splits cannot be carried over. origins/(.|\n)*LATEST"):
        project.build(splits=SHARES, full=True)


def test_shares_with_no_train_split_to_divide_stop_the_build(project):
    project.jsonl([{"x": n} for n in range(50)])
    settings = {"splits": {"train": 0.8, "validation": 0.2}}
    with pytest.raises(DataError, match=r"all its records are in test.\s+To divide those, remove `source.split`"):
        project.build(source={"split": "test"}, **settings)
    assert list(project.build(**settings).result.records) == ["train", "validation"]
