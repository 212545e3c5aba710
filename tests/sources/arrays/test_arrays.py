"""npy, npz and HDF5."""

import h5py
import ml_dtypes
import numpy as np
import pytest

from shardwright.records import DataError
from shardwright.sources import npy
from shardwright.sources.arrays.stored import Derived
from support import assert_same

GRID = np.arange(400 * 6).reshape(400, 2, 3)
ARRAYS = {
    "big_endian": GRID.astype(">f4"),
    "fortran": np.asfortranarray(GRID.astype(np.int16)),
    "strided": GRID.astype(np.uint8)[:, ::-1, ::2],
    "precise": GRID + 4.3,
    "huge": GRID.astype(np.uint64) + 2**63,
    "complex": (GRID * 1j).astype(">c8"),
    "flags": GRID[:, 0, 0] % 4 == 0,
    "empty": np.zeros((400, 0, 4), np.float32),
    "bytes": GRID[:, 0, 0].astype("S"),
}


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize("form", ["columns", "npz", "compressed", "hdf5"])
def test_values_come_back_whatever_their_layout(project, small_ranges, form):
    if form == "columns":
        for name, array in ARRAYS.items():
            np.save(project.path(f"{name}.npy"), array)
        dataset = project.build("npy", None, {"columns": {name: f"{name}.npy" for name in ARRAYS}})
    else:
        {"npz": np.savez, "compressed": np.savez_compressed, "hdf5": save_hdf5}[form](project.path("a.npz"), **ARRAYS)
        dataset = project.build("hdf5" if form == "hdf5" else "npz", "a.npz")
    records = dataset.records()
    for name, array in ARRAYS.items():
        assert_same(np.stack([record[name] for record in records]), array)


def test_a_lone_array_takes_the_declared_name_or_its_stem(project):
    np.save(project.path("scan.npy"), np.array(["é", "b"]))
    assert project.build("npy", "scan.npy", features={"x": "string"}).column("x") == ["é".encode(), b"b"]
    assert list(project.build("npy", "scan.npy").features) == ["scan"]


def test_a_file_a_record(project):
    for number, shape in enumerate([(2, 3), (4, 3), (0,)]):
        np.save(project.path(f"data/{number}.npy"), np.ones(shape, np.float32 if number < 2 else np.float64))
    np.save(project.path("data/pickled.npy"), np.array([{}]))
    project.write("data/short.npy", project.path("data/0.npy").read_bytes()[:-1])
    dataset = project.build("npy", "data", {"records": "files"}, max_rejects=2)
    assert dataset.kind("data") == ("float32", [None, 3])
    assert [record["data"].shape for record in dataset.records()] == [(2, 3), (4, 3), (0, 3)]
    pickled, short = dataset.listed()
    assert (pickled["file"], short["file"]) == ("data/pickled.npy", "data/short.npy")
    assert "save it again" in pickled["message"] and "cut short" in short["message"]


def test_a_record_past_the_limit_is_rejected_without_being_read(project, monkeypatch):
    np.save(project.path("data/small.npy"), np.zeros(4, np.uint8))
    np.save(project.path("data/large.npy"), np.zeros(5000, np.uint8))
    sound, counts = npy.NpyArray._read, []
    monkeypatch.setattr(
        npy.NpyArray, "_read", lambda self, first, count: counts.append(count) or sound(self, first, count)
    )
    dataset = project.build("npy", "data", {"records": "files"}, limits={"record_size": "1KiB"}, max_rejects=1)
    assert (dataset.listed()[0]["file"], dataset.listed()[0]["reason"], counts) == ("data/large.npy", "too large", [4])


def test_a_structured_array_is_a_table(project):
    np.save(project.path("a.npy"), np.array([(1, [1.5, 2])], [("id", "u2"), ("xy", "f4", 2)]))
    dataset = project.build("npy", "a.npy")
    assert (dataset.column("id"), dataset.column("xy")) == ([1], [[1.5, 2]])


