"""Containers that say how their arrays are to be read."""

import io
import zipfile

import h5py
import numpy as np
import pytest

from shardwright.records import DataError

pytestmark = pytest.mark.long

NAN = float("nan")
DENSE = [[1.0, 0, 0, 2], [0, 0, 0, 0], [0, 3, 4, 0]]
CSR = {"data": [1.0, 2, 3, 4], "indices": [0, 3, 1, 2], "indptr": [0, 2, 2, 4], "shape": [3, 4]}
COLUMNS = h5py.enum_dtype({"cat": 1, "dog": 5}, "i1")


def save(project, items):
    """Each is values, or values and attributes. A group has None for its values."""
    with h5py.File(project.path("a.h5"), "w") as file:
        for name, item in items.items():
            values, attributes = item if isinstance(item, tuple) else (item, {})
            node = file.require_group(name) if values is None else file.create_dataset(name, data=values)
            node.attrs.update(attributes)


def matlab(values, kind="double", **attributes):
    return np.transpose(values), {"MATLAB_class": np.bytes_(kind), **attributes}


def columns(dataset):
    return {name: dataset.column(name) for name in dataset.features}


@pytest.mark.parametrize(
    ("values", "attributes", "expected"),
    [
        (np.int16([0, 4, -9]), {"scale_factor": 0.5, "add_offset": 270.0, "_FillValue": -9}, [270, 272, NAN]),
        (np.float32([1, -99.9, 3]), {"missing_value": -99.9}, [1, NAN, 3]),
        (np.int8([1, -2]), {"_Unsigned": "true"}, [1, 254]),
        (np.int8([1, -2, -1]), {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 2.0}, [2, 508, NAN]),
        (np.int64([2**60]), {"scale_factor": 1.0, "units": "m", "Slope": 1}, [2**60]),
        ([1.5, NAN], {"units": "days since 2024-2-28 06:00:00"}, [b"2024-02-29T18:00:00.000000", None]),
        ([2**60 + 1], {"units": np.array([b"nanoseconds since 1970-01-01"])}, [b"2006-07-14T23:58:24.606846977"]),
        (np.uint8([4, 250]), {"scale_factor": 0.5, "valid_range": [0, 100]}, [2, NAN]),
        (np.uint8([4, 250]), {"scale_factor": 0.5, "valid_range": [0.0, 200.0]}, [2, 125]),
        ([-1.0, 2.0], {"valid_min": 0}, [NAN, 2]),
        (np.array([5, 1], COLUMNS), {}, [b"dog", b"cat"]),
        (*matlab([[1.0, 2, 3], [4, 5, 6]]), [[1, 2, 3], [4, 5, 6]]),
        (*matlab(np.uint16([list(b"oak"), [233, 32, 32]]), "char"), [b"oak", "é".encode()]),
        (*matlab(np.uint8([[1], [0]]), "logical"), [[True], [False]]),
        (*matlab(np.array([[(1, 2)]], [("real", "f8"), ("imag", "f8")])), [[1 + 2j]]),
    ],
)
def test_attributes_that_say_what_values_mean(project, values, attributes, expected):
    save(project, {"x": (values, attributes)})
    np.testing.assert_equal(project.build("hdf5", "a.h5").column("x"), expected)


def test_values_that_netcdf_never_wrote(project):
    with h5py.File(project.path("a.h5"), "w") as file:
        file.create_dataset("x", (2,), "f4", fillvalue=9.969209968386869e36)[0] = 1
    np.testing.assert_equal(project.build("hdf5", "a.h5").column("x"), [1, NAN])


def test_stored_numbers_can_be_asked_for(project):
    packed, days = ([1, 2], {"scale_factor": 0.5}), ([3, 4], {"units": "days since 2024-01-01"})
    save(project, {"x": packed, "day": days, "kind": np.array([5, 1], COLUMNS)})
    features = dict.fromkeys(["x", "day", "kind"], "int8")
    dataset = project.build("hdf5", "a.h5", {"ignore": "scale_factor"}, features=features)
    assert columns(dataset) == {"x": [1, 2], "day": [3, 4], "kind": [5, 1]}


