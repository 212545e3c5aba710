"""Which of a folder's files are read, which are counted, and which stop the build."""

import gzip
import io
import tarfile
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.builder.run import Run
from shardwright.pipeline.run import make_request
from shardwright.records import ConfigError, DataError
from shardwright.sources import reader_for

pytestmark = pytest.mark.long


def content(format, number):
    stream = io.BytesIO()
    if format == "parquet":
        pq.write_table(pa.table({"x": [number]}), stream)
    elif format == "npy":
        np.save(stream, [number])
    elif format == "npz":
        np.savez(stream, x=[number])
    elif format == "hdf5":
        with h5py.File(stream, "w") as file:
            file["x"] = [number]
    else:
        stream.write((b"x\n%d\n" if format == "csv" else b'{"x": %d}\n') % number)
    return stream.getvalue()


def archive(name, member):
    stream = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(stream, "w") as packed:
            packed.writestr(member, "")
    else:
        with tarfile.open(fileobj=stream, mode="w:gz") as packed:
            packed.addfile(tarfile.TarInfo(member))
    return stream.getvalue()


def fill(project, format, names):
    """`a.zip:b.csv` is an archive with that member, and `a>b` a link."""
    for number, name in enumerate(names.split()):
        if ">" in name:
            project.path("data/" + name.partition(">")[0]).symlink_to(name.partition(">")[2])
        elif ":" in name:
            project.write("data/" + name.partition(":")[0], archive(*name.split(":")))
        else:
            own = b"Notes." if "README" in name or name.endswith((".jpg", "notes")) else content(format, number)
            project.write(f"data/{name}", gzip.compress(own) if name.endswith(".gz") else own)


def inputs(project, format, path="data", source=None, **settings):
    """Each input's name with its split, and how many files were left out."""
    reader = reader_for(Run(make_request(project.config(format, path, source, **settings)), "v").context(0))
    found = {file.name.removeprefix("data/"): file.split for file in reader.find_inputs()}
    return found, sum(count for count, _ in reader.account.take().kinds.values())


@pytest.mark.parametrize(
    ("format", "read", "left_out"),
    [
        ("parquet", "000000_0 000001_0_copy_1 a.parquet any-name b.parquet.snappy", "README.md notes a.jpg"),
        ("parquet", "_col=1/a.parquet b.parquet", "_tmp/part-0.parquet _old/c.parquet _tmp.d.parquet"),
        ("parquet", "_a.parquet _b/c.parquet", ""),
        ("parquet", "part-0.parquet", "_part-1.parquet part-2.parquet.tmp"),
        ("csv", "part-00000 part-r-00001.gz out.csv-00000-of-00001", "_logs/a.csv _b.csv README"),
        ("csv", "_annotations.csv _classes.csv _temperature.csv _unknown_/a.csv b.csv", "_staging/a.csv"),
        ("csv", "a.csv", "a.csv.zip:a.csv all.tar.gz:x/a.csv photos.zip:a.jpg a.csv.dvc a.csv.bak"),
        ("jsonl", "000000000000 a.json", "dataset_info.json beam-temp-1/b.json"),
        ("npy", "_a.npy _noise_/b.npy c.npy", "_tmp/d.npy"),
    ],
)
def test_what_is_read_and_what_is_counted(project, format, read, left_out):
    fill(project, format, f"{read} {left_out}")
    assert inputs(project, format) == (dict.fromkeys(read.split()), len(left_out.split()))


@pytest.mark.parametrize(
    ("format", "names", "culprit", "cause"),
    [
        ("csv", "a.csv b.csv.lz4", "b.csv.lz4", "packed"),
        ("csv", "a.csv part-00001.snappy", "part-00001.snappy", "packed"),
        ("csv", "a.csv more.zip:x/b.csv", "more.zip", "packed"),
        ("csv", "a.csv more.tgz:b.csv", "more.tgz", "packed"),
        ("csv", "a.csv more.7z", "more.7z", "packed"),
        ("npy", "a.npy b.npy.gz", "b.npy.gz", "packed"),
        ("csv", "a.csv a.csv.gz", "a.csv.gz", "differs"),
        ("csv", "a.csv b.txt", "b.txt", "starts as the inputs do"),
        ("jsonl", "a.jsonl a.jsonl.1", "a.jsonl.1", "starts as the inputs do"),
        ("csv", "a.csv b.csv.crdownload", "b.csv.crdownload", "not fully arrived"),
        ("parquet", "a.parquet b.parquet._COPYING_", "b.parquet._COPYING_", "not fully arrived"),
        ("parquet", "a.parquet _b.parquet", "_b.parquet", "hidden"),
        ("csv", "2023/a.csv 2024>unmounted", "2024", "link to nothing"),
        ("csv", "train/a.csv val>train", "val/a.csv", "through a link"),
        ("parquet", "a-00000-of-00002.parquet", "a-00001-of-00002.parquet", "incomplete"),
        ("csv", "train.csv test.csv sample_submission.csv", "sample_submission.csv", "ignore_splits"),
        ("csv", "ratings_test.csv ratings.csv", "ratings.csv", "ignore_splits"),
        ("csv", "train.csv holdout.csv", "holdout.csv", "ignore_splits"),
        ("npz", "test_batch.npz data_batch_1.npz", "data_batch_1.npz", "ignore_splits"),
        ("csv", "dev.csv data.csv", "data.csv", "ignore_splits"),
        ("csv", "test.csv train_val.csv", "train_val.csv", "ignore_splits"),
    ],
)
def test_what_may_hold_records_stops_the_build(project, format, names, culprit, cause):
    fill(project, format, names)
    with pytest.raises(DataError, match=f"data/{culprit}: .*{cause}.*source.ignore: .*data/{culprit}"):
        inputs(project, format)
    found, left_out = inputs(project, format, source={"ignore": [f"data/{culprit}"]})
    assert (culprit in found, names.split()[0] in found, left_out) == (False, True, 1)