def test_bfloat16_as_numpy_saves_it(project):
    values = np.array([[1.5, -3e38]], ml_dtypes.bfloat16)
    np.save(project.path("a.npy"), values)
    with pytest.raises(DataError, match="declare that dtype"):
        project.build("npy", "a.npy")
    assert_same(
        project.build("npy", "a.npy", features={"x": {"dtype": "bfloat16", "shape": [2]}}).records()[0]["x"], values[0]
    )


def test_hdf5_groups_and_variable_lengths(project):
    with h5py.File(project.path("a.h5"), "w") as file:
        file["meta/name"] = np.array(["é", ""], h5py.string_dtype())
        file.create_dataset("hits", (2,), h5py.vlen_dtype(np.int16))[0] = [1, 2]
    dataset = project.build("hdf5", "a.h5")
    assert (dataset.column("meta/name"), dataset.column("hits")) == (["é".encode(), b""], [[1, 2], []])
    assert dataset.kind("hits") == ("int16", [None])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["X_train", "y_train", "X_test", "y_test"], {"train": ["X", "y"], "test": ["X", "y"]}),
        (["train_images", "val_images"], {"train": ["images"], "val": ["images"]}),
        (["test_score", "test_date"], {"train": ["test_score", "test_date"]}),
        (["min_val", "max_val"], {"train": ["min_val", "max_val"]}),
        (["x", "train_mask", "val_mask"], {"train": ["x", "train_mask", "val_mask"]}),
        (["X_train", "x_test"], {"train": ["X"], "test": ["X"]}),
        (["x_train", "other"], {"train": ["x_train", "other"]}),
    ],
)
def test_a_bundle_gives_splits(project, names, expected):
    np.savez(project.path("a.npz"), **dict.fromkeys(names, np.arange(3)))
    dataset = project.build("npz", "a.npz")
    assert {split: list(dataset.records(split)[0]) for split in dataset.result.records} == expected


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"x": np.zeros(3), "y": np.zeros(4)}, r"x is \[3\], y is \[4\].*records: files"),
        ({"x_train": np.zeros(3), "x_test": np.zeros(4), "y": np.zeros(9)}, r"exclude: \[y\]"),
        ({"x": np.zeros(3), "y": np.zeros(3, "timedelta64[s]")}, r"'y' is of type timedelta64.*exclude: \[y\]"),
        ({"x": np.zeros(3), "y": np.array([{}, {}, {}])}, "array y: it holds pickled"),
    ],
)
def test_an_odd_array_is_named_and_can_be_left_out(project, arrays, expected):
    np.savez(project.path("a.npz"), **arrays)
    with pytest.raises(DataError, match=expected):
        project.build("npz", "a.npz")
    assert list(project.build("npz", "a.npz", exclude=["y"]).features) == ["x"]


@pytest.mark.parametrize("format", ["npy", "npz", "hdf5", "parquet", "jsonl", "csv", "coco"])
def test_a_file_of_another_kind_is_named(project, format):
    project.write("a.bin", bytes(range(200)))
    with pytest.raises(DataError, match=r"a\.bin"):
        project.build(format, "a.bin")


def test_a_flipped_byte_in_an_npz_is_noticed(project, small_ranges):
    np.savez(project.path("a.npz"), x=np.zeros(5000))
    content = bytearray(project.path("a.npz").read_bytes())
    content[20_000] = 1
    project.write("a.npz", bytes(content))
    with pytest.raises(DataError, match="Bad CRC"):
        project.build("npz", "a.npz")


def test_long_rows_of_variable_length_come_in_small_batches(project, small_ranges, monkeypatch):
    with h5py.File(project.path("a.h5"), "w") as file:
        rows = file.create_dataset("x", (20,), h5py.vlen_dtype(np.float32))
        for number in range(20):
            rows[number] = np.ones(500 + number, np.float32)
    sound, sizes = Derived.__getitem__, set()
    monkeypatch.setattr(Derived, "__getitem__", lambda self, at: sizes.add(at.stop - at.start) or sound(self, at))
    assert list(map(len, project.build("hdf5", "a.h5").column("x"))) == list(range(500, 520))
    assert sizes == {1}


