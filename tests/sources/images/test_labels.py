import pytest

from pictures import TEXT, by_name, noise, voc_xml, write_coco
from shardwright.records import ConfigError, DataError
from shardwright.records.labels import format_label_map, parse_label_map

LABEL = "image/object/class/label"


def write_classes(project, *names):
    project.write("d/a.jpg", noise())
    project.write("d/a.xml", voc_xml("a.jpg", [(name, 1, 1, 5, 5) for name in names]))


def source_ids(dataset):
    return {name: int(record["image/source_id"].item()) for name, record in by_name(dataset).items()}


def test_category_zero_and_a_repeated_annotation_id(project):
    twins = [{"id": 7, "bbox": [1, 1, 5, 5], "category_id": number, "iscrowd": number} for number in (0, 1)]
    write_coco(project, {"a.jpg": twins}, first_category=0)
    dataset = project.build("coco", "coco.json")
    assert (dataset.column(LABEL), dataset.column("image/object/is_crowd")) == ([[1, 2]], [[0, 1]])
    assert dataset.manifest["labels"] == {"cat": 1, "dog": 2}
    assert (dataset.folder / "label_map.pbtxt").read_text().startswith("item {\n  id: 1\n  name: 'cat'\n}\n")


@pytest.mark.parametrize(
    ("name", "twin"), [("Dog", "dog"), ("dog", "dog."), ("dog", "\uff44og"), ("a b", "a_b"), ("10", "10.0")]
)
def test_classes_that_are_spelled_almost_alike_stop_the_build(project, name, twin):
    write_classes(project, name, twin)
    with pytest.raises(DataError, match=f"spelled almost alike.*rename_classes: {{'?{twin}'?: '?{name}'?}}"):
        project.build("voc", "d")
    assert project.build("voc", "d", {"rename_classes": {twin: name}}).column(LABEL) == [[1, 1]]
    assert project.build("voc", "d", label_map=[name, twin]).column(LABEL) == [[1, 2]]


def test_letters_signs_and_classes_with_ids_of_their_own_stay_apart(project):
    write_classes(project, "A", "A+", "A-", "a")
    assert project.build("voc", "d").column(LABEL) == [[1, 2, 3, 4]]
    write_coco(project, {"a.jpg": []}, categories=["dog", "Dog"])
    dataset = project.build("coco", "coco.json", output="other")
    assert dataset.manifest["labels"] == {"dog": 1, "Dog": 2}
    assert "rename_classes: {Dog: dog}" in dataset.result.warnings[0]


def test_an_id_never_changes_between_versions(project):
    write_classes(project, "dog", "cat")
    assert project.build("voc", "d").manifest["labels"] == {"cat": 1, "dog": 2}
    write_classes(project, "dog", "ant")
    dataset = project.build("voc", "d")
    assert dataset.manifest["labels"] == {"cat": 1, "dog": 2, "ant": 3}
    for clash in ({"dog": 1}, {"bee": 2}):
        with pytest.raises(ConfigError, match="the published version gives it"):
            project.build("voc", "d", label_map=clash)


def test_a_class_that_a_given_map_left_out_keeps_its_id(project):
    write_classes(project, "cat", "dog")
    project.build("voc", "d")
    project.build("voc", "d", {"drop_classes": "dog"}, label_map={"cat": 1})
    write_classes(project, "cat", "bee", "dog")
    assert project.build("voc", "d").manifest["labels"] == {"cat": 1, "dog": 2, "bee": 3}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"background": 0, "dog": 9, "cat": 4}, [4, 9]),
        (["dog", "cat"], [2, 1]),
        ("map.pbtxt", [17, 18]),
        ("names.txt", [2, 1]),
    ],
)
def test_a_given_label_map_is_obeyed(project, given, expected):
    write_classes(project, "cat", "dog")
    project.write(
        "map.pbtxt",
        'item { name: "/m/1" id: 17 display_name: "cat" frequency: RARE }\n'
        'item { name: "/m/2", id: 18 display_name: "dog" }',
    )
    project.write("names.txt", "dog\r\ncat\r\n")
    assert project.build("voc", "d", label_map=given).column(LABEL) == [expected]


def test_a_near_match_is_rejected_and_named(project):
    write_classes(project, "Cat")
    with pytest.raises(DataError, match=r"class 'Cat', which is not in the label map. The nearest is 'cat'"):
        project.build("voc", "d", label_map=["cat"])


def test_classes_are_renamed_merged_and_left_out(project):
    write_classes(project, "car", "truck", "tree", "007")
    dataset = project.build(
        "voc", "d", {"rename_classes": {"car": "vehicle", "truck": "vehicle"}, "drop_classes": ["tree", "tre"]}
    )
    assert (dataset.column(TEXT), dataset.column(LABEL)) == ([[b"vehicle", b"vehicle", b"007"]], [[2, 2, 1]])
    assert "Did you mean 'tree'" in dataset.result.warnings[0]
    assert project.build("voc", "d", {"keep_classes": ["tree"]}).column(TEXT) == [[b"tree"]]


def test_any_name_survives_the_label_map_file():
    labels = {"it's": 1, 'a "b"\\': 2, "猫\n": 3}
    assert parse_label_map(format_label_map(labels), "x", []) == labels


def test_source_ids_are_numeric_unique_and_lasting(project, small_ranges):
    given = {"a.jpg": "a.jpg", "b.jpg": 1, "c.jpg": 2**40, "d.jpg": 139}
    write_coco(project, {name: [{"image": {"id": own}}] for name, own in given.items()})
    dataset = project.build("coco", "coco.json")
    assert source_ids(dataset) == {"a.jpg": 2, "b.jpg": 1, "c.jpg": 3, "d.jpg": 139}
    assert dataset.column("image/original_id") == [str(own).encode() for own in given.values()]

    write_coco(project, {"new.jpg": [], "c.jpg": []}, "renamed.json")
    assert source_ids(project.build("coco", "renamed.json")) == {"new.jpg": 4, "c.jpg": 3}
    assert source_ids(project.build("coco", "coco.json")) == source_ids(dataset)
