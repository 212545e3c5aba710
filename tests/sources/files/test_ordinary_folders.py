"""Folders as they come out of archives, sync tools and earlier builds."""

import json
import os
import unicodedata

import pytest

from pictures import all_boxes, noise
from shardwright.records import DataError

LITTER = [".DS_Store", "._a.csv", "~$a.csv", "_SUCCESS", "_committed_7", "Icon\r", "thumbs.db", "__MACOSX/a.csv"]
ROW, BOX = "0 0.5 0.5 0.2 0.2", ["cat", 16, 8, 24, 12]
FORMS = [("NFC", "NFD"), ("NFD", "NFC")]


@pytest.mark.parametrize("path", ["run [1]", "run [1]/*", "run [1]/*.csv", "run [1]/**/*.csv", "run [1]/{name}.csv"])
def test_litter_brackets_and_capitals(project, path):
    project.write("run [1]/a (1).csv", "x\n1")
    project.write("run [1]/b.CSV", "x\n2")
    for name in LITTER:
        project.write(f"run [1]/{name}", b"\0\5\x16")
    assert project.build("csv", path).column("x") == [1, 2]


@pytest.mark.parametrize("output", ["data/out", "data", "link/out"])
def test_what_builds_wrote_is_no_input(project, output):
    project.write("data/a.jsonl", '{"x": 1}\n{"x": [null]}')
    project.path("link").symlink_to("data")
    with pytest.raises(DataError, match="rejected"):
        project.build(path="data/a.jsonl", output="data/failed")
    project.jsonl([{"x": 1}], "data/a.jsonl")
    project.build(path="data/a.jsonl", output=output, limit=1)
    for path in ("data", "data/*", "data/**/*.json*"):
        assert project.build(path=path, output=output).column("x") == [1]


def test_a_source_of_tfrecords_reads_other_datasets_but_not_its_own(project):
    project.jsonl([{"x": 1}])
    project.build(output="sets/old")
    project.path("link").symlink_to("sets")
    for _ in range(2):
        assert project.build("tfrecord", "sets", output="link/new").column("x") == [1]


def test_a_class_may_be_named_as_a_pointer_is(project):
    for number, name in enumerate(["HOLD", "LATEST", "trial"]):
        project.write(f"photos/{name}/a.jpg", noise(seed=number))
    assert project.build("image_folder", "photos").column("label") == [0, 1, 2]


def test_links(project):
    project.jsonl([{"x": 1}], "store/blob")
    project.jsonl([{"x": 2}], "elsewhere/c.jsonl")
    project.jsonl([{"x": 9}], "beside.jsonl")
    for name, target in {
        "a.jsonl": "../store/blob",
        "b.jsonl": "../store/blob",
        "c": "../elsewhere",
        "up": "..",
    }.items():
        project.path(f"data/{name}").symlink_to(target)
    dataset = project.build(path="data")
    assert (dataset.column("x"), dataset.result.warnings) == ([1, 1, 2], [])

    project.path("data/latest").symlink_to("c")
    dataset = project.build(path="data")
    assert dataset.column("x") == [1, 1, 2]
    assert dataset.result.passed_over == {"link to another input": (1, "data/latest/c.jsonl")}
    project.path("data/gone.jsonl").symlink_to("nowhere")
    with pytest.raises(DataError, match=r"data/gone.jsonl is a link to nowhere"):
        project.build(path="data")


@pytest.mark.parametrize(("typed", "stored"), FORMS)
def test_accents_in_the_config_and_in_a_table(project, typed, stored):
    folder, name = (unicodedata.normalize(typed, one) for one in ("données", "é"))
    project.write(unicodedata.normalize(stored, "données/é.csv"), f"file\n{name}.jpg\nb.jpg\nsub\\c.jpg")
    for number, file in enumerate(["é.jpg", "b.JPG", "sub/c.jpg"]):
        project.write(unicodedata.normalize(stored, f"données/{file}"), b"%d" % number)
    features = {"x": {"file": f"{folder}/{{file}}", "dtype": "bytes"}}
    for path in (f"{folder}/{name}.csv", f"{folder}/{name}*.csv"):
        assert project.build("csv", path, features=features).column("x") == [b"0", b"1", b"2"]


@pytest.mark.parametrize(("typed", "stored"), FORMS)
@pytest.mark.parametrize("train", ["images", "train.txt"])
def test_accents_and_capitals_in_yolo(project, typed, stored, train):
    project.write("data.yaml", f"train: {train}\nnames: [cat]")
    project.write("train.txt", unicodedata.normalize(typed, "images/é.JPG\r\nimages\\b.jpg"))
    project.write(unicodedata.normalize(stored, "images/é.JPG"), noise())
    project.write(unicodedata.normalize(typed, "labels/é.txt"), ROW)
    project.write("images/b.jpg", noise(seed=1))
    project.write("labels/b.TXT", ROW)
    dataset = project.build("yolo", "data.yaml")
    assert (list(all_boxes(dataset).values()), dataset.result.changes) == ([[BOX], [BOX]], {})


def test_yolo_folders_with_capitals(project):
    project.write("data.yaml", "train: Images\nnames: [cat]")
    project.write("Images/a.jpg", noise())
    project.write("Labels/a.txt", ROW)
    assert all_boxes(project.build("yolo", "data.yaml")) == {"a.jpg": [BOX]}


def test_yolo_images_beside_their_data_yaml(project):
    project.write("set/data.yaml", "train: .\nnames: [cat]")
    project.write("set/a.jpg", noise())
    project.write("set/a.txt", ROW)
    assert all_boxes(project.build("yolo", "set/data.yaml")) == {"a.jpg": [BOX]}


@pytest.mark.parametrize(("typed", "stored"), FORMS)
def test_accents_in_voc_lists(project, typed, stored):
    project.write("ImageSets/Main/val.txt", unicodedata.normalize(typed, "é\r\n"))
    project.write(unicodedata.normalize(stored, "Annotations/é.xml"), "<annotation/>")
    project.write(unicodedata.normalize(typed, "JPEGImages/é.jpg"), noise())
    result = project.build("voc", ".").result
    assert (result.records, result.changes) == ({"val": 1}, {})


def test_names_that_are_not_utf8(project):
    name = os.fsdecode(b"caf\xe9")
    try:
        project.jsonl([{"x": 1}], f"data/city={name}/{name}.jsonl")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    project.write(f"photos/{name}/{name}.jpg", noise())
    assert project.build(path="data").column("city") == [rb"caf\udce9"]
    dataset = project.build("image_folder", "photos", output="other")
    assert (dataset.manifest["labels"], dataset.column("label")) == ({r"caf\udce9": 0}, [0])
    assert json.dumps(dataset.inputs).count("udce9") == 2


def test_another_table_in_the_folder_is_refused(project):
    project.write("data/a.csv", "name,Town\nAda,Oslo")
    project.write("data/b.csv", "town,age\nRome,7")
    project.write("data/c.csv", "Bo,Lund\nCy,Bern")
    with pytest.raises(DataError, match=r"data/c.csv shares no column.*source.ignore"):
        project.build("csv", "data")
    assert project.build("csv", "data", {"ignore": "c.csv"}).column("Town") == [b"Oslo", b"Rome"]
