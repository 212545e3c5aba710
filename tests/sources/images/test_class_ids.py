import json
import shutil

import pytest

from pictures import TEXT, noise
from shardwright.pipeline import build
from shardwright.records import ConfigError, DataError
from support import ROOT, Dataset

LABEL = "image/object/class/label"


def write_categories(project, categories, used=None, name="coco.json"):
    """One image, with a box for each of the `used` ids."""
    project.write(f"{name}.jpg", noise(seed=len(name)))
    document = {
        "images": [{"id": 1, "file_name": f"{name}.jpg"}],
        "categories": [{"id": number, "name": one} for number, one in categories.items()],
        "annotations": [{"image_id": 1, "category_id": number, "bbox": [1, 1, 5, 5]} for number in used or categories],
    }
    project.write(name, json.dumps(document))


@pytest.mark.parametrize(
    ("categories", "used", "source", "labels", "stored"),
    [
        ({1: "a", 11: "b", 13: "c", 90: "d"}, [90, 11], {}, {"a": 1, "b": 11, "c": 13, "d": 90}, [90, 11]),
        ({0: "a", 1: "b", 7: "c"}, [7, 0], {}, {"a": 1, "b": 2, "c": 8}, [8, 1]),
        ({0: "pets", 1: "a", 2: "b"}, [1, 2], {}, {"a": 1, "b": 2}, [1, 2]),
        ({4: "red\xa0car"}, None, {}, {"red car": 4}, [4]),
        ({0: "a", 1: "a"}, [1], {}, {"a": 1}, [1]),
        ({0: "a", 1: "b"}, None, {"drop_classes": "a"}, {"b": 1}, [1]),
        ({"5": "a", "x": "b", 2**40: "c"}, None, {}, {"a": 5, "c": 6, "b": 7}, [5, 7, 6]),
        ({3: "kitty", 8: "cat"}, None, {"rename_classes": {"kitty": "cat"}}, {"cat": 8}, [8, 8]),
    ],
)
@pytest.mark.long
def test_cocos_ids_are_kept(project, categories, used, source, labels, stored):
    write_categories(project, categories, used)
    dataset = project.build("coco", "coco.json", source)
    assert (dataset.manifest["labels"], dataset.column(LABEL), dataset.result.warnings) == (labels, [stored], [])


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ({1: "a", 11: "b"}, {1: "a", 5: "c", 11: "b"}, {"a": 1, "c": 5, "b": 11}),
        ({1: "a", 11: "b"}, {11: "c", 12: "d", 13: "b"}, {"a": 1, "b": 11, "d": 12, "c": 13}),
        ({0: "a", 1: "b"}, {1: "b", 5: "c"}, {"a": 1, "b": 2, "c": 6}),
        ({1: "a", 2: "b"}, {0: "c", 1: "a", 2: "b"}, {"a": 1, "b": 2, "c": 3}),
        ({2: "a"}, {1: "a", 2: "a"}, {"a (1)": 1, "a": 2}),
    ],
)
@pytest.mark.long
def test_a_later_class_gets_its_own_id_or_the_next_free_one(project, first, second, labels):
    for categories in (first, second):
        write_categories(project, categories)
        dataset = project.build("coco", "coco.json")
    assert dataset.manifest["labels"] == labels


@pytest.mark.long
def test_files_that_disagree_are_joined_by_name(project):
    write_categories(project, {1: "cat", 2: "dog"}, name="train.json")
    write_categories(project, {1: "dog", 2: "bee"}, name="val.json")
    dataset = project.build("coco", "*.json")
    assert (dataset.column(LABEL), dataset.column(LABEL, "val")) == ([[1, 2]], [[2, 3]])
    assert "dog is 2 (1 in val.json), bee is 3 (2 in val.json)" in dataset.result.warnings[0]


@pytest.mark.parametrize(
    ("source", "stored"),
    [
        ({}, {b"crane": 1, b"crane (2)": 2, b"truck": 3}),
        ({"drop_classes": "crane"}, {b"truck": 3}),
        ({"keep_classes": "crane"}, {b"crane": 1, b"crane (2)": 2}),
        ({"drop_classes": "crane (1)"}, {b"crane (2)": 2, b"truck": 3}),
        ({"rename_classes": {"crane (2)": "crane"}}, {b"crane": 1, b"truck": 3}),
        ({"rename_classes": {"crane (1)": "bird", "crane (2)": "lift"}}, {b"bird": 1, b"lift": 2, b"truck": 3}),
    ],
)
@pytest.mark.parametrize("format", ["coco", "yolo"])
@pytest.mark.long
def test_two_classes_with_one_name_stay_two(project, format, source, stored):
    write_categories(project, {1: "crane", 2: "crane", 3: "truck"})
    project.write("d/a.jpg", noise())
    project.write("d/a.txt", "".join(f"{number} .5 .5 .2 .2\n" for number in range(3)))
    project.write("d/classes.txt", "crane\ncrane\ntruck\n")
    (record,) = project.build(format, "d" if format == "yolo" else "coco.json", source).records()
    assert dict(zip(record[TEXT], record[LABEL], strict=True)) == stored


