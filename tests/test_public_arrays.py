"""Real inputs, built with no `features` and read back through `load`."""

import csv
import datetime
import decimal
import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from shardwright.records import DataError, load
from support import assert_same, public_data

pytestmark = pytest.mark.long


def loaded(project, format, path, split="train", **settings):
    project.build(format, path, **settings)
    return next(load(project.output, split, batch_size=100_000).as_numpy_iterator())


def as_list(batch, name):
    present = batch.get(f"{name}_present", np.ones(len(batch[name]), bool))
    values = [value.decode() if isinstance(value, bytes) else value for value in batch[name].tolist()]
    return [value if is_present else None for value, is_present in zip(values, present, strict=True)]


@pytest.mark.parametrize("split", ["train", "test"])
def test_npz_bundle(project, split):
    path = public_data("npz-tslearn") / "Trace.npz"
    batch = loaded(project, "npz", path, split)
    assert batch.keys() == {"X", "y"}
    for name, values in batch.items():
        assert_same(values, np.load(path)[f"{name}_{split}"])


@pytest.mark.parametrize(
    "name",
    [
        "hdf5-caffe/sample_data.h5",
        "hdf5-caffe/sample_data_2_gzip.h5",
        "hdf5-caffe/solver_data.h5",
        "hdf5-h5py/vlen_string_s390x.h5",
        "hdf5-h5py/vlen_string_dset.h5",
        "hdf5-h5py/vlen_string_dset_utc.h5",
        "hdf5-h5py/compound-dtype-complex.h5",
    ],
)
def test_hdf5(project, name):
    batch = loaded(project, "hdf5", public_data(name))
    with h5py.File(public_data(name)) as file:
        assert batch.keys() == set(file)
        for key in file:
            assert_same(batch[key], file[key][()])


def test_hdf5_files_that_differ_widen_the_schema(project):
    dataset = project.build("hdf5", public_data("hdf5-caffe"))
    assert dataset.result.records == {"train": 28}
    assert (dataset.kind("data"), dataset.kind("label")) == (("float32", [None] * 3), ("float32", [1]))
    assert dataset.features["targets"]["optional"]


@pytest.mark.parametrize("records", ["rows", "files"])
def test_npy(project, records):
    path = public_data("npy-caffe") / "ilsvrc_2012_mean.npy"
    batch = loaded(project, "npy", path, source={"records": records})
    assert_same(batch["ilsvrc_2012_mean"], np.load(path) if records == "rows" else np.load(path)[None])


@pytest.mark.parametrize(
    "name", ["py2-np0-objarr.npy", "py2-objarr.npy", "py2-objarr.npz", "py3-objarr.npy", "py3-objarr.npz"]
)
def test_pickles_are_refused(project, name):
    with pytest.raises(DataError, match=r"never loaded.*save it again"):
        project.build(name[-3:], public_data("npy-numpy-legacy") / name)


def test_parquet(project):
    folder = public_data("parquet-tfx-taxi")
    batch = loaded(project, "parquet", folder)
    for name, values in pq.read_table(folder / "external/parquet/data.parquet").to_pydict().items():
        assert as_list(batch, name) == values
        assert (f"{name}_present" in batch) == (None in values)


def plain(value):
    """As a value of Arrow's or of JSON is stored."""
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, datetime.datetime):
        value = f"{value:%Y-%m-%d %H:%M:%S.%f}000"
    return str(value).encode() if isinstance(value, str | decimal.Decimal) else value


def assert_columns(dataset, columns):
    assert dataset.features.keys() == columns.keys()
    np.testing.assert_equal({name: dataset.column(name) for name in columns}, {n: plain(c) for n, c in columns.items()})


@pytest.mark.parametrize(
    "name",
    [
        *("alltypes_plain", "binary", "byte_stream_split.zstd", "datapage_v2.snappy", "fixed_length_decimal"),
        *("float16_nonzeros_and_nans", "null_list", "old_list_structure", "repeated_primitive_no_list"),
    ],
)
def test_parquet_of_many_writers(project, name):
    path = public_data(f"parquet-apache/{name}.parquet")
    columns = pq.read_table(path).flatten().to_pydict()
    assert_columns(project.build("parquet", path), {name.replace(".", "/"): own for name, own in columns.items()})