def test_matlab_in_ranges_in_files_and_with_more_axes(project, small_ranges):
    cube = np.arange(1200.0).reshape(200, 2, 3)
    empty = matlab(np.uint64([0, 0]), MATLAB_empty=1)
    save(project, {"x": matlab(cube), "y": matlab(cube[:, :1, 0]), "none": empty, "#refs#/a": [0]})
    assert columns(project.build("hdf5", "a.h5")) == {"x": cube.tolist(), "y": cube[:, :1, 0].tolist()}
    assert project.build("hdf5", "a.h5", {"records": "files"}).column("x") == [cube.tolist()]


@pytest.mark.parametrize(
    ("item", "message", "attribute"),
    [
        (([1, 2], {"Slope": 0.1}), "attribute Slope", "Slope"),
        (([1, 2], {"scale_factor": [1, 2]}), "not one number", "scale_factor"),
        (([2**60, 2], {"_FillValue": 0}), "no float holds", "_FillValue"),
        (([1, 2], {"units": "days since 2000-01-01", "calendar": "360_day"}), "360_day", "units"),
        (([1, 2], {"pandas_type": "frame"}), "read_hdf", "pandas_type"),
        (([1, 2], {"PSEUDOATOM": "object"}), "PyTables", "PSEUDOATOM"),
        (matlab(np.ones((4, 3, 2))), "first or its last axis", "MATLAB_class"),
        (matlab(np.ones((2, 1)), "string"), "MATLAB string", None),
        (np.array([h5py.Reference()] * 2, h5py.ref_dtype), "references", None),
    ],
)
def test_what_is_not_decoded_is_refused(project, item, message, attribute):
    save(project, {"x": item, "y": [7, 8]})
    with pytest.raises(DataError, match=f"a.h5: x .*{message}"):
        project.build("hdf5", "a.h5")
    assert columns(project.build("hdf5", "a.h5", exclude="x")) == {"y": [7, 8]}
    if attribute:
        assert project.build("hdf5", "a.h5", {"ignore": attribute}).column("x") == np.array(item[0]).tolist()


def test_the_labels_of_another_axis_are_no_column(project):
    with h5py.File(project.path("a.h5"), "w") as file:
        file.update({"x": np.eye(2), "step": [1, 2], "lat": [50, 60], "band": [0, 0]})
        for axis, name in enumerate(["step", "lat"]):
            file[name].make_scale(name)
            file["x"].dims[axis].attach_scale(file[name])
        file["band"].make_scale("This is a netCDF dimension but not a netCDF variable.         2")
    assert columns(project.build("hdf5", "a.h5")) == {"step": [1, 2], "x": [[1, 0], [0, 1]]}
    assert project.build("hdf5", "a.h5", {"records": "files"}).column("lat") == [[50, 60]]


def test_anndata(project):
    items = {"X": (None, {"encoding-type": "csr_matrix", "shape": CSR["shape"]}), "var/_index": [1, 2, 3, 4]}
    items |= {f"X/{name}": CSR[name] for name in ("data", "indices", "indptr")}
    items |= {"obs/kind": (None, {"encoding-type": "categorical"}), "obs/kind/codes": [1, -1, 0]}
    items |= {"obs/kind/categories": np.array(["b", "t"], h5py.string_dtype())}
    items |= {"obs/n": (None, {"encoding-type": "nullable-integer"}), "obs/n/values": [1, 1, 3]}
    save(project, items | {"obs/n/mask": [False, True, False]})
    expected = {"X": DENSE, "obs/kind": [b"t", None, b"b"], "obs/n": [1, None, 3]}
    assert columns(project.build("hdf5", "a.h5")) == expected


