import io
import json
import zlib

import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image

from examples import answer, command, five_ways, generated_reader, sequence_example, tensor, write_records
from support import assert_same

WAYS = five_ways()
RANDOM = np.random.default_rng(0)


def picture(kind):
    Image.new("RGB", (6, 4)).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


def assert_reads(reader, expected):
    records = list(reader["load"]())
    assert len(records) == len(expected)
    for record, arrays in zip(records, expected, strict=True):
        assert record.keys() == arrays.keys()
        for name, array in arrays.items():
            assert_same(record[name].numpy(), array)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("way", WAYS)
def test_the_five_ways(tmp_path, way, compression):
    stored, arrays = WAYS[way]
    path = write_records(tmp_path / "data", stored, compression)
    found = answer("inspect", path)
    assert (found["records"], found["message"], found["problems"]) == (12, "Example", [])
    assert found["compression"] == (compression.lower() or "none") and found["features"].keys() == stored[0].keys()
    assert_reads(generated_reader(path), arrays)
    (tmp_path / "schema.yaml").write_text(command("inspect", path, "--schema").stdout)
    assert command("validate", path, "--schema", tmp_path / "schema.yaml").exit_code == 0


def test_where_the_bytes_cannot_decide_it_says_so_and_takes_the_dtype(tmp_path):
    stored, arrays = WAYS["raw boxes"]
    path = write_records(tmp_path / "data", stored)
    bbox = answer("inspect", path)["features"]["bbox"]
    assert (bbox["dtypes"], bbox["shape"]) == (["int16", "uint16", "float16", "bfloat16"], [None, 4])
    assert all("cannot decide" in command("inspect", path, *flag).stdout for flag in ([], ["--code"], ["--schema"]))
    assert_reads(generated_reader(path, "--dtype", "bbox=int16"), [{"bbox": one["bbox"].view("i2")} for one in arrays])
    assert "fit a 2-byte dtype" in command("inspect", path, "--dtype", "bbox=int32").stdout
    assert [command("inspect", path, "--dtype", one).exit_code for one in ("box=int16", "bbox=short", "int16")] == [
        2
    ] * 3


def test_another_item_size_gives_other_channels(tmp_path):
    pixels = np.linspace(1, 2, 6, dtype="f4").view("u1").reshape(2, 3, 4)
    path = write_records(tmp_path / "data", [{"x": pixels.tobytes(), "height": 2, "width": 3}])
    assert {"float32", "uint8"} <= set(answer("inspect", path)["features"]["x"]["dtypes"])
    assert_reads(generated_reader(path, "--dtype", "x=uint8"), [{"x": pixels, "height": 2, "width": 3}])


def arrays_of(dtype, shapes):
    return [(RANDOM.normal(size=shape) * 40 + (100 * ("u" in dtype))).astype(dtype) for shape in shapes]


IMAGES = [(4 + n, 6, 3) for n in range(5)]


