import re

import h5py
import numpy as np
import pytest
import yaml

from examples import command
from initial_configs import save, started
from pictures import noise, write_detection_set
from shardwright.pipeline import build
from shardwright.pipeline.init import trial
from shardwright.records import DataError
from support import Dataset, public_data, shardwright

pytestmark = pytest.mark.long


X, Y = np.ones((6, 3), np.float32), np.arange(6)
LAYOUTS = {
    "side by side": (
        {"x_train.npy": X, "y_train.npy": Y, "x_test.npy": X[:2], "y_test.npy": Y[:2]},
        "x y",
        {"train": 6, "test": 2},
    ),
    "parts": ({"part-1.npy": X, "part-2.npy": X[:4]}, "data", 10),
    "a file a record": ({f"{n}.npy": np.ones((2, n + 1)) for n in range(5)}, "data", 5),
    "pairs": ({f"{kind}/{n}.npy": X for kind in ("images", "masks") for n in range(20)}, "images masks", 20),
    "arrays by class": ({f"{kind}/{n}.npy": X for kind in ("cat", "dog") for n in range(10)}, "data folder", 20),
    "an odd array": ({"a.npz": {"x": X, "y": Y, "mean": X[0], "notes": np.array([{}])}}, "x y", 6),
    "a scalar": ({"a.h5": {"g/x": X, "y": Y, "rate": 3}}, "g/x y", 6),
    "hive": ({f"dt={n}/part.parquet": {"x": Y} for n in range(3)}, "dt x", 18),
    "odd types": (
        {"a.parquet": {"x": Y, "at": Y.astype("M8[s]"), "span": Y.astype("m8[s]")}},
        "at x",
        6,
    ),
    "splits": ({"train.csv": "a;b\n1;2\n3;4\n", "dev.csv": "a;b\n5;6\n"}, "a b", {"train": 2, "dev": 1}),
    "side files": ({"a b [1].jsonl": '{"x": 1}\n' * 9, "info.json": '{\n"rows": 9\n}', "README.md": "#"}, "x", 9),
    "named images": (
        {"labels.csv": "file,y\na.jpg,1\nb.jpg,0\n", "pics/a.jpg": noise(), "pics/b.jpg": noise()},
        "file file_content y",
        2,
    ),
    "two of a kind": ({"age.npy": Y, "income.npy": Y}, "age income", 6),
    "a submission": ({"train.csv": "id,y\na,1\nb,2\n", "sample_submission.csv": "id,y\nc,0\nd,0\ne,0\n"}, "id y", 2),
    "a split column": ({"a.csv": "x,set\n" + "1,train\n" * 30 + "2,test\n"}, "set x", {"train": 30, "test": 1}),
    "ids of images": (
        {"labels.csv": "id,y\na,1\nb,0\n", "train/a.jpg": noise(), "train/b.jpg": noise()},
        "id id_content y",
        2,
    ),
    "classes in splits": (
        {f"{s}/{c}/{n}.npy": X for s in ("train", "test") for c in ("cat", "dog") for n in range(5)},
        "data folder",
        {"train": 10, "test": 10},
    ),
    "odd names": ({"a.jsonl": '{"no": 1, "a: b\\nc": 2, "#": 3}\n'}, None, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_and_tables(project, layout):
    files, features, records = LAYOUTS[layout]
    save(project, files)
    _, dataset = started(project)
    assert features is None or sorted(dataset.features) == features.split()
    assert records in (dataset.result.records, sum(dataset.result.records.values()))
    config = project.folder / "shardwright.yaml"
    declared = re.sub(r"(?m)^# (features:|  )", r"\1", config.read_text())
    assert yaml.safe_load(declared)["features"].keys() <= dataset.features.keys()


def test_a_broken_link_beside_the_data_is_passed_over(project):
    project.write("data/a.csv", "x,y\n1,2\n")
    project.path("data/latest").symlink_to("gone")
    assert started(project)[1].column("x") == [1]


def test_references_and_odd_arrays_are_left_out(project):
    with h5py.File(project.path("data/a.h5"), "w") as file:
        file.update({"x": X, "y": Y, "mean": X[0]})
        file.create_dataset("links", data=[file["x"].ref] * 6, dtype=h5py.ref_dtype)
    _, dataset = started(project)
    assert (sorted(dataset.features), sum(dataset.result.records.values())) == (["x", "y"], 6)


@pytest.mark.parametrize(
    ("path", "format"),
    [("coco.json", "coco"), ("voc", "voc"), ("yolo", "yolo"), ("boxes.csv", "box_csv"), ("classes", "image_folder")],
)
def test_images(project, path, format):
    write_detection_set(project, 6)
    start, dataset = started(project, path)
    assert (start.format, dataset.result.rejected) == (format, 0)
    assert sum(dataset.result.records.values()) == 6 and "image/encoded" in dataset.features


def test_each_split_gets_its_own_images(project):
    images = {"train": noise(seed=1), "test": noise(seed=2)}
    save(project, {f"{split}_images/0.jpg": image for split, image in images.items()})
    save(project, {f"{name}.csv": "file,y\n0.jpg,1\n" for name in (*images, "all")})
    start, dataset = started(project)
    assert {split: dataset.column("file_content", split)[0] for split in dataset.result.records} == images
    assert "all.csv" in start.unused[0]


@pytest.mark.parametrize("is_sampled", [False, True])
def test_a_faulty_record_is_allowed_for_and_named(project, monkeypatch, is_sampled):
    monkeypatch.setattr(trial, "_SMALL_BYTES", 0 if is_sampled else 1 << 20)
    project.write("data/a.jsonl", '{"x": 1}\n{"x": \n' + '{"x": 1}\n' * 300)
    start, dataset = started(project)
    assert (start.is_sampled, dataset.result.rejected) == (is_sampled, 1)
    assert any("rejected 1 of" in warning and "a.jsonl" in warning for warning in start.warnings)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.jpg": noise()}, "labels are missing"),
        ({"train/cat.0.jpg": noise(), "test/0.jpg": noise()}, "labels are missing"),
        ({"a.zip": b"PK"}, "1 .zip.*Unpack"),
        ({"a.jpg": noise(), "a.txt": "0 0.5 0.5 0.1 0.1"}, "Give `source.names`"),
        ({"a.jpg": noise(), "a.csv": "image,xmin,ymin,xmax,ymax,class\nb.jpg,1,1,5,5,cat"}, "has no image in"),
        ({"a.npy": np.array([{}])}, "pickled"),
        ({"a.npz": {"x": X, "y": np.array([{}] * 6)}}, "pickled"),
        ({"a.npz": {"values": np.ones(9), "offsets": np.array([0, 4, 9])}}, "offsets"),
        ({"a.npz": {"x": X, "y": np.ones((1, 6))}}, "does not build"),
        ({"a.csv": "w,n\n" + "1.5,1\n" * 300 + "12 kg,1\n"}, "source.strip"),
        ({"a.jsonl": '{"x": 1}\n' * 7 + "[1]\n" * 3}, "3 of 10 records cannot be read so"),
        ({"a.parquet.csv": "", "b.npz.npy": np.array([{}])}, "does not build"),
    ],
)
def test_it_says_what_is_missing(project, files, expected):
    save(project, files)
    with pytest.raises(DataError, match=expected):
        started(project)
    assert not (project.folder / "shardwright.yaml").exists()


