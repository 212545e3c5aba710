"""Real TFRecords of other tools, against their known answers."""

import json

import pytest

from examples import answer, command, generated_reader
from shardwright.records import DataError
from support import public_data

pytestmark = pytest.mark.long

CASES = [
    "multi-padilla",
    "multi-raccoon",
    *(f"tfrecord-{name}" for name in ("datumaro", "nucleus", "tfrecorder", "tfx")),
]


def files_of(case):
    known = json.loads(public_data("expected.json").read_text())["cases"][case]["tfrecords"]
    return [(public_data(case) / name, expected) for name, expected in known.items()]


@pytest.mark.parametrize("case", CASES)
def test_inspect_and_validate(case, tmp_path):
    for path, expected in files_of(case):
        found, message = answer("inspect", path), expected["message"] and expected["message"].split()[0]
        assert (found["records"], found["compression"], found["message"]) == (
            expected["records"],
            expected["compression"],
            message,
        )
        features = {**expected.get("features", {}), **expected.get("context", {}), **expected.get("feature_lists", {})}
        assert found["features"].keys() == features.keys()
        assert {name: {key: found["features"][name][key] for key in own} for name, own in features.items()} == features
        lacking = expected.get("detection", {}).get("notes", {}).get("records_without_image_bytes", 0)
        problems = answer("validate", path)["problems"]
        assert sum(one["count"] for one in problems) == lacking and all(
            "no image" in one["message"] for one in problems
        )
        assert answer("repair", path, "--output", tmp_path)["records"] == expected["records"]
        if features:
            assert sum(1 for _ in generated_reader(path)["load"]().batch(1).take(200)) == min(200, expected["records"])
            (schema := tmp_path / "schema.yaml").write_text(command("inspect", path, "--schema").stdout)
            assert answer("validate", path, "--schema", schema)["problems"] == problems


def test_pixels_as_base64_text():
    notes = answer("inspect", public_data("tfrecord-tfrecorder"))["features"]["image"]["notes"]
    assert notes == ["Decoded from base64, the bytes fit the shape [image_height, image_width, image_channels]."]


@pytest.mark.parametrize("case", CASES)
def test_whole_folders(case):
    verdict = answer("validate", public_data(case))
    assert verdict["records"] == sum(expected["records"] for _, expected in files_of(case))
    others = [one["message"] for one in verdict["problems"] if "no image" not in one["message"]]
    assert ["lacks 9 of its 12 files" in message for message in others] == [True] * (case == "tfrecord-tfx")


@pytest.mark.parametrize("case", CASES)
def test_as_a_source(project, case):
    for number, (path, expected) in enumerate(files_of(case)):
        if "Example" in (expected["message"] or ""):
            built = project.build("tfrecord", str(path), output=f"out{number}")
            assert built.result.records == {"train": expected["records"]}
        else:
            with pytest.raises(DataError, match="shardwright inspect" if expected["records"] else "has no record"):
                project.build("tfrecord", str(path))