def test_an_input_can_be_ignored_and_a_stale_set_cannot(project):
    fill(project, "csv", "a-0-of-1.csv names.csv")
    assert inputs(project, "csv", source={"ignore": "names.csv"}) == ({"a-0-of-1.csv": None}, 1)
    fill(project, "csv", "a-0-of-2.csv a-1-of-2.csv")
    with pytest.raises(DataError, match="left from an earlier run"):
        inputs(project, "csv")


def test_a_packed_copy_is_read_once(project):
    project.write("data/a.csv", "x\n1")
    project.write("data/a.csv.gz", gzip.compress(b"x\n1"))
    for path in ("data", "data/*"):
        dataset = project.build("csv", path)
        assert dataset.column("x") == [1]
        assert dataset.result.passed_over == {"packed copy of an input": (1, "data/a.csv.gz")}


def test_parts_and_partitions(project):
    fill(project, "parquet", "a=1/000000_0 a=2/000000_0 _tmp/part-0.parquet")
    project.path("data/a=1").rename(project.path("data/sale date=2024/1st%3Aid=a%2Fb"))
    project.path("data/a=2").rename(project.path("data/sale date=2025/1st%3Aid=c"))
    project.write("data/sale date=2025/1st%3Aid=c/000001_0", b"")
    dataset = project.build("parquet", "data")
    assert [dataset.column(name) for name in ("x", "sale date", "1st:id")] == [[0, 1], [2024, 2025], [b"a/b", b"c"]]


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train-0.csv validation-0.csv test-0.csv", "train validation test"),
        ("training/test_1.csv Testing/a.csv dev/a.csv", "train test dev"),
        ("mnistTrain.csv mnistTest.csv", "train test"),
        ("trainset.csv testset.csv", "train test"),
        ("split=train/a.csv split=test/a.csv", "train test"),
        ("test_run-train.csv test_run-val.csv", "train val"),
        ("a/train_test_split/train.csv b/train_test_split/test.csv", "train test"),
        ("val.csv test.csv", "val test"),
        ("KDDTrain+.csv KDDTest+.csv Xval.csv", "train test val"),
        ("trn.csv tst.csv", "train test"),
        ("train-0.csv val_seen-0.csv val_unseen-0.csv test_seen-0.csv", "train val_seen val_unseen test"),
        ("train_cats.csv test_cats.csv test_dogs.csv", "train test test"),
        ("train/a.csv test/test_a.csv test/test_b.csv", "train test test"),
        ("fold0/train.csv fold1/train.csv fold2/test.csv", "train train test"),
        ("test/a.csv test/b.csv", "test test"),
        ("test-0-of-1.csv", "test"),
        ("test.csv", ""),
        ("train_times.csv bus_times.csv", ""),
        ("patients.csv test_results.csv", ""),
        ("latest.csv contest.csv constraint.csv interval.csv", ""),
        ("blood_test_1.csv blood_test_2.csv", ""),
        ("env=dev/a.csv env=test/a.csv env=prod/a.csv", ""),
        ("state=valid/a.csv state=invalid/a.csv", ""),
    ],
)
def test_names_that_give_splits(project, names, splits):
    fill(project, "csv", names)
    expected = dict(zip(names.split(), splits.split() or [None] * 9, strict=False))
    assert inputs(project, "csv")[0] == inputs(project, "csv", "data/**/*.csv")[0] == expected
    assert inputs(project, "csv", source={"ignore_splits": True})[0] == dict.fromkeys(expected)