@pytest.mark.parametrize("name", ["basic.json", "basic_nulls.json"])
def test_json_with_missing_keys(project, name):
    lines = list(map(json.loads, (path := public_data("jsonl-arrow") / name).read_bytes().splitlines()))
    assert_columns(
        project.build("jsonl", path), {key: [one.get(key) for one in lines] for line in lines for key in line}
    )


MIXED = (
    r"No one dtype holds all the values of d.*`exclude: \[d\]`",
    {"exclude": ["d"], "features": {"b": {"default": 0}, "c": {"default": False}}, "other_columns": "keep"},
    {"a": [1, -10, 2, 3], "b": [[2, 1.3, -6.1], [2, 1.3, -6.1], [2, 0, -6.1], 4]},
)
REFUSED = {  # the message, the config that follows its advice, and what is then stored
    "parquet-apache/list_columns.parquet": (
        "row 1: int64_list has a null inside a list.*`default`",
        {"features": {"int64_list": {"default": -1}, "utf8_list": {"default": "?", "optional": True}}},
        {
            "int64_list": [[1, 2, 3], [-1, 1], [4]],
            "utf8_list": [["abc", "efg", "hij"], None, ["efg", "?", "hij", "xyz"]],
        },
    ),
    "parquet-apache/nested_lists.snappy.parquet": (
        r"row 0: a has a null.*`exclude: \[a\]`",
        {"exclude": "a"},
        {"b": [1] * 3},
    ),
    "parquet-apache/nullable.impala.parquet": (
        r"row 2: int_array_Array has a null.*`exclude: \[int_array_Array\]`",
        {
            "exclude": [
                "int_array",
                "int_array_Array",
                "int_Map_Array",
                "nested_struct/b",
                "nested_struct/C",
                "nested_struct/g",
            ]
        },
        {"id": [1, 2, 3, 4, 5, 6, 7], "int_map/key": [["k1", "k2"], ["k1", "k2"], [], [], [], None, ["k1", "k3"]]},
    ),
    "jsonl-arrow/arrays.json": (
        "line 3: b has a null inside a list.*`default`",
        {"features": {"b": {"default": 0}, "c": {"default": False, "optional": True}}, "other_columns": "keep"},
        {"a": [1, -10, 1627668684594000000], "b": [[2, 1.3, -6.1], [2, 1.3, -6.1], [2, 0, -6.1]]},
    ),
    "jsonl-arrow/mixed_arrays.json": MIXED,
    "jsonl-arrow/mixed_arrays.json.gz": MIXED,
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused_builds_by_the_advice(project, name):
    (message, advice, columns), source = REFUSED[name], (name.partition("-")[0], public_data(name))
    with pytest.raises(DataError, match=message):
        project.build(*source)
    dataset = project.build(*source, **advice)
    assert {name: dataset.column(name) for name in columns} == {name: plain(own) for name, own in columns.items()}


def test_jsonl(project):
    path = public_data("jsonl-gsm8k") / "test.jsonl"
    batch, lines = loaded(project, "jsonl", path), list(map(json.loads, path.read_bytes().splitlines()))
    assert all(as_list(batch, name) == [line[name] for line in lines] for name in ("question", "answer"))


@pytest.mark.parametrize(
    "name",
    [
        "components/testdata/external/csv/data.csv",
        "components/testdata/external/csv_empty/data.csv",
        "components/testdata/external/csv_multi_line_string/data.csv",
        "examples/penguin/data/labelled/penguins_processed.csv",
    ],
)
def test_csv(project, name):
    path = public_data("table-csv-tfx") / name
    expected = json.loads(public_data("expected.json").read_text())["cases"]["table-csv-tfx"]["arrays"][name]
    batch = loaded(project, "csv", path)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for column, facts in expected["columns"].items():
        parse, kind = {"int": (int, "i"), "float": (float, "f")}.get(facts["type"], (str, "O"))
        assert as_list(batch, column) == [parse(row[column]) if row[column] else None for row in rows]
        assert batch[column].dtype.kind == kind