@pytest.mark.long
def test_a_file_that_lists_one_of_two_classes_with_one_name(project):
    write_categories(project, {1: "crane", 2: "crane"}, name="train.json")
    write_categories(project, {2: "crane"}, name="val.json")
    assert project.build("coco", "*.json").column(LABEL, "val") == [[2]]
    assert project.build("coco", "val.json").column(LABEL) == [[2]]
    write_categories(project, {7: "crane"}, name="val.json")
    with pytest.raises(DataError, match=r"val\.json gives that name the id 7, so it could be any of them"):
        project.build("coco", "*.json")


@pytest.mark.long
def test_yolos_ids_move_up_by_one_and_keep_their_gaps(project):
    project.write("d/images/a.jpg", noise())
    project.write("d/labels/a.txt", "7 .5 .5 .2 .2")
    project.write("d/data.yaml", "train: images\nnames: {2: cat, 7: dog}")
    dataset = project.build("yolo", "d")
    assert (dataset.manifest["labels"], dataset.column(LABEL)) == ({"cat": 3, "dog": 8}, [[8]])


@pytest.mark.parametrize(
    ("label_map", "stored"), [(None, [0, 1]), (["dog", "background"], [1, 0]), ({"background": 0, "dog": 5}, [0, 5])]
)
@pytest.mark.long
def test_the_classes_of_folders_start_at_0(project, label_map, stored):
    for seed, name in enumerate(["background", "dog"]):
        project.write(f"d/{name}/a.jpg", noise(seed=seed))
    assert project.build("image_folder", "d", label_map=label_map).column("label") == stored


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (["dog", "cat"], [1, 0]),
        ([10, 1, 2], [2, 0, 1]),
        ([7, 3], [1, 0]),
        ([4, 0, 1, 2], [4, 0, 1, 2]),
        ([255, 0], [1, 0]),
    ],
)
@pytest.mark.long
def test_a_columns_classes_start_at_0_and_ids_stay_as_they_are(project, values, stored):
    project.jsonl({"y": value} for value in values)
    assert project.build(features={"y": {"classes": "auto"}}).column("y") == stored


@pytest.mark.parametrize(
    ("config", "columns"),
    [
        ("folder", {"label": [1, 2]}),
        ("listed", {"label": [2, 1]}),
        ("table", {"auto": [1, 2], "listed": [2, 1]}),
        ("coco", {LABEL: [[1, 2]]}),
    ],
)
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.long
def test_a_dataset_whose_ids_start_at_1_keeps_them(tmp_path, config, columns, full):
    """The fixture holds inputs, configs, and what a release that numbered all classes from 1 built of them."""
    folder = shutil.copytree(ROOT / "tests/fixtures/ids-from-1", tmp_path / "copy")
    dataset = Dataset(build(folder / f"{config}.yaml", ["--direct_num_workers=1"], full=full))
    assert {name: dataset.column(name) for name in columns} == columns


@pytest.mark.long
def test_a_list_that_would_change_a_published_id_is_refused(project):
    project.write("d/cat/a.jpg", noise())
    project.build("image_folder", "d", label_map=["cat", "dog"])
    with pytest.raises(ConfigError, match="the published version gives it"):
        project.build("image_folder", "d", label_map=["dog", "cat"])


def test_two_sources_may_give_one_class_different_numbers(project):
    for folder, number in (("a", 0), ("b", 1)):
        project.write(f"{folder}/{folder}.jpg", noise(seed=number))
        project.write(f"{folder}/{folder}.txt", f"{number} 0.5 0.5 0.2 0.2")
    names = {"a": ["cat", "dog"], "b": ["dog", "cat"]}
    dataset = project.build([{"format": "yolo", "path": path, "names": own} for path, own in names.items()])
    assert dataset.manifest["labels"] == {"cat": 1, "dog": 2}
