import re
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

from pictures import noise
from shardwright.records import ConfigError, DataError


def write(project, names):
    for seed, name in enumerate(names.split()):
        project.write(f"d/{name}", noise(seed=seed) if name.endswith((".jpg", ".png")) else "other")


def classes(dataset):
    return {
        split: b" ".join(sorted(dataset.column("image/class/text", split))).decode() for split in dataset.result.records
    }


def advised(refusal, key):
    return [yaml.safe_load(value) for value in re.findall(rf"`source\.{key}: (.*?)`", str(refusal.value))]


READ = {
    "folders in a class": ("cat/day/1.jpg cat/night/2.jpg dog/day/3.jpg dog/4.jpg", {"train": "cat cat dog dog"}),
    "letters": ("a/1.jpg b/signer/2.jpg", {"train": "a b"}),
    "vehicles": ("train/1.jpg car/2.jpg unknown/3.jpg", {"train": "car train unknown"}),
    "split words in classes": ("bullet_train/1.jpg freight_train/2.jpg", {"train": "bullet_train freight_train"}),
    "faces": ("mask/1.png no_mask/2.png", {"train": "mask no_mask"}),
    "splits in classes": ("cat/train/1.jpg cat/test/2.jpg dog/train/3.jpg", {"train": "cat dog", "test": "cat"}),
    "dev": ("train/cat/1.jpg train/dog/2.jpg dev/cat/3.jpg", {"train": "cat dog", "dev": "cat"}),
    "a lone test": ("test/cat/1.jpg test/dog/2.jpg", {"test": "cat dog"}),
    "wrapped": (
        "train/images/cat/1.jpg train/images/dog/2.jpg val/images/dog/3.jpg",
        {"train": "cat dog", "val": "dog"},
    ),
    "the same in another form": ("cat/1.jpg cat/1.CR2 cat.zip dog/2.jpg notes.pdf", {"train": "cat dog"}),
}


@pytest.mark.parametrize(("names", "expected"), READ.values(), ids=READ)
@pytest.mark.long
def test_ordinary_layouts(project, names, expected):
    write(project, names)
    assert classes(project.build("image_folder", "d")) == expected


UNCLEAR = {
    "letters": ("a/attic/1.jpg a/arcade/2.jpg b/barn/3.jpg", "arcade attic barn", "a a b"),
    "parts": ("fold1/cat/1.jpg fold1/dog/2.jpg fold2/cat/3.jpg", "cat cat dog", "fold1 fold1 fold2"),
    "one split": ("train/cat/1.jpg train/dog/2.jpg extra/cat/3.jpg", "cat cat dog", "extra train train"),
    "beside a class": ("train/cat/1.jpg train/dog/2.jpg car/3.jpg", "car cat dog", "car train train"),
    "two sets": ("x/train/cat/1.jpg x/test/dog/2.jpg y/train/cat/3.jpg", "cat cat dog", "x x y"),
    "too high": ("pets/cat/1.jpg pets/dog/2.jpg", "cat dog", "pets pets"),
}


@pytest.mark.parametrize(("names", "inner", "outer"), UNCLEAR.values(), ids=UNCLEAR)
@pytest.mark.long
def test_folders_that_may_not_be_the_classes(project, names, inner, outer):
    write(project, names)
    with pytest.raises(ConfigError) as refusal:
        project.build("image_folder", "d")
    for path, expected in zip(advised(refusal, "path"), (inner, outer), strict=True):
        dataset = project.build("image_folder", path)
        assert " ".join(sorted(" ".join(classes(dataset).values()).split())) == expected


@pytest.mark.parametrize(
    "odd",
    [
        "test/1.jpg",
        "test/images/1.jpg",
        "test/unknown/1.jpg",
        "train/unlabeled/1.jpg",
        "train/test/1.jpg",
        "train/3.jpg",
    ],
)
@pytest.mark.long
def test_images_of_no_class_get_none(project, odd):
    write(project, f"train/cat/1.jpg train/dog/2.jpg {odd}")
    with pytest.raises(DataError, match="no class's folder") as refusal:
        project.build("image_folder", "d")
    ignored = advised(refusal, "ignore")[0]
    dataset = project.build("image_folder", "d", {"ignore": ignored})
    assert (classes(dataset), dataset.manifest["labels"]) == ({"train": "cat dog"}, {"cat": 0, "dog": 1})


@pytest.mark.parametrize("names", ["train/1.jpg test/2.jpg", "images/1.jpg labels/1.txt"])
@pytest.mark.long
def test_folders_that_are_no_classes(project, names):
    write(project, names)
    with pytest.raises(DataError, match="no class"):
        project.build("image_folder", "d")


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ("cat/masks/1.png", "masks of the images"),
        ("cat/images/1_mask.png", "mask of the image"),
        ("cat/3.dcm", "not read"),
        ("cat/3.NEF", "not read"),
        ("bird.tar.gz", "archive"),
    ],
)
@pytest.mark.long
def test_files_that_are_no_images_of_a_class(project, odd, words):
    write(project, f"cat/images/1.png dog/images/2.png {odd}")
    with pytest.raises(DataError, match=words) as refusal:
        project.build("image_folder", "d")
    ignored = advised(refusal, "ignore")[0]
    assert classes(project.build("image_folder", "d", {"ignore": ignored})) == {"train": "cat dog"}


