import json
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fuzzing import TARGETS, attempt
from pictures import noise
from shardwright.inspection.validation.dataset import validate_dataset
from shardwright.pipeline import build
from shardwright.records import ConfigError, DataError, Records
from support import ROOT, Project, as_on_a_cluster, shardwright


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_a_mutated_file_gives_a_result_or_a_message(tmp_path, target):
    assert {attempt(target, tmp_path, seed) for seed in range(100)} == {True, False}


def test_a_coco_key_that_is_no_text(project):
    project.write("a.json", '{["images"]: [1]}')
    with pytest.raises(DataError, match="Expecting a key"):
        project.build("coco", "a.json")


def test_a_character_past_unicode_in_an_npy(project):
    np.save(project.path("a.npy"), np.array([97, 2**31], np.uint32).view("U1"))
    dataset = project.build("npy", "a.npy", max_rejects=1)
    assert (dataset.column("a"), dataset.listed()[0]["reason"]) == ([b"a"], "not UTF-8")


@pytest.mark.parametrize("shape", [b"(2, False)", b"(2, 0, 99999999999999999999)"])
def test_an_npy_whose_shape_is_no_sizes(project, shape):
    np.save(path := project.path("a.npy"), np.ones(2))
    path.write_bytes(path.read_bytes().replace(b"(2,), }".ljust(40), (shape + b"}").ljust(40)))
    with pytest.raises(DataError, match="its shape is"):
        project.build("npy", "a.npy")


def test_a_nested_json_key_that_is_not_utf8(project):
    project.write("data.jsonl", '{"a": {"größe": 1}}\n'.encode("cp1252"))
    with pytest.raises(DataError, match=r"source\.encoding"):
        project.build()


def test_half_a_surrogate_pair_as_a_json_key(project):
    project.write("data.jsonl", '{"a": 1}\n{"\\ud800": 1}\n{"a": 2, "b": {"\\udc00": 1}}')
    dataset = project.build(max_rejects=2)
    assert (dataset.column("a"), [one["reason"] for one in dataset.listed()]) == ([1], ["faulty key"] * 2)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("records", ["rows", "files"])
def test_npy_fields_keep_their_names_at_any_depth(project, records):
    np.save(project.path("a.npy"), np.ones(2, [("\ud8001", "i4"), ("位置", [("経度", "f4"), ("größe\\", "u1")])]))
    dataset = project.build("npy", "a.npy", {"records": records})
    assert set(dataset.features) == {"\\ud8001", "位置/経度", "位置/größe\\"}
    assert np.ravel(dataset.column("位置/経度")).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_an_npy_that_ends_in_the_padding_of_its_utf8_header(project):
    np.save(path := project.path("a.npy"), np.ones(0, [("位置", "i4")]))
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(DataError, match="header is cut short"):
        project.build("npy", "a.npy")


def test_an_hdf5_field_whose_name_is_no_text(project):
    with h5py.File(path := project.path("a.h5"), "w") as file:
        file["table"], file["x"] = np.zeros(2, [("name", "i4")]), [1, 2]
    path.write_bytes(path.read_bytes().replace(b"name", b"n\xe4me"))
    with pytest.raises(DataError, match=r"a\.h5: table has the field name .* not UTF-8.*exclude"):
        project.build("hdf5", "a.h5")
    assert project.build("hdf5", "a.h5", exclude=["table"]).column("x") == [1, 2]


@pytest.mark.parametrize("settings", [{"path": "caf\udce9.jsonl"}, {"features": {"\ud800": {"column": "a"}}}])
def test_half_a_surrogate_pair_in_a_config(project, settings):
    project.jsonl([{"a": 1}], "caf\udce9.jsonl")
    with pytest.raises(ConfigError, match=r"line 1: .* is not UTF-8 text.*write \*"):
        project.build(**settings)
    assert project.build(path="caf*.jsonl").column("a") == [1]


def test_a_surrogate_pair_in_a_yaml_config_is_one_character(project):
    project.jsonl([{"a": "😀"}, {"a": "b"}])
    text = 'source: {format: jsonl, path: data.jsonl}\nwhere: {a: "\\ud83d\\ude00"}\noutput: out'
    assert build(project.write("config.yaml", text)).records == {"train": 1}


@pytest.mark.long
def test_a_project_in_a_folder_whose_name_is_no_text(tmp_path, monkeypatch):
    project = Project(tmp_path / "caf\udce9")
    project.jsonl([{"a": 1}])
    printed = json.loads(shardwright("build", project.config(), "--json").stdout)
    assert printed["path"] == str(project.output / printed["version"])
    as_on_a_cluster(monkeypatch)
    assert project.build().column("a") == [1]


@pytest.mark.parametrize(
    ("marker", "offset", "byte", "message"),
    [(b"PK\5\6", 17, 0x7F, "not a whole npz"), (b"PK\1\2", 8, 1, "password")],
)
def test_an_npz_whose_directory_misleads(project, marker, offset, byte, message):
    np.savez(path := project.path("a.npz"), x=np.ones(2))
    content = bytearray(path.read_bytes())
    content[content.rfind(marker) + offset] = byte
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"a.npz.*{message}"):
        project.build("npz", "a.npz")


def test_a_parquet_column_whose_name_is_no_text(project):
    pq.write_table(pa.table({"name": [1]}), path := project.path("a.parquet"), store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"name", b"\xffame"))
    with pytest.raises(DataError, match="not a whole Parquet"):
        project.build("parquet", "a.parquet")


def test_thousands_of_digits_in_a_data_yaml(project):
    project.write("images/a.jpg", noise())
    project.write("labels/a.txt", "0 0.5 0.5 0.2 0.2")
    project.write("data.yaml", f"train: images\nnames: [cat]\nkpt_shape: [{'9' * 5000}, 3]")
    assert project.build("yolo", "data.yaml").result.records == {"train": 1}
    project.write("data.yaml", f"train: images\nnames:\n  ? {'9' * 5000}\n  : cat")
    with pytest.raises(DataError, match="no class names"):
        project.build("yolo", "data.yaml")


def with_edited_manifest(folder, old, new):
    shutil.copytree(ROOT / "tests/fixtures/format-1/boxes", folder, dirs_exist_ok=True)
    (manifest,) = folder.glob("*/manifest.json")
    manifest.write_text(manifest.read_text().replace(old, new))
    return folder


def test_a_manifest_that_lacks_a_feature_of_its_task(tmp_path):
    verdict = validate_dataset(with_edited_manifest(tmp_path, '"image/height"', '"height"'))
    assert "'image/height' is missing" in verdict.problems[0].message


def test_a_manifest_whose_key_no_record_has(tmp_path):
    with pytest.raises(DataError, match="lacks image/original_id"):
        list(Records(with_edited_manifest(tmp_path, '"values": "image/original_id"', '"values": "id"')))


def test_half_a_surrogate_pair_in_a_manifest(tmp_path):
    verdict = validate_dataset(with_edited_manifest(tmp_path, '"bbox_shape"', r'"\ud800"'))
    assert "is damaged" in verdict.problems[0].message