@pytest.mark.parametrize(
    ("key", "dtype", "shapes", "metadata", "shape"),
    [
        ("x", "float32", IMAGES, lambda s: {"x/shape": s}, [None, 6, 3]),
        ("x/value", "float64", IMAGES, lambda s: {"x/shape": s}, [None, 6, 3]),
        ("x_raw", "int32", IMAGES, lambda s: {"x_shape": np.array(s, np.float32)}, [None, 6, 3]),
        ("x", "int64", IMAGES, lambda s: {"shape": np.array(s, np.int32).tobytes()}, [None, 6, 3]),
        ("x", "float16", IMAGES, lambda s: {"x_shape": tensor(s)}, [None, 6, 3]),
        ("x", "float32", IMAGES, lambda s: {"x_shape": [-1, *s[1:]]}, [None, 6, 3]),
        (
            "x",
            "uint8",
            IMAGES,
            lambda s: dict(zip(("height", "width", "depth"), s, strict=True)),
            ["height", "width", "depth"],
        ),
        ("x", "float32", IMAGES, lambda s: {"rows": s[0], "cols": s[1], "num_classes": 4}, ["rows", "cols", 3]),
        (
            "x",
            "uint8",
            [(28, 28)] * 3,
            lambda s: {"image/width": 28, "image/height": 28, "label": 1},
            ["image/height", "image/width"],
        ),
        ("x", "int16", IMAGES, lambda s: {"n_frames": s[0], "h": s[1], "w": s[2]}, ["n_frames", "h", "w"]),
        ("x", "float32", [(n, 5) for n in range(1, 7)], lambda s: {"length": s[0]}, ["length", 5]),
        ("x", "uint8", [(5, 6, 4)] * 3, lambda s: {"height": 5, "width": 6}, ["height", "width", 4]),
        ("x", "float32", [(5, 6, 2)] * 3, lambda s: {"height": 5, "width": 6}, ["height", "width", 2]),
        ("x", "uint8", [(5, 6, 3)] * 3 + [(5, 6, 1)], lambda s: {"height": 5, "width": 6}, ["height", "width", None]),
        ("x", "uint8", IMAGES, lambda s: {"x_shape": s[:2]}, [None, 6, 3]),
        ("x", "float32", [(8,)] * 4, lambda s: {}, [8]),
        ("x", "float64", [(n,) for n in range(3, 9)], lambda s: {}, [None]),
    ],
)
def test_conventions_for_shapes(tmp_path, key, dtype, shapes, metadata, shape):
    arrays = arrays_of(dtype, shapes)
    path = write_records(tmp_path / "data", [{key: one.tobytes(), **metadata(list(one.shape))} for one in arrays])
    found = answer("inspect", path)
    assert (found["features"][key]["dtype"], found["features"][key]["shape"], found["problems"]) == (dtype, shape, [])
    for record, array in zip(generated_reader(path)["load"](), arrays, strict=True):
        assert_same(record[key], array)


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (picture("png"), "PNG image"),
        (picture("jpeg"), "JPEG image"),
        ("café\n", "text"),
        (tensor([[1.5]]), "TensorProto"),
        (zlib.compress(bytes(99)), "zlib stream"),
        (tf.io.encode_base64(RANDOM.bytes(300), pad=True).numpy(), "base64 text"),
        (RANDOM.bytes(99), "raw array"),
    ],
)
def test_what_bytes_are(tmp_path, value, content):
    found = answer("inspect", write_records(tmp_path / "data", [{"x": value, "height": 4, "width": 6}]))
    assert found["features"]["x"]["content"] == content and not found["problems"]


def test_presence_lengths_and_ranges(tmp_path):
    records = [
        {"x": [1.5, np.nan], "n": -7, "t": tensor([[2, 3]])},
        {"x": [9.0], "n": None},
        {"x": [-2.0] * 3, "r": "a"},
    ]
    path = write_records(tmp_path / "data", records)
    features = answer("inspect", path)["features"]
    names = ("kinds", "records", "optional", "min_len", "max_len", "min", "max", "not_finite")
    assert [features["x"][name] for name in names] == [["float_list"], 3, False, 1, 3, -2, 9, 1]
    assert [features["n"][name] for name in names] == [["int64_list", "unset"], 2, True, 0, 1, -7, -7, 0]
    assert [features["t"][name] for name in ("dtype", "shape", "max")] == ["int32", [1, 2], 3]
    read = [{key: one.numpy().tolist() for key, one in record.items()} for record in generated_reader(path)["load"]()]
    assert [(one["n"], one["t"], one["r"]) for one in read] == [([-7], [[2, 3]], []), ([], [], []), ([], [], [b"a"])]
    shown = command("inspect", path, "--show", 2).stdout
    assert "record 1 (byte" in shown and "record 2 (byte" not in shown and "int32 [1, 2]  2, 3" in shown


def test_sequence_examples(tmp_path):
    frames = [RANDOM.integers(0, 256, (n, 2, 5), np.uint8) for n in (3, 0, 2)]
    lists = [
        {
            "frame": [one.tobytes() for one in clip],
            "id": [[1] * (n + 1) for n in range(len(clip))],
            "y": [0.5] * len(clip),
            "t": list(map(tensor, clip)),
        }
        for clip in frames
    ]
    path = write_records(
        tmp_path / "data", [sequence_example({"id": 7, "height": 2, "width": 5}, one) for one in lists]
    )
    found = answer("inspect", path)
    assert found["message"] == "SequenceExample" and found["features"]["y"]["max_steps"] == 3
    for record, clip, given in zip(generated_reader(path)["load"](), frames, lists, strict=True):
        assert_same(record["frame"], clip)
        assert_same(record["t"], clip)
        assert (record["id"], record["feature_lists/id"].to_list(), record["y"].shape) == (7, given["id"], [len(clip)])
    assert "3 steps" in command("inspect", path, "--show", 1).stdout


