"""JSON that holds its records in another way than one a line."""

import json

import pytest

from shardwright.records import DataError
from shardwright.sources.jsonl import stream

ROWS = [{"x": 1, "s": "a"}, {"x": 2.5, "s": None}]
CLEAN = {"x": [1, 2.5], "s": [b"a", None]}
COLUMNS = {"x": {"0": 1, "1": 2.5}, "s": {"0": "a", "1": None}}


def built(project, whole, source=None, name="t.json", indent=None, **settings):
    project.write(name, json.dumps(whole, indent=indent))
    dataset = project.build(path=name, source=source, **settings)
    return {name: dataset.column(name) for name in dataset.features}


@pytest.mark.parametrize(
    "whole",
    [
        COLUMNS,
        dict(enumerate(ROWS)),
        {"columns": ["x", "s"], "index": [0, 1], "data": [[1, "a"], [2.5, None]]},
        {"schema": {"fields": [{"name": "x"}, {"name": "s"}]}, "data": ROWS},
    ],
    ids=["columns", "index", "split", "table"],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_each_orient_of_pandas_gives_a_record_a_row(project, whole, indent):
    assert built(project, whole, indent=indent) == CLEAN


def test_a_large_table_under_the_name_of_lines(project):
    assert built(project, {"x": dict(enumerate(range(30_000)))}, name="t.jsonl") == {"x": list(range(30_000))}


def test_an_index_that_says_something_is_kept(project):
    assert built(project, {"x": {"7": 1, "9": 2}}) == {"index": [7, 9], "x": [1, 2]}


@pytest.mark.parametrize(
    ("whole", "source", "columns"),
    [
        ({"version": 2, "data": ROWS}, {"field": "data"}, CLEAN),
        ({"x": [1, 2], "y": [3, 4]}, {"orient": "columns"}, {"x": [1, 2], "y": [3, 4]}),
        ({"x": {"p": 1, "q": 2}}, {"orient": "columns"}, {"index": [b"p", b"q"], "x": [1, 2]}),
        ({"0": {"0": 1, "1": 2}}, {"orient": "columns"}, {"0": [1, 2]}),
        ({"a.jpg": 3, "b.jpg": 4}, {"orient": "index"}, {"index": [b"a.jpg", b"b.jpg"], "value": [3, 4]}),
    ],
)
def test_what_could_be_one_record_names_the_key(project, whole, source, columns):
    with pytest.raises(DataError, match=f"t.json is one object.*source.{min(source)}: {min(source.values())}"):
        built(project, whole)
    assert built(project, whole, source) == columns
    assert project.build(path="t.json", source={"orient": "records"}).result.records == {"train": 1}


def test_a_file_for_each_record_stays_so_but_pages_of_results_do_not(project):
    for number in range(2):
        project.write(f"chats/{number}.json", json.dumps({"messages": [{"n": number}, {"n": 5}]}))
        project.write(f"pages/{number}.json", json.dumps({"next": None, "results": [{"n": number}, {"n": 5}]}))
    assert project.build(path="chats").column("messages/n") == [[0, 5], [1, 5]]
    with pytest.raises(DataError, match=r"source\.field: results"):
        project.build(path="pages")
    dataset = project.build(path="pages", source={"field": "results"})
    assert dataset.column("n") == [0, 5, 1, 5]
    assert dataset.result.passed_over["the key next, beside `source.field`"] == (2, "pages/0.json")


def test_preprocess_gets_the_whole_object(project):
    project.write("own.py", "def rows(whole): return whole['data']")
    assert built(project, {"data": ROWS}, preprocess="own:rows") == CLEAN


def test_columns_of_two_lengths_are_refused(project):
    with pytest.raises(DataError, match="columns of one length"):
        built(project, {"x": [1, 2], "y": [1]}, {"orient": "columns"})


def test_a_key_that_comes_twice_rejects_its_record(project):
    project.write("data.jsonl", '{"x": 1}\n{"x": 2, "x": 3}\n')
    with pytest.raises(DataError, match=r"line 2.*the key 'x' twice"):
        project.build()


def test_numbers_that_are_all_in_quotes_need_their_dtypes(project):
    project.jsonl([{"id": "1", "kg": "2.5", "s": "a"}, {"id": "2", "kg": "4", "s": "b"}])
    with pytest.raises(DataError, match=r"numbers in quotes, such as kg: '2\.5'.*dtype of id, kg"):
        project.build()
    dataset = project.build(features={"id": "int64", "kg": "float64"}, other_columns="keep")
    assert (dataset.column("id"), dataset.column("kg")) == ([1, 2], [2.5, 4])
    project.jsonl([{"id": "1704.0010", "user": "25"}])
    assert project.build(output="ids").column("user") == [b"25"]


def test_a_description_beside_json_lines_is_no_record(project):
    project.jsonl(ROWS, "d/a.jsonl")
    project.write("d/about.json", '{"licence": "MIT"}')
    with pytest.raises(DataError, match=r"d/about\.json: it is one object beside JSON Lines.*source\.ignore"):
        project.build(path="d")
    assert list(project.build(path="d", source={"ignore": "about.json"}).features) == ["x", "s"]


def test_a_file_that_is_one_object_is_parsed_once(project, monkeypatch):
    project.write("a.json", json.dumps({"data": [{"x": number} for number in range(50)]}))
    sound, lengths = json.JSONDecoder.raw_decode, []

    def counting(decoder, text, *arguments, **more):
        lengths.extend([len(text)] if text.startswith('{"data"') else [])
        return sound(decoder, text, *arguments, **more)

    monkeypatch.setattr(stream, "_CHUNK", 64)
    monkeypatch.setattr(json.JSONDecoder, "raw_decode", counting)
    assert project.build("jsonl", "a.json", {"field": "data"}).column("x") == list(range(50))
    assert len(lengths) == 1
