import numpy as np
import pytest

from examples import answer
from shardwright.columns import scratch_tables
from shardwright.pipeline import write
from shardwright.pipeline.summaries.build import describe_build
from shardwright.records import ConfigError, DataError

pytestmark = pytest.mark.usefixtures("incremental")
GIVEN = {"path": {"train": "train.jsonl", "test": "test.jsonl"}}


def reviews(project, train, test):
    for split, own in (("train", train), ("test", test)):
        project.jsonl(({"id": number, "text": f"text {text}"} for number, text in own), f"{split}.jsonl")


@pytest.mark.parametrize("group_rows", [scratch_tables.GROUP_ROWS, 15])
def test_given_splits_are_kept_and_their_share_is_told(project, monkeypatch, group_rows):
    monkeypatch.setattr(scratch_tables, "GROUP_ROWS", group_rows)
    reviews(project, [(n, n) for n in range(100)], [(n, n) for n in (1, 1, 2, 3, 4, *range(100, 115))])
    dataset = project.build(**GIVEN)
    result = dataset.result
    assert (result.records, result.leaks, result.leaked) == ({"train": 100, "test": 20}, 4, {"test": 0.25})
    (warning,) = result.warnings
    assert warning.startswith("Leak: 4 records are in more than one split, such as test.jsonl, row 1 in test and train")
    assert "Also in a larger split: 25.0% of test (5 records)" in describe_build(result)
    assert answer("validate", project.output)["warnings"] == [warning]
    assert "25.0% of test" in answer("report", project.output, "--output", project.folder)["points"][0]
    places = [(one["file"], one["row"]) for one in dataset.listed("leaks")[0]["records"]]
    assert places == [("test.jsonl", 1), ("test.jsonl", 2), ("train.jsonl", 2)] and len(dataset.listed("leaks")) == 4


def test_the_same_text_under_two_ids_is_a_leak(project):
    reviews(project, [(n, n) for n in range(100)], [(100, 5), (6, 6), *((n, n) for n in range(101, 109))])
    result = project.build(**GIVEN).result
    assert result.leaked == {"test": 0.2} and result.warnings[0].startswith("Leak: 2 values of text are")
    assert "`split_by: text`" in result.warnings[0]


def test_equal_arrays_of_other_groups_stay_where_they_are_and_leak(tmp_path):
    records = [{"user": user, "signal": np.full(9, user % 50)} for user in range(100)]
    result = write(records, tmp_path, splits={"train": 0.7, "test": 0.3}, split_by="user")
    assert result.leaks > 10 and "values of signal" in result.warnings[0]


def test_categories_and_dates_are_no_leak(project):
    for split, ids in (("train", range(300)), ("test", range(300, 350))):
        project.jsonl(
            (
                {"id": n, "city": f"city {n % 30}", "day": str(np.datetime64("2024-01-01") + n % 300), "size": 0.5}
                for n in ids
            ),
            f"{split}.jsonl",
        )
    dataset = project.build(**GIVEN)
    assert (dataset.result.leaks, dataset.result.warnings) == (0, []) and not list(dataset.folder.glob("*/leaks*"))


@pytest.mark.parametrize("settings", [{"splits": {"column": "split"}}, GIVEN], ids=["by the column", "by files"])
def test_a_column_that_names_the_split_hides_nothing(project, settings):
    rows = {split: [{"x": n, "split": split} for n in range(count)] for split, count in (("train", 50), ("test", 5))}
    for name, own in (*rows.items(), ("data", rows["train"] + rows["test"])):
        project.jsonl(own, f"{name}.jsonl")
    assert project.build(**settings).result.leaked == {"test": 1}
    assert project.build(**settings, duplicates="drop").result.records == {"train": 45, "test": 5}


def test_many_copies_are_all_counted(project):
    reviews(project, [(0, 0)] * 60, [(0, 0)] * 30 + [(1, 1)] * 10)
    dataset = project.build(**GIVEN)
    assert dataset.result.leaked == {"test": 0.75} and len(dataset.listed("leaks")[0]["records"]) == 16


def test_the_gate_holds_on_a_first_build_a_rebuild_and_no_change(project):
    reviews(project, [(n, n) for n in range(100)], [(n, n) for n in range(98, 118)])
    with pytest.raises(DataError, match=r"max_leak is 5%, and 2 records .* 10.0% of test"):
        project.build(**GIVEN, gates={"max_leak": "5%"})
    assert not (project.output / "LATEST").exists()
    with pytest.raises(ConfigError, match="write 1%"):
        project.build(**GIVEN, gates={"max_leak": 1})
    assert project.build(**GIVEN, gates={"max_leak": "10%"}).result.is_new
    with pytest.raises(DataError, match="max_leak is 0,"):
        project.build(**GIVEN, gates={"max_leak": 0})
    reviews(project, [(n, n) for n in range(100)], [(n, n) for n in range(97, 117)])
    with pytest.raises(DataError, match=r"15.0% of test"):
        project.build(**GIVEN, gates={"max_leak": "10%"})
