"""Fields from paths, several sources, and choosing and splitting by value."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pictures import noise, voc_xml, write_coco
from shardwright.records import ConfigError, DataError


def test_fields_from_paths(project):
    for name in ("cam_a/2024-1-9.jsonl", "cam_a/2024-1-10.jsonl", "cam_b_2/2024-1-11.jsonl"):
        project.jsonl([{"x": 1}], f"d/{name}")
    project.write("d/cam_a/2023-1-1.jsonl", b"\0 too old to be opened")
    dataset = project.build(path="d/cam_{camera}/{day}.jsonl", source={"last": {"day": 2}})
    assert (dataset.column("camera"), dataset.column("day")) == ([b"a", b"b_2"], [b"2024-1-10", b"2024-1-11"])
    assert project.build(path="d/cam_{camera}/2024*", features={"x": "int8"}).result.left_out == ["camera"]


def test_hive_folders_need_no_spelling_out(project):
    table = {"x": [1, 2, 3], "year": [2023, 2024, 2024], "city": ["São Paulo", "a/b", None]}
    pq.write_to_dataset(pa.table(table), project.folder / "d", partition_cols=["year", "city"])
    dataset = project.build("parquet", "d")
    assert sorted(zip(*map(dataset.column, table), strict=True)) == [
        (1, 2023, "São Paulo".encode()),
        (2, 2024, b"a/b"),
        (3, 2024, None),
    ]


def test_a_field_of_npy_files_and_of_images(project):
    for kind in ("a", "b"):
        np.save(project.path(f"d/{kind}/x.npy"), np.zeros(3))
        project.write(f"site={kind}/cat/x.jpg", noise(seed=ord(kind)))
        project.write(f"voc/site={kind}/x.jpg", noise(seed=ord(kind)))
        project.write(f"voc/site={kind}/x.xml", voc_xml("x.jpg", []))
    features = {"signal": {"shape": [3]}, "label": {"from": "kind", "classes": "auto"}}
    assert project.build("npy", "d/{kind}/*.npy", {"records": "files"}, features=features).column("label") == [0, 1]
    assert project.build("voc", "voc", where={"site": "b"}).column("site") == [b"b"]


def test_where_counts_apart_from_rejects(project):
    rows = [
        "ok,0.50,yes,1",
        "bad,0.5,yes,not a number",
        ",0.5,yes,3",
        "good,.5,true,4",
        "ok,0.5,no,5",
        "ok,0.5,yes,300",
        "cut",
    ]
    project.write("a.csv", "\n".join(["quality,score,keep,x", *rows]))
    where = {"quality": ["ok", "good"], "score": 0.5, "keep": True}
    dataset = project.build("csv", "a.csv", where=where, features={"x": "uint8"}, max_rejects=2)
    assert dataset.column("x") == [1, 4]
    assert dataset.manifest["counts"] == {"read": 4, "written": 2, "rejected": 2, "filtered": 3}
    assert project.build("csv", "a.csv", where={"quality": [None, "good"]}, max_rejects=1).kind("x") == ("int64", [])
    with pytest.raises(DataError, match=r"No record is left.*Did you mean 'quality'"):
        project.build("csv", project.write("b.csv", "quality\nok"), where={"qualty": "ok"})


def test_splits_from_a_column(project):
    project.jsonl({"id": n, "fold": n % 3, "set": ["train", "test", "a/b", None][n % 4]} for n in range(8))
    dataset = project.build(splits={"column": "set"}, features={"id": "int8"}, max_rejects=4)
    assert (dataset.column("id"), dataset.column("id", "test")) == ([0, 4], [1, 5])
    assert {one["reason"] for one in dataset.listed()} == {"not a split's name", "no value for splits"}
    assert project.build(splits={"column": "fold"}).result.records == {"0": 3, "1": 3, "2": 2}
    assert project.build(splits={"column": "fold", "values": {"validation": 2}}).column("id", "validation") == [2, 5]


def test_the_newest_values_of_an_ordinary_column(project, small_ranges):
    days = [datetime.date(2024, 1, 1 + number % 10) for number in range(1000)]
    pq.write_table(pa.table({"day": days}), project.path("a.parquet"), row_group_size=7 * 30)
    dataset = project.build(
        "parquet", "a.parquet", last={"day": 5}, splits={"column": "day", "last": {"validation": 2, "test": 1}}
    )
    found = {split: sorted({int(day[-2:]) for day in dataset.column("day", split)}) for split in dataset.result.records}
    assert (found, dataset.result.filtered) == ({"train": [6, 7], "validation": [8, 9], "test": [10]}, 500)


def test_several_sources_merge(project):
    project.jsonl([{"x": 1, "label": "cat"}], "a.jsonl")
    project.jsonl([{"x": 2, "label": "dog"}], "b.jsonl")
    project.write("c.csv", "x,label,extra\n0.5,kitty,e\n")
    sources = [
        {"format": "jsonl", "path": ["a.jsonl", "*.jsonl"]},
        {"format": "csv", "path": "c.csv", "split": "test", "rename_classes": {"kitty": "cat"}},
    ]
    dataset = project.build(sources, features={"label": {"classes": "auto"}}, other_columns="keep")
    assert [(dataset.column("x", s), dataset.column("label", s)) for s in ("train", "test")] == [
        ([1, 2], [0, 1]),
        ([0.5], [0]),
    ]
    assert dataset.features["extra"]["optional"]
    assert dataset.result.warnings == ["The split test lacks 1 class: dog."]


def test_a_conflict_between_sources_is_named(project):
    project.jsonl([{"x": "one"}])
    np.savez(project.path("b.npz"), x=[1])
    write_coco(project, {"a.jpg": []})
    text, coco = {"format": "jsonl", "path": "data.jsonl"}, {"format": "coco", "path": "coco.json"}
    with pytest.raises(DataError, match=r"int64 \(b.npz, row 0\) and string \(data.jsonl, line 1\)"):
        project.build([text, {"format": "npz", "path": "b.npz"}])
    for sources, expected in (
        ([text, coco], "different kinds"),
        ([coco, coco | {"masks": True}], "`masks` is true for one"),
    ):
        with pytest.raises(ConfigError, match=expected):
            project.build(sources)
    with pytest.raises(ConfigError, match=r"`source.1.pth` is not a known key. Did you mean `path`"):
        project.build([text, {"format": "npz", "pth": "b.npz"}])


def test_class_ids_never_change(project):
    features = {"tags": {"classes": "auto"}, "size": {"classes": ["s", "m"], "dtype": "uint8", "default": "m"}}
    project.jsonl([{"tags": ["dog", "cat"], "size": "s"}, {"tags": []}])
    dataset = project.build(features=features)
    assert (dataset.column("tags"), dataset.column("size")) == ([[1, 0], []], [0, 1])
    project.jsonl([{"tags": ["ant", "dog"]}, {"tags": [], "size": "S"}])
    dataset = project.build(features=features, max_rejects=1)
    assert dataset.manifest["classes"] == {"tags": {"cat": 0, "dog": 1, "ant": 2}, "size": {"s": 0, "m": 1}}
    assert dataset.column("tags") == [[2, 1]] and "The nearest is 's'" in dataset.listed()[0]["message"]
    with pytest.raises(ConfigError, match="the published version gives it"):
        project.build(features={"size": {"classes": ["m", "s"]}})


def test_values_that_end_in_point_zero_or_are_missing(project):
    for version in ("1.0", "1.5", "2.0", "NA"):
        project.jsonl([{"x": version, "tags": ["a", version], "f": float("nan")}], f"e/v={version}/a.jsonl")
    dataset = project.build(path="e", last={"v": 2}, splits={"column": "v", "last": {"test": 1}})
    assert (dataset.column("x"), dataset.column("x", "test")) == ([b"1.5"], [b"2.0"])
    assert project.build(path="e", where={"x": ["1.0", "NA"], "tags": "1.0", "f": None}).column("x") == [b"1.0"]
    with pytest.raises(DataError, match="needs values of f"):
        project.build(path="e", splits={"column": "f", "last": {"test": 1}})
    assert (
        project.build(path="e", features={"x": "string", "f": {"classes": "auto", "optional": True}}).column("f")
        == [None] * 4
    )


def test_a_file_in_two_splits_is_pointed_out(project):
    project.jsonl([{"x": 1}], "d/test.jsonl")
    assert (
        "d/test.jsonl, row 1 in test and d/test.jsonl, row 1 in train"
        in project.build(path={"train": "d", "test": "d/test.jsonl"}).result.warnings[0]
    )