def test_when_every_file_is_pickled_the_message_says_so(project):
    np.savez(project.path("a.npz"), x=np.zeros(3), meta={"a": 1})
    with pytest.raises(DataError, match=r"a\.npz.*array meta.*save it again"):
        project.build("npz", "a.npz", {"records": "files"})


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_field_names_in_any_script(project):
    np.save(project.path("a.npy"), np.zeros(1, [("温度", "f4")]))
    assert list(project.build("npy", "a.npy").features) == ["温度"]


@pytest.mark.parametrize("format", ["npz", "hdf5"])
def test_flat_values_with_offsets_or_lengths(project, small_ranges, format):
    lengths = np.arange(300) % 5
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    values = np.arange(2 * offsets[-1], dtype=">f4").reshape(-1, 2)
    arrays = {"values": values, "ids": np.arange(offsets[-1]), "splits": offsets, "lengths": lengths, "y": lengths}
    {"npz": np.savez_compressed, "hdf5": save_hdf5}[format](project.path("a.npz"), **arrays)
    features = {"hits": {"from": "values", "offsets": "splits"}, "ids": {"lengths": "lengths", "dtype": "int16"}}
    dataset = project.build(format, "a.npz", features=features, other_columns="keep")
    assert [dataset.kind(name) for name in dataset.features] == [
        ("float32", [None, 2]),
        ("int16", [None]),
        ("int64", []),
    ]
    for record, start, stop in zip(dataset.records(), offsets[:-1], offsets[1:], strict=True):
        assert_same(record["hits"], values[start:stop])
        assert record["ids"].tolist() == list(range(start, stop))


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        ([0, 2], "from 0 to 2, but there are 3"),
        ([0, 3, 2, 3], "row 1 a negative length"),
        ([0.0, 3.0], "list of integers"),
    ],
)
def test_offsets_that_do_not_fit(project, offsets, expected):
    np.savez(project.path("a.npz"), values=np.zeros(3), splits=offsets)
    with pytest.raises(DataError, match=expected):
        project.build("npz", "a.npz", features={"hits": {"from": "values", "offsets": "splits"}})


def test_an_npy_file_that_was_saved_to_twice_is_refused(project):
    with project.path("a.npy").open("wb") as stream:
        np.save(stream, GRID)
        np.save(stream, GRID)
    with pytest.raises(DataError, match="several arrays"):
        project.build("npy", "a.npy")


@pytest.mark.parametrize(
    ("images", "masks", "are_pairs"),
    [
        ("1 2 4", "1 3 4", False),
        ("1 2 3", "2 3 4", False),
        ("x_1 x_2 x_4", "y_01 y_03 y_04", False),
        ("ant cat dog", "ant bee dog", False),
        ("x_1 x_2 x_4", "y_01 y_02 y_04", True),
        ("c_1_0000 c_2_0000 c_3_0000", "c_1 c_3 c_4", False),
        ("x_train1 x_train2 x_val", "y_train1 y_train2 y_val", True),
        ("cat r2d2", "cat_mask r2d2_mask", True),
        ("t1_1 t1_2", "seg_1 seg_2", True),
        ("x_0 x_1", "y_1 y_2", True),
        ("ant_x cat_x", "ant_y cat_y", True),
    ],
)
def test_a_gap_in_each_column_does_not_shift_the_pairs(project, images, masks, are_pairs):
    for folder, names in (("x", images), ("y", masks)):
        for number, name in enumerate(names.split()):
            np.save(project.path(f"{folder}/{name}.npy"), [number])
    source = {"columns": {"x": "x/*.npy", "y": "y/*.npy"}}
    if are_pairs:
        dataset = project.build("npy", None, source)
        assert dataset.column("x") == dataset.column("y")
    else:
        with pytest.raises(DataError, match="no partner"):
            project.build("npy", None, source)
