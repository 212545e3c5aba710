"""Equal records stay together, or are put apart or dropped."""

from collections import Counter

import pytest

from examples import answer, command
from pictures import noise, write_coco
from shardwright.columns import scratch_tables
from shardwright.pipeline.summaries.build import describe_build
from shardwright.records import ConfigError, DataError
from shardwright.transforms import ReadSource
from split_tables import SHARES, counts_of, splits_of, table
from support import shard_bytes

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("incremental")]


def test_equal_records_stay_together(project):
    project.jsonl(table([*range(300), *range(300)]))
    dataset = project.build(splits=SHARES)
    assert set(counts_of(dataset, "id").values()) == {2} and not dataset.result.leaks and not dataset.result.warnings


def test_a_table_of_few_categories_stops_and_builds_apart(project):
    project.jsonl({"kind": number % 2} for number in range(1000))
    with pytest.raises(DataError, match=r"would have .* 1,000 records are equal(.|\n)*`duplicates: apart`"):
        project.build(splits={"train": 0.9, "test": 0.1})
    apart = project.build(splits={"train": 0.9, "test": 0.1}, duplicates="apart")
    before = counts_of(apart, "kind")
    assert all(30 < before["test", kind] < 70 for kind in (0, 1))
    assert apart.result.leaked == {"test": 1} and not apart.result.warnings
    project.jsonl({"kind": number % 2} for number in range(1, 1101))
    after = counts_of(project.build(splits={"train": 0.9, "test": 0.1}, duplicates="apart"), "kind")
    assert after > before and after.total() == 1100


def test_init_writes_a_config_that_builds_such_a_table(project):
    table = project.write("a.csv", "kind\n" + "x\ny\n" * 600)
    assert command("init", table, "--output", config := project.folder / "a.yaml").exit_code == 0
    assert "duplicates: apart" in config.read_text() and 80 < answer("build", config)["records"]["validation"] < 160


def test_copies_of_an_image_that_are_apart_keep_their_splits_by_name(project):
    names = [f"{number}.jpg" for number in range(20)]
    for name in names:
        project.write(name, noise())

    def build(names):
        write_coco(project, dict.fromkeys(names, ([1, 1, 5, 5],)))
        return splits_of(project.build("coco", "coco.json", splits=SHARES, duplicates="apart"), "image/filename")

    before = build(names)
    assert set(before.values()) == set(SHARES) and build(names[1:]).items() < before.items()


def test_groups_that_miss_a_share_are_no_matter_of_duplicates(project):
    project.jsonl({"user": number % 2, "id": number} for number in range(1000))
    assert sum(project.build(splits={"train": 0.9, "test": 0.1}, split_by="user").result.records.values()) == 1000


def test_copies_that_were_apart_go_to_the_larger_split(project):
    project.jsonl(table([*range(100), *range(100)]))
    before = counts_of(project.build(splits=SHARES, duplicates="apart"), "id")
    parted = [number for number in range(100) if before["train", number] == 1]
    after = project.build(splits=SHARES)
    expected = before | Counter({("train", number): 2 for number in parted})
    assert counts_of(after, "id") == expected - Counter(("validation", number) for number in parted)
    assert after.result.moved == len(parted) > 20


def test_drop_keeps_the_first_of_each_and_finds_a_copy_again(project):
    project.jsonl(table([3, 1, 3, 2]), "in/a.jsonl")
    project.jsonl(table([2, 4, 1]), "in/b.jsonl")
    first = project.build(path="in", duplicates="drop")
    assert first.column("id") == [3, 1, 2, 4] and "Dropped 3 duplicates" in describe_build(first.result)
    again = project.build(path="in", duplicates="drop").result
    assert (again.is_new, again.duplicates) == (False, 3)
    project.path("in/a.jsonl").unlink()
    assert project.build(path="in", duplicates="drop").column("id") == [2, 4, 1]


def test_drop_keeps_the_copy_in_the_smaller_given_split(project):
    project.jsonl(table(range(50)), "train.jsonl")
    project.jsonl(table([49, 50, 50, 0]), "test.jsonl")
    dataset = project.build(path={"train": "train.jsonl", "test": "test.jsonl"}, duplicates="drop", splits=SHARES)
    assert dataset.column("id", "test") == [49, 50, 0] and sum(dataset.result.records.values()) == 51
    assert not dataset.result.leaks


def test_drop_goes_by_what_is_stored(project):
    project.write("own.py", "def lower(record): return {'text': record['text'].lower()}")
    project.jsonl({"user": user, "text": text} for user, text in enumerate(["A", "b", "a"]))
    assert project.build(preprocess="own:lower", duplicates="drop", split_by="user").column("text") == [b"a", b"b"]
    for name in ("a/1.jpg", "a/2.jpg", "b/3.jpg"):
        project.write(f"photos/{name}", noise())
    photos = project.build("image_folder", "photos", duplicates="drop", output="photos-out")
    assert photos.column("image/class/text") == [b"a", b"b"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_many_groups_and_workers_give_the_same_bytes(project, monkeypatch, shuffle, request):
    def build(output):
        project.jsonl(table(range(150), x=0))
        settings = {"splits": SHARES, "shuffle": shuffle, "output": output, "duplicates": "drop"}
        project.build(**settings)
        project.jsonl(table([*range(160), 5], x=1))
        return project.build(**settings)

    plain = build("plain")
    assert shuffle or all(plain.column("id", split) == sorted(plain.column("id", split)) for split in SHARES)
    request.getfixturevalue("small_ranges")
    monkeypatch.setattr(scratch_tables, "GROUP_ROWS", 40)
    assert shard_bytes(build("grouped").folder) == shard_bytes(plain.folder)


def test_read_source_leaves_what_needs_all_records_to_write_dataset():
    with pytest.raises(ConfigError, match="Give `duplicates` to WriteDataset"):
        ReadSource({"format": "csv", "path": "a"}, duplicates="drop")
