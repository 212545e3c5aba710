"""Each check of files that have no manifest fires, and none fires on files that are sound."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from examples import answer, command, generated_reader, sequence_example, tensor, write_records
from shardwright.inspection.foreign import examining

BOXES = np.arange(8).reshape(2, 4)
RAW = {"bbox": BOXES.astype("u2").tobytes(), "bbox_shape": [2, 4]}
LIST = {"bbox": BOXES * 1.0, "bbox_shape": [2, 4], "label": 1}
PIXELS = {"image": bytes(range(24)), "height": 2, "width": 4, "depth": 3}
TENSOR = {"x": tensor(BOXES), "x_shape": [2, 4]}
FLOATS = {"x": np.linspace(1, 2, 9, dtype="f4").tobytes()}
GREY = {"image": bytes(range(8)), "height": 2, "width": 4}
OBJECT = "image/object/"


def picture(kind="jpeg"):
    Image.new("RGB", (6, 4)).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


DETECTION = {"image/encoded": picture(), "image/width": 6, "image/height": 4, f"{OBJECT}class/text": ["a", "b"]}
DETECTION |= {
    f"{OBJECT}bbox/{name}": [at, at] for name, at in (("xmin", 0.0), ("ymin", 0.1), ("xmax", 0.5), ("ymax", 1.0))
}
DETECTION |= {f"{OBJECT}class/label": [1, 2]}


def with_odd(folder, usual, odd, position=3):
    odd = odd if isinstance(odd, bytes) else {key: one for key, one in (usual | odd).items() if one is not ...}
    return write_records(folder / "a.tfrecord", [usual] * position + [odd] + [usual] * (7 - position))


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize(
    ("usual", "odd", "feature", "words"),
    [
        (
            RAW,
            {"bbox": BOXES.astype("i4").tobytes()},
            "bbox",
            "16 values, but its shape [2, 4] needs 8. "
            "The 32 bytes fit a 4-byte dtype (int32, uint32, float32); the other records fit a 2-byte",
        ),
        (RAW, {"bbox": bytes(15)}, "bbox", "15 bytes, but its shape [2, 4] needs 16"),
        (RAW, {"bbox": tensor(BOXES)}, "bbox", "a TensorProto of int64 [2, 4]"),
        (RAW, {"bbox": [b"a", b"b"]}, "bbox", "2 byte strings"),
        (RAW, {"bbox_shape": ...}, "bbox", "no shape under bbox_shape"),
        (RAW, {"bbox_shape": [2**62, 4]}, "bbox", "but its shape"),
        (LIST, {"bbox_shape": [3, 4]}, "bbox", "8 values, but its shape [3, 4] needs 12"),
        (LIST, {"bbox_shape": [-1, 3]}, "bbox", "needs a multiple of 3"),
        (LIST, {"label": 1.0}, "label", "stored as float_list; the other records have int64_list"),
        (LIST, b"\xff\xff", None, "does not parse as a tf.train.Example"),
        (
            PIXELS,
            {"width": 5},
            "image",
            "24 bytes, but its shape [2, 5, 3] needs 30 at 1 byte a value. That shape is [height, width, depth]",
        ),
        (PIXELS, {"image": np.ones(24, "f4").tobytes()}, "image", "fit a 4-byte dtype"),
        (PIXELS, {"image": b""}, "image", "0 bytes"),
        (FLOATS, {"x": np.linspace(1, 2, 9).tobytes()}, "x", "72 bytes that look like an 8-byte dtype"),
        (FLOATS, {"x": tensor(BOXES)}, "x", "is a TensorProto of int64 [2, 4]"),
        (FLOATS, {"x": FLOATS["x"][:-1]}, "x", "35 bytes, but the other records look like float32"),
        (TENSOR, {"x": tensor(BOXES * 1.0)}, "x", "TensorProto of float64; the other records have int64"),
        (TENSOR, {"x": tensor(BOXES.T)}, "x", "of the shape [4, 2], but x_shape is [2, 4]"),
        (TENSOR, {"x": tensor(BOXES).replace(b"\x08\x04", b"\x08\x05")}, "x", "8 values, but its shape [2, 5]"),
        (TENSOR, {"x": BOXES.tobytes()}, "x", "do not parse as a TensorProto"),
        (DETECTION, {f"{OBJECT}bbox/xmax": [0.5]}, f"{OBJECT}bbox/xmax", "1 value, but the record has 2 boxes"),
        (DETECTION, {f"{OBJECT}class/label": ...}, f"{OBJECT}class/label", "0 values"),
        (DETECTION, {f"{OBJECT}is_crowd": [0]}, f"{OBJECT}is_crowd", "1 value"),
        (
            DETECTION,
            {f"{OBJECT}bbox/xmax": [0.5, 1.2]},
            f"{OBJECT}bbox/xmax",
            "box 1 (xmin 0, ymin 0.1, xmax 1.2, ymax 1) reaches outside",
        ),
        (DETECTION, {f"{OBJECT}bbox/ymax": [4.0, 3.0]}, f"{OBJECT}bbox/ymax", "looks like pixels"),
        (DETECTION, {f"{OBJECT}bbox/xmin": [0.9, 0.0]}, f"{OBJECT}bbox/xmin", "minimum past its maximum"),
        (DETECTION, {f"{OBJECT}bbox/xmin": [0.5, 0.0]}, f"{OBJECT}bbox/xmin", "no area"),
        (DETECTION, {f"{OBJECT}bbox/ymin": [np.nan, 0.0]}, f"{OBJECT}bbox/ymin", "not finite"),
        (DETECTION, {"image/encoded": b""}, "image/encoded", "has no image"),
        (DETECTION, {"image/encoded": "a.jpg"}, "image/encoded", "no image that TensorFlow decodes"),
        (DETECTION, {"image/encoded": picture()[:-2]}, "image/encoded", "cut short"),
        (DETECTION, {"image/encoded": picture("png")[:40]}, "image/encoded", "cut short"),
        (DETECTION, {"image/width": 4, "image/height": 6}, "image/encoded", "is 6 x 4, but"),
    ],
)
def test_the_odd_record_is_named(tmp_path, usual, odd, feature, words, position):
    (problem,) = answer("validate", with_odd(tmp_path, usual, odd, position))["problems"]
    assert (problem["file"], problem["record"], problem["feature"]) == ("a.tfrecord", position, feature)
    assert words in problem["message"]


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        (DETECTION, {f"{OBJECT}class/label": [0, 2]}, "id below 1"),
        (DETECTION, {f"{OBJECT}class/label": [2, 1]}, "several ids"),
        ({"x": [1, 2, 3]}, {"x": [1, 2]}, "record 3 (byte 96): x has 2 values, but 31 of 32 records have 3"),
        ({"x": tensor([1, 2])}, {"x": tensor([1])}, "x has 1 value, but 31"),
        (GREY, {"image": bytes(24)}, "image has 3 channels, but most records have 1"),
        (GREY | {"depth": 3}, {}, "image fits 1 channel, but depth differs"),
        ({"x": 1, "y": 1}, {"x": ...}, "x is missing"),
        (PIXELS | {"height": 7, "width": 5}, {}, "do not fit height x width"),
    ],
)
def test_what_may_be_meant_is_a_warning(tmp_path, usual, odd, words):
    write_records(tmp_path / "b.tfrecord", [usual] * 24)
    verdict = answer("validate", with_odd(tmp_path, usual, odd).parent)
    assert verdict["ok"] and words in verdict["warnings"][0]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"tokens": [1] * 16, "length": min(16, 40 - n)},  # padded
        lambda n: {"face": n, "face_shape": n % 5, "shape": n % 3, "x": [0.5, 0.5]},  # shapes that are classes
        lambda n: {"image": picture("png"), "image_shape": [4, 6, 3], "height": 4, "width": 6},
        lambda n: {"x/values": [1.0] * (n + 1), "x/indices": [1, 1] * (n + 1), "x/shape": [50, 50]},  # sparse
        lambda n: {"text": "a" * (n + 1), "words": ["a"] * (n % 3 + 1), "words_shape": [n % 3 + 1], "length": 2},
        lambda n: {"x": bytes(range(128, 160)), "height": 100 + n, "width": 77},  # sizes of an original
        lambda n: {"x": np.ones(4 * (1 + (n == 5)), "f4").tobytes(), "y": None if n % 2 else 1.0},
        lambda n: sequence_example({"length": n}, {"x": [[1, 2]] * n} if n % 2 else {}),
        lambda n: DETECTION if n % 2 else {key: one for key, one in DETECTION.items() if OBJECT not in key},
        lambda n: {},
        lambda n: {"tokens": [1] * min(29, n + 1), "length": n + 1},  # cut
        lambda n: {"x": [0.5] * 5, "x_shape": n % 7, "e": [0.5] * 16, "shape": [480, 640, 3]},
        lambda n: {"image": bytes(6 * (n + 1)), "image_shape": [2, n + 1]},
        lambda n: {"x": tensor(BOXES), "x_shape": [40, 50]},
        lambda n: GREY | {"name": f"{n * 9}.jpeg", "boxes": [0.5] * (8 if n % 4 else 4)},
        lambda n: GREY | {"height": 2 if n % 3 else 50 + n},  # resized
        lambda n: GREY | {"mask": bytes(8 * (n % 3 > 0)), "t": tensor([n]) if n % 4 else b""},
    ],
)
def test_sound_files_are_not_called_faulty(tmp_path, make):
    verdict = answer("validate", path := write_records(tmp_path / "a", map(make, range(30))))
    assert (verdict["problems"], verdict["records"]) == ([], 30)
    if make(0):
        assert len(list(generated_reader(path)["load"]())) == 30


def test_faults_of_one_cause_are_one_problem(tmp_path):
    for name in ("a.tfrecord", "b.tfrecord"):
        write_records(tmp_path / name, [LIST | {"bbox_shape": [1, 4]}] * 300 + [LIST | {"label": "x"}])
    grouped, *others = answer("validate", tmp_path)["problems"]
    assert (grouped["count"], grouped["record"]) == (600, 0) and "599 more records: 1, 2, 3, 4, ..." in grouped[
        "message"
    ]
    assert [(one["file"], one["record"]) for one in others] == [("a.tfrecord", 300), ("b.tfrecord", 300)]


@pytest.mark.parametrize(
    ("first", "rest"),
    [(RAW | {"bbox": bytes(32)}, RAW), ({"x": 1.5}, {"x": 1}), ({"x": tensor([1])}, {"x": tensor([1.0])})],
)
def test_the_majority_counts_and_not_the_sample(tmp_path, monkeypatch, first, rest):
    monkeypatch.setattr(examining, "SAMPLE_RECORDS", 2)
    problems = answer("validate", write_records(tmp_path / "a", [first] * 2 + [rest] * 9))["problems"]
    assert [one["record"] for one in problems] == [0, 1]


def test_one_record_with_no_string_hides_no_other_fault(tmp_path):
    odd = [PIXELS | {"image": tf.train.Feature(bytes_list={})}, PIXELS | {"image": bytes(13)}]
    assert [
        one["record"] for one in answer("validate", write_records(tmp_path / "a", odd + [PIXELS] * 9))["problems"]
    ] == [0, 1]


def test_a_key_that_the_sample_lacks_is_checked_too(tmp_path, monkeypatch):
    monkeypatch.setattr(examining, "SAMPLE_RECORDS", 2)
    path = write_records(tmp_path / "a", [{"y": 1}] * 2 + [RAW] * 3 + [RAW | {"bbox": b"abc"}])
    assert [one["record"] for one in answer("validate", path)["problems"]] == [5]


@pytest.mark.parametrize(
    ("names", "path", "words"),
    [
        (["t-00000-of-00003", "t-00002-of-00003"], "", "00001-of-00003"),
        (["t-00000-of-00003", "t-00002-of-00003"], "t-00000*", "00001-of-00003"),
        (["t.tfrecord-0-of-1.gz", "t.tfrecord-0-of-2.gz", "t.tfrecord-1-of-2.gz"], "", "earlier run"),
        (["t-0-of-999999999"], "", "999,999,998 of its"),
        (["t-00000-of-00003"], "t-00000-of-00003", None),
        (["t-0-of-2", "t-1-of-2"], "t-0*", None),
        (["t_000_of_002"], "", "001-of-002"),
        (["t-0-of-2-100.tfrec", "t-1-of-2-98.tfrec", "a/v-0-of-2", "b/v-1-of-2", "beam-temp-v/x-0-of-9"], "", None),
        (["t-1-of-2", "t-2-of-2", "v-0-of-1"], "", None),
    ],
)
def test_numbered_sets(tmp_path, names, path, words):
    for name in names:
        write_records(tmp_path / name, [LIST])
    problems = answer("validate", tmp_path / path)["problems"]
    assert [words in one["message"] for one in problems] == [True] * bool(words)


def test_which_files_of_a_folder_are_taken(project):
    for name in ("set/part-0", "set/sub/a.record", "set/.hidden"):
        write_records(project.path(name), [LIST])
    for name in ("part-1", "label_map.pbtxt", "a.tfrecord.idx", "LICENSE", "manifest.json"):
        project.write(f"set/{name}", "this is other text")
    project.jsonl([{"z": 1}])
    project.build(output="set/built"), project.build(output="set/built")
    verdict = answer("validate", project.folder / "set")
    assert verdict["records"] == 3 and [one["file"] for one in verdict["problems"]] == ["part-1"]
    assert verdict["warnings"][0].endswith("files: LICENSE")
    assert answer("validate", *(project.folder / "set" / name for name in ("part-0", "sub", "LICENSE")))["records"] == 2
    assert [command("validate", project.folder / name).exit_code for name in ("none", "*.jsonl")] == [2, 2]


def test_a_version_whose_manifest_is_gone(project):
    project.jsonl([{"x": 1}])
    ((folder := project.build().folder) / "manifest.json").unlink()
    assert [one["file"] for one in answer("validate", folder)["problems"]] == ["manifest.json"]


@pytest.mark.parametrize(
    ("record", "schema", "words"),
    [
        (RAW, "bbox: {dtype: uint16, shape: [null, 4]}", None),
        (
            RAW,
            "features: {b: {dtype: int16, shape: [2, 4], encoding: raw, from: bbox}, z: {dtype: bool, optional: true}}",
            None,
        ),
        (RAW, "bbox: bytes", None),
        (
            RAW,
            "bbox: {dtype: uint8, shape: [null, 4]}",
            "16 values, but its shape [2, 4] needs 8. "
            "The 16 bytes fit a 2-byte dtype (int16, uint16, float16, bfloat16); the schema says uint8.",
        ),
        (RAW, "bbox: {dtype: uint16, shape: [null, 2]}", "the shape [2, 4], but the schema says [null, 2]"),
        (RAW, "bbox: {dtype: uint16, shape: [2, 4], encoding: list}", "the schema needs int64_list"),
        (RAW, "bbox: {dtype: uint16, shape: [2, 4], shape_key: size}", "no shape under size"),
        (RAW, "box: int64", "box is missing"),
        (
            TENSOR,
            "x: {dtype: int64, shape: [2, 4], encoding: raw}",
            "TensorProto of int64 [2, 4]: that is encoding tensor",
        ),
        (TENSOR, "x: {dtype: int32, shape: [2, 4]}", "TensorProto of int64; the schema needs int32"),
        (PIXELS, "image: {dtype: uint8, shape: [width, width, depth]}", "its shape [4, 4, 3] needs 48"),
        (
            {"x": [1.0] * 6},
            "x: {dtype: float32, shape: [null, 4]}",
            "6 values, but its shape [null, 4] needs a multiple of 4",
        ),
        ({"x": [1, 2]}, "x: int64", "2 values, but its shape [] needs 1"),
        ({"x": 300}, "x: uint8", "the value 300, which does not fit uint8"),
        (
            {"a": [1, 2], "b": [1]},
            "{a: {dtype: int64, shape: [n]}, b: {dtype: int64, shape: [n]}}",
            "its shape [2] needs 2",
        ),
        ({"a": tensor([1, 2]), "n": 3}, "a: {dtype: int32, shape: [n]}", "n = 2, but elsewhere in the record it is 3"),
        (sequence_example({}, {"x": [[1, 2]] * 3}), "x: {dtype: int64, shape: [null, 2]}", None),
        (sequence_example({}, {"x": []}), "x: {dtype: int64, shape: [null, 2]}", None),
        (sequence_example({}, {"x": [[1, 2]] * 3}), "x: {dtype: int64, shape: [null, 3]}", "2 values"),
        (sequence_example({}, {"x": [[1, 2]] * 3}), "x: {dtype: int64, shape: [4, 2]}", "3 steps; the schema needs 4"),
        (sequence_example({}, {"x": [1] * 3}), "x: int64", "needs a scalar"),
        (sequence_example({"t": 2}, {"x": [1] * 3}), "x: {dtype: int64, shape: [t]}", "needs t = 2"),
        ({"x": tensor([1, 2, 3])}, "x: {dtype: uint8, shape: [null], encoding: raw}", "TensorProto of int32 [3]"),
        ({"x": np.zeros(0, int)}, "x: {dtype: int64, default: 0}", None),
        (b"\xff", "x: int64", "not Examples"),
    ],
)
def test_what_the_reader_assumes(project, record, schema, words):
    path = write_records(project.path("a"), [record])
    problems = answer("validate", path, "--schema", project.write("schema.yaml", schema))["problems"]
    assert [words in one["message"] for one in problems] == [True] * bool(words), problems


def test_a_schema_against_a_dataset_and_a_schema_that_is_wrong(project):
    project.jsonl([{"x": [1, 2]}])
    project.build(features={"x": {"dtype": "int16", "shape": [None]}})
    assert command("validate", project.output, "--schema", project.folder / "config.json").exit_code == 0
    assert (
        command(
            "validate", project.output, "--schema", project.write("s.yaml", "x: {dtype: int8, shape: [2]}")
        ).exit_code
        == 1
    )
    ran = command("validate", project.output, "--schema", project.write("s.yaml", "features:\n  x: {dtyp: int8}"))
    assert ran.exit_code == 2 and "s.yaml, line 2" in ran.stderr


def test_beams_flags_give_the_same_verdict(project):
    write_records(project.path("files/b.tfrecord"), [RAW])
    with_odd(project.folder / "files", RAW, {"bbox": b"abc"})
    project.jsonl([{"x": 1}])
    for path in (project.folder / "files", project.build().folder):
        assert answer("validate", "--runner", "DirectRunner", path, "--direct_num_workers=2") == answer(
            "validate", path
        )
    for flag in ("--jsno", "--runner=DataflowRunner", "--template_location=t"):
        assert command("validate", path, flag).exit_code == 2