@pytest.mark.long
def test_an_archive_that_was_unpacked_in_place(project):
    write(project, "cat/1.jpg dog/2.jpg")
    with zipfile.ZipFile(project.path("d/archive.zip"), "w") as archive:
        archive.writestr("cat/1.jpg", "")
    assert classes(project.build("image_folder", "d")) == {"train": "cat dog"}


@pytest.mark.long
def test_tiny_imagenet(project):
    write(
        project, "train/n1/images/1.jpg train/n1/n1_boxes.txt train/n2/images/2.jpg val/images/3.jpg test/images/4.jpg"
    )
    project.write("d/val/val_annotations.txt", "3.jpg\tn2\t0\t0\t9\t9\n")
    dataset = project.build("image_folder", "d", max_rejects=1)
    assert (classes(dataset), dataset.listed()[0]["file"]) == ({"train": "n1 n2", "val": "n2"}, "d/test/images/4.jpg")
    assert classes(project.build("image_folder", "d/train", output="other")) == {"train": "n1 n2"}


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.long
def test_metadata_gives_the_classes(project, kind):
    write(project, "x/1.jpg x/2.jpg 3.jpg")
    rows = [
        {"file_name": name, "label": label, "split": split}
        for name, label, split in (("x/1.jpg", "cat", "train"), ("x/2.jpg", "dog", "train"), ("3.jpg", "cat", "test"))
    ]
    if kind == "csv":
        project.write("d/metadata.csv", "\n".join(map(",".join, [rows[0], *(row.values() for row in rows)])))
    elif kind == "jsonl":
        project.jsonl(rows, "d/metadata.jsonl")
    else:
        pq.write_table(pa.Table.from_pylist(rows), project.path("d/metadata.parquet"))
    assert classes(project.build("image_folder", "d")) == {"train": "cat dog", "test": "cat"}


@pytest.mark.long
def test_metadata_that_does_not_give_each_image_one_class(project):
    write(project, "cat/1.jpg dog/2.jpg")
    project.jsonl([{"file_name": "cat/1.jpg", "text": "asleep"}], "d/metadata.jsonl")
    assert classes(project.build("image_folder", "d")) == {"train": "cat dog"}
    project.write("d/metadata.csv", "file_name,label\ncat/1.jpg,0\ndog/2.jpg,1")
    assert classes(project.build("image_folder", "d")) == {"train": "cat dog"}
    project.write("d/metadata.csv", "file_name,label\ncat/1.jpg,asleep")
    assert classes(project.build("image_folder", "d", max_rejects=1)) == {"train": "asleep"}
    project.path("d/metadata.csv").unlink()
    project.jsonl([{"file_name": "cat/1.jpg", "labels": ["a", "b"]}], "d/metadata.jsonl")
    with pytest.raises(DataError, match=r"needs one class.*source.ignore: \[metadata.jsonl\]"):
        project.build("image_folder", "d")
    assert classes(project.build("image_folder", "d", {"ignore": ["metadata.jsonl"]})) == {"train": "cat dog"}


def test_image_folders(project):
    files = {"train/cat/a.png": "L", "train/dog/deep/b": "RGB", "val/dog/c.png": "P"}
    for seed, (name, mode) in enumerate(files.items()):
        project.write(f"d/{name}", noise(seed=seed, kind="PNG", mode=mode))
    project.write("d/train/cat/notes.txt", "text")
    project.write("d/train/stray.png", noise(kind="PNG"))
    dataset = project.build("image_folder", "d", max_rejects=1)
    assert (dataset.column("label"), dataset.column("image/class/text", "val")) == ([0, 1], [b"dog"])
    assert dataset.column("image/encoded")[0] == project.path("d/train/cat/a.png").read_bytes()
    assert (dataset.listed()[0]["reason"], dataset.result.changes) == ("no class", {"file is not an image": 1})

    dataset = project.build("image_folder", "d/train", {"decode": True}, max_rejects=1)
    assert dataset.features["image"]["encoding"] == "raw"
    assert dataset.column("image") == [
        np.asarray(Image.open(project.path(f"d/{name}"))).tolist() for name in list(files)[:2]
    ]


def test_split_folders_are_not_taken_for_classes(project):
    for seed, name in enumerate(
        ["training_set/training_set/cat/a.jpg", "training_set/training_set/dog/b.jpg", "test_set/cat/c.jpg"]
    ):
        project.write(f"top/d/{name}", noise(seed=seed))
    project.write("top/d/meta/classes.txt", "")
    dataset = project.build("image_folder", "top/d")
    assert (dataset.result.records, dataset.manifest["labels"]) == ({"test": 1, "training": 2}, {"cat": 0, "dog": 1})
    with pytest.raises(ConfigError, match="would be the only class"):
        project.build("image_folder", "top")