def test_what_the_config_picks_out_or_divides_is_one_set(project):
    fill(project, "csv", "test/a.csv")
    for path, settings in (("data/test", {}), ("data/test*", {}), ("data", {"splits": {"train": 0.5, "val": 0.5}})):
        assert inputs(project, "csv", path, **settings)[0] == {"test/a.csv": None}
    fill(project, "csv", "train.csv more.csv")
    assert inputs(project, "csv", ["data/train.csv", "data/more.csv"])[0] == {"train.csv": None, "more.csv": None}


def test_folds_are_not_mixed(project):
    fill(project, "csv", "fold0/train.csv fold0/val.csv fold1/train.csv fold1/val.csv")
    with pytest.raises(DataError, match=r"fold0/val.csv: .*one of 2 folds.*ignore: \[folds\]"):
        inputs(project, "csv")
    assert inputs(project, "csv", "data/fold1")[0] == {"fold1/train.csv": "train", "fold1/val.csv": "val"}
    assert len(inputs(project, "csv", source={"ignore": "folds"})[0]) == 4


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "npy", "npz", "hdf5", "python"])
def test_every_format_keeps_test_out_of_train(project, format):
    fill(project, format, f"train-0.{format} test-0.{format} README.md")
    project.write("own.py", "import json\ndef read(path):\n    yield json.load(open(path))")
    source, settings = {"reader": "own:read"} if format == "python" else {}, {"features": {"x": "int64"}}
    dataset = project.build(format, "data", source, **settings)
    assert (dataset.column("x"), dataset.column("x", "test")) == ([0], [1])
    project.path("data/README.md").unlink()
    assert project.build(format, "data", source | {"ignore_splits": True}, **settings).column("x") == [1, 0]


def test_the_configs_splits_divide_train_alone(project):
    project.jsonl([{"x": number} for number in range(50)], "data/train/a.jsonl")
    project.jsonl([{"x": -1}], "data/test/a.jsonl")
    dataset = project.build(path="data", splits={"train": 0.5, "validation": 0.5})
    assert dataset.column("x", "test") == [-1]
    assert sorted(dataset.column("x") + dataset.column("x", "validation")) == list(range(50))
    with pytest.raises(ConfigError, match="ignore_splits"):
        project.build(path="data", splits={"train": 0.5, "test": 0.5})
    rule = {"column": "part", "values": {"validation": ["test"]}}
    assert project.build(path="data/{part}", splits=rule).result.records == {"train": 50, "validation": 1}


def test_npy_files_side_by_side_give_splits(project):
    fill(project, "npy", "x_train.npy x_test.npy y_train.npy y_test.npy")
    dataset = project.build("npy", None, {"columns": {"x": "data/x_*.npy", "y": "data/y_*.npy"}})
    assert [dataset.column(name, split) for name in "xy" for split in ("train", "test")] == [[0], [1], [2], [3]]


@pytest.mark.parametrize("names", ["test.npy train_07.npy car_01.npy", "train/a.npy car/a.npy"])
def test_the_name_of_one_record_or_class_is_no_split(project, names):
    fill(project, "npy", names)
    assert inputs(project, "npy", source={"records": "files"})[0] == dict.fromkeys(names.split())


@pytest.mark.parametrize("names", ["x_train.npy y_train.npy", "Xtrain.npy Xtest.npy ytrain.npy"])
def test_labels_are_not_taken_for_more_records(project, names):
    fill(project, "npy", names)
    with pytest.raises(DataError, match=r"y_?train.npy: .*source.columns"):
        inputs(project, "npy")
    assert len(inputs(project, "npy", source={"ignore": "labels"})[0]) == len(names.split())


@pytest.mark.parametrize(
    ("train", "test", "column"), [("Xtrain", "Xtest", "X"), ("trainX", "testX", "X"), ("train", "test", "data")]
)
def test_arrays_named_for_splits_beside_one_that_is_excluded(project, train, test, column):
    np.savez(project.path("data/a.npz"), classes=[7, 8], **{train: [1], test: [2]})
    dataset = project.build("npz", "data", exclude=["classes"])
    assert (dataset.column(column), dataset.column(column, "test"), dataset.result.warnings) == ([1], [2], [])


def test_a_glob_takes_no_unfinished_file_and_an_empty_one_needs_no_split(project):
    fill(project, "csv", "train.csv test.csv README.md train.csv.tmp")
    project.write("data/discarded.csv", "")
    assert inputs(project, "csv", "data/*") == ({"test.csv": "test", "train.csv": "train"}, 2)
    fill(project, "csv", "val.csv.part")
    with pytest.raises(DataError, match="not fully arrived"):
        inputs(project, "csv", "data/*")


def test_the_names_of_arrays_count_for_more_than_their_files(project):
    np.savez(project.path("data/train.npz"), x_train=[1], x_val=[2])
    np.savez(project.path("data/test.npz"), x=[3])
    dataset = project.build("npz", "data")
    assert [dataset.column("x", split) for split in ("train", "val", "test")] == [[1], [2], [3]]
