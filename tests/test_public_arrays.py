"""Real inputs, built with no `features` and read back through `load`."""

import csv
import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from shardwright.records import DataError, load
from support import assert_same, public_data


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


@pytest.mark.parametrize("name", ["py2-objarr.npy", "py3-objarr.npz"])
def test_pickles_are_refused(project, name):
    with pytest.raises(DataError, match=r"never loaded.*save it again"):
        project.build(name[-3:], public_data("npy-numpy-legacy") / name)


def test_parquet(project):
    folder = public_data("parquet-tfx-taxi")
    batch = loaded(project, "parquet", folder)
    for name, values in pq.read_table(folder / "external/parquet/data.parquet").to_pydict().items():
        assert as_list(batch, name) == values
        assert (f"{name}_present" in batch) == (None in values)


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