def test_it_never_overwrites_unasked(project):
    data, config = project.jsonl([{"x": 1}]), project.write("mine.yaml", "mine")
    refused = command("init", data, "--output", config)
    assert (refused.exit_code, config.read_text()) == (2, "mine") and "--force" in refused.stderr
    assert command("init", data, "--output", config, "--force").exit_code == 0
    assert "format: jsonl" in config.read_text()


def test_the_next_command_is_one_that_works(project):
    project.jsonl([{"x": 1}])
    words = ["init", "."]
    for _ in range(2):
        done = shardwright(*words, cwd=project.folder)
        assert (done.returncode, done.stderr) == (0, "")
        words = done.stdout.rpartition(": shardwright ")[2].split()
    assert command(*words).exit_code == 0
    assert started(project, ".")[0].unused == []  # the output is no input


def test_records_in_another_encoding_are_not_given_up(project):
    project.write("data/a.csv", "city,n\nRome,1\nOslo,2\nKöln,3\n".encode("cp1252"))
    with pytest.raises(DataError, match=r"source\.encoding"):
        started(project)
    assert "until `encoding` is added" in (project.folder / "shardwright.yaml").read_text()


def test_no_encoding_is_suggested_for_a_format_that_has_none(project):
    save(project, {"a.npy": np.array([97] * 30 + [2**31], np.uint32).view("U1")})
    assert started(project)[1].listed()[0]["reason"] == "not UTF-8"
    assert "`encoding`" not in (project.folder / "shardwright.yaml").read_text()


def test_the_features_that_it_suggests_build_ragged_lists(project):
    project.jsonl([{"x": [[1], [2, 3]]}, {"x": []}], "data/a.jsonl")
    inferred, config = started(project)[1], project.folder / "shardwright.yaml"
    config.write_text(re.sub(r"(?m)^# (features:|  )", r"\1", config.read_text()))
    assert Dataset(build(config)).features == inferred.features


_UNBUILDABLE = {
    "exif-landscape": "labels are missing",
    "npy-numpy-legacy": "pickled",
    "tfrecord-nucleus": "not an Example",
}
_BUILDABLE = {
    "coco": "coco-chess coco-taco-annotations-only layouts-datumaro multi-padilla",
    "voc": "multi-bccd multi-deepforest multi-raccoon voc-raccoon-first-release",
    "yolo": "yolo-barcode-polygons yolo-squirrels",
    "hdf5": "hdf5-caffe hdf5-h5py",
    "jsonl": "jsonl-arrow jsonl-gsm8k",
    "npy": "npy-caffe",
    "npz": "npz-tslearn",
    "parquet": "parquet-apache parquet-tfx-taxi",
    "csv": "table-csv-tfx",
    "tfrecord": "tfrecord-datumaro tfrecord-tfrecorder tfrecord-tfx",
}


@pytest.mark.parametrize(
    ("case", "format"), [(case, key) for key, cases in _BUILDABLE.items() for case in cases.split()]
)
def test_public_data_builds_with_no_edit(project, case, format):
    start, dataset = started(project, public_data(case))
    assert (start.format, start.records) == (format, sum(dataset.result.records.values()))


@pytest.mark.parametrize("case", _UNBUILDABLE)
def test_public_data_that_cannot_be_built(project, case):
    with pytest.raises(DataError, match=_UNBUILDABLE[case]):
        started(project, public_data(case))
