import io

import numpy as np
from PIL import Image

from pictures import noise, saved
from support import assert_same


def test_arrays_images_sequences_and_bytes(project, small_ranges):
    project.write("a.csv", "id,n\n007,1\na[1],2\n")
    mask = Image.fromarray(np.array([[0, 3]], np.uint8))
    mask.putpalette(range(255))
    for name, number in (("007", 1), ("a[1]", 2)):
        np.save(project.path(f"ct/{name}.npy"), np.full((number, 2), number, ">i2"))
        np.savez(project.path(f"z/{number:03d}.npz"), np.float32([number]))
        project.write(f"masks/{name}.png", saved(mask, "PNG"))
        for frame in (2, 10, 1):
            project.write(f"frames/{name}/{frame}.png", noise((3, 2), frame, "PNG"))
    features = {
        "volume": {"file": "ct/{id}.npy", "shape": ["d", 2]},
        "z": {"file": "z/{n:03d}.npz", "dtype": "float64"},
        "mask": {"file": "masks/{id}.png"},
        "encoded": {"file": "masks/{id}.png", "dtype": "bytes"},
        "clip": {"file": "frames/{id}/*.png"},
        "report": {"file": "reports/{id}.txt", "dtype": "string", "optional": True},
    }
    project.write("reports/007.txt", "fine")
    dataset = project.build("csv", "a.csv", features=features)
    first, second = dataset.records()
    assert_same(second["volume"], np.full((2, 2), 2, np.int16))
    assert_same(second["z"], np.float64([2]))
    assert_same(
        second["clip"], [np.asarray(Image.open(io.BytesIO(noise((3, 2), frame, "PNG")))) for frame in (1, 2, 10)]
    )
    assert (first["mask"].tolist(), first["encoded"].item()) == ([[0, 3]], saved(mask, "PNG"))
    assert dataset.column("report") == [b"fine", None]
    assert len(dataset.inputs) == 1 + 2 * 6 + 1


def test_a_file_that_is_missing_or_unfit_rejects_its_record(project):
    np.save(project.path("files/good.npy"), np.zeros(2))
    np.save(project.path("files/large.npy"), np.zeros(2000))
    np.save(project.path("files/pickled.npy"), np.array([{}]))
    np.save(project.path("outside.npy"), np.zeros(2))
    project.write("files/text.npy", "text")
    project.jsonl({"x": name} for name in ["good", "absent", "large", "pickled", "text", "../outside", None])
    dataset = project.build(features={"x": {"file": "files/{x}.npy"}}, max_rejects=6, limits={"record_size": 5000})
    assert dataset.column("x") == [[0, 0]]
    reasons = ["file not found", "too large", "unreadable file", "unreadable file", "file is elsewhere", "missing"]
    assert [one["reason"] for one in dataset.listed()] == reasons
    assert "files/absent.npy" in dataset.listed()[0]["message"]


def test_names_with_a_point_zero_and_a_template_that_finds_nothing(project):
    project.write("a.csv", "t\n1.0\n2.0\n")
    np.save(project.path("1.0.npy"), 1)
    np.save(project.path("2.npy"), 2)
    dataset = project.build(
        "csv", "a.csv", features={"x": {"file": "{t}.npy"}, "y": {"file": "{tt}.npy", "optional": True}}
    )
    assert dataset.column("x") == [1, 2]
    assert any("No record has a file for y" in warning for warning in dataset.result.warnings)


def test_a_file_with_a_dtype_and_no_shape_has_its_shape_inferred(project):
    project.write("a.csv", "id\na\n")
    np.save(project.path("a.npy"), np.zeros((2, 3)))
    dataset = project.build("csv", "a.csv", features={"x": {"file": "{id}.npy", "dtype": "float32"}})
    assert dataset.kind("x") == ("float32", [2, 3])