@pytest.mark.parametrize(
    ("names", "is_refused"),
    [
        ([f"{name}/scan" for name in "abcdefgh"], True),
        ([f"{number}.png" for number in range(8)], True),
        (["demo_0/actions", "demo_1/actions"], True),
        (["cam0/image", "cam1/image"], False),
    ],
)
def test_a_group_for_each_sample(project, names, is_refused):
    save(project, dict.fromkeys(names, np.eye(2)))
    if is_refused:
        with pytest.raises(DataError, match=r"format: python.*source.ignore: .*groups"):
            project.build("hdf5", "a.h5")
    assert list(project.build("hdf5", "a.h5", {"ignore": ["groups"] * is_refused}).features) == names


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({f"matrix/{name}": part for name, part in (CSR | {"barcodes": [1, 2, 3]}).items()}, "not stored by rows"),
        ({"matrix": np.eye(2), "row_attrs/gene": [1, 2], "col_attrs/cell": [1, 2]}, "loom"),
    ],
)
def test_files_with_a_column_for_each_cell(project, items, message):
    save(project, items)
    with pytest.raises(DataError, match=message):
        project.build("hdf5", "a.h5")


@pytest.mark.parametrize(("start", "remedy"), [(b"MATLAB 5.0 MAT-file", "-v7.3"), (b"CDF\1", "nccopy")])
def test_older_formats_are_named(project, start, remedy):
    project.write("a.h5", start + bytes(200))
    with pytest.raises(DataError, match=remedy):
        project.build("hdf5", "a.h5")


@pytest.mark.parametrize(
    ("arrays", "settings", "expected"),
    [
        (CSR | {"format": b"csr", "_is_array": True}, {}, {"data": DENSE}),
        (CSR | {"format": b"csr"}, {"exclude": ["indptr", "format", "shape"]}, {"data": DENSE}),
        ({f"x_{name}": part for name, part in CSR.items()} | {"y": [7, 8, 9]}, {}, {"x": DENSE, "y": [7, 8, 9]}),
        (CSR, {"features": {"v": {"from": "data", "offsets": "indptr"}}}, {"v": [[1, 2], [], [3, 4]]}),
    ],
)
def test_a_sparse_matrix_has_a_record_for_each_row(project, arrays, settings, expected):
    np.savez_compressed(project.path("a.npz"), **arrays)
    assert columns(project.build("npz", "a.npz", **settings)) == expected


def test_a_sparse_matrix_in_ranges(project, small_ranges):
    np.savez_compressed(project.path("a.npz"), data=range(60), indices=range(60), indptr=range(61), shape=[60, 60])
    assert project.build("npz", "a.npz").column("data") == np.diag(range(60)).tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (CSR | {"format": b"csc", "shape": [3, 3]}, "tocsr"),
        ({"data": [1], "row": [0], "col": [0], "shape": [2, 2]}, "tocsr"),
        ({"data": [1], "coords": [[0], [0]], "shape": [2, 2], "fill_value": 0}, "tocsr"),
        (CSR | {"shape": [3, 2]}, "outside its 2 columns"),
        (CSR | {"indptr": [0, 3, 2, 4]}, "does not fit"),
    ],
)
def test_sparse_matrices_that_are_refused(project, arrays, message):
    np.savez(project.path("a.npz"), **arrays)
    with pytest.raises(DataError, match=message):
        project.build("npz", "a.npz", exclude=["shape"])


def test_members_of_an_npz_go_by_their_content(project):
    np.save(stream := io.BytesIO(), np.array(["2024-01-02", "NaT"], "M8[D]"))
    with zipfile.ZipFile(project.path("a.npz"), "w") as archive:
        archive.writestr("day", stream.getvalue())
        archive.writestr("notes.json", "{}")
    assert columns(project.build("npz", "a.npz")) == {"day": [b"2024-01-02", None]}