def test_other_messages(tmp_path):
    features = tf.train.Features(feature={"x": {"int64_list": {"value": [1]}}})  # with no Example around them
    path = write_records(tmp_path / "data", [features.SerializeToString(), b'{"x": 1}', tensor([1, 2])])
    assert (answer("inspect", path)["message"], answer("validate", path)["ok"]) == ("other", True)
    assert '{"x": 1}' in command("inspect", path, "--show", 5).stdout
    assert command("inspect", path, "--code").exit_code == 1


def test_code_for_a_dataset_of_our_own(project):
    dtypes = ["bool", "int8", "uint32", "uint64", "float16", "float64", "complex64", "string"]
    features = {
        f"{dtype} {encoding} {number}": {"dtype": dtype, "encoding": encoding, "from": f"x{number}"} | spec
        for dtype in dtypes
        for encoding in ("list", "raw", "tensor")
        for number, spec in enumerate([{}, {"shape": ["n", 2]}, {"shape": "any"}, {"shape": [2], "optional": True}])
        if (encoding, dtype) not in (("list", "float64"), ("list", "complex64"))
        and not (encoding == "raw" and dtype == "string" and spec)
    }
    project.jsonl([{"x0": 1, "x1": [[0, 1]], "x2": 1, "x3": [1, 0]}, {"x0": 0, "x1": [], "x2": [[1], [0]]}])
    built = project.build(features=features, compression="gzip")
    project.build(features=features, compression="gzip", num_shards=2)  # only the published version counts
    for record, expected in zip(generated_reader(project.output)["load"](), built.records(), strict=True):
        assert record.keys() == features.keys()
        for name, value in record.items():
            assert_same(value.numpy(), expected[name]) if name in expected else assert_same(tf.size(value), np.int32(0))
    assert command("validate", built.shards()[0]).exit_code == 0


def test_names_and_values_stay_text(tmp_path):
    names = [
        "'\"); raise SystemExit #",
        "a\nimport os\n",
        "\x1b[2J\x07",
        "{x}\\",
        "no",
        "x: [",
        "😀\u202e",
        "k" * 1500,
        "# c",
    ]
    records = [
        dict.fromkeys(names, b"\x01\xff" * 4) | {f"{name}_shape": [2, 2] for name in names} | {"v": "\x1b]0;t\x1b\\\n"}
    ] * 3
    path = write_records(tmp_path / "it's\x1b[1m\n.tfrecord", [*records, records[0] | {names[1]: 7, names[2]: b"odd"}])
    for words in (
        ["inspect"],
        ["inspect", "--show", 9],
        ["inspect", "--code"],
        ["inspect", "--schema"],
        ["validate"],
        ["repair", "--output", tmp_path / "out"],
    ):
        printed = command(*words, path).output
        assert all(one.isprintable() or one == "\n" for one in printed) and "\nimport os" not in printed
    assert answer("inspect", path)["features"].keys() == records[0].keys()
    assert {one["feature"] for one in answer("validate", path)["problems"]} == set(names[1:3])
    assert next(iter(generated_reader(path)["load"]())).keys() == {*names, "v"}
    (schema := tmp_path / "schema.yaml").write_text(command("inspect", path, "--schema").stdout)
    assert len(yaml.safe_load(schema.read_text())["features"]) == len(names) + 1
    assert json.loads(command("validate", write_records(path, records), "--schema", schema, "--json").stdout)["ok"]


def test_many_files_are_read_by_a_glob(tmp_path):
    for number in range(10):
        write_records(tmp_path / f"part-{number}.tfrecord", [{"n": number}])
    assert "gfile.glob" in command("inspect", tmp_path, "--code").stdout
    assert [int(record["n"]) for record in generated_reader(tmp_path)["load"]()] == list(range(10))
