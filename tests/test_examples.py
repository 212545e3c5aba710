"""The examples of data as people hold it, read back."""

import json
import shutil

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import pinned
from pictures import all_boxes, by_name
from shardwright.pipeline import build
from support import ROOT, Dataset, assert_same, public_data


@pytest.fixture
def configs(tmp_path):
    return shutil.copytree(ROOT / "configs", tmp_path / "configs")


def test_scans_are_cut_into_patches_and_no_patient_is_in_two_splits(configs):
    np.save(configs / "data/scans/masks/008.npy", np.zeros((20, 4, 4), bool))
    config = configs / "scans.yaml"
    config.write_text(config.read_text() + "shuffle: false\nmax_rejects: 1\n")
    dataset = Dataset(build(config))
    assert [(one["row"], one["feature"], one["reason"]) for one in dataset.listed()] == [(9, "mask", "d disagrees")]
    train, validation = (set(dataset.column("patient_id", split)) for split in ("train", "validation"))
    assert train and validation and not train & validation and len(train | validation) == 7
    for patient in train | validation:
        own = [
            one for split in dataset.result.records for one in dataset.records(split) if one["patient_id"] == patient
        ]
        volume = np.load(configs / f"data/scans/ct/{patient.decode()}.npy")
        assert len(own) > 1 and {int(one["diagnosis"]) for one in own} == {int(patient) % 2}
        assert_same(np.concatenate([one["volume"] for one in own]), volume)
        assert_same(np.concatenate([one["mask"] for one in own]), volume > 0)


def test_thirty_days_with_the_last_two_held_out(configs):
    dataset = Dataset(build(configs / "events.yaml"))
    days = sorted(folder.name.removeprefix("dt=") for folder in (configs / "data/events").iterdir())
    assert (len(days), dataset.result.filtered) == (32, 30)
    for split, own in (("train", days[2:-2]), ("validation", days[-2:])):
        tables = {day: pq.ParquetFile(configs / f"data/events/dt={day}/part-0.parquet").read() for day in own}
        expected = [
            (day.encode(), amount) for day, table in tables.items() for amount in table["amount"].to_pylist()[:2]
        ]
        assert sorted(zip(dataset.column("dt", split), dataset.column("amount", split), strict=True)) == sorted(
            expected
        )


def test_sequences_from_flat_values(configs):
    found = {float(record["energy"]): record["hits"] for record in Dataset(build(configs / "hits.yaml")).records()}
    with h5py.File(configs / "data/hits.h5") as file:
        rows = np.split(file["values"][()], file["row_splits"][1:-1])
        assert sum(not len(row) for row in rows) == 2
        for energy, row in zip(file["energy"], rows, strict=True):
            assert_same(found[float(np.float32(energy))], row)


def test_two_detection_sets_merged(project):
    chess, raccoon = public_data("coco-chess"), public_data("multi-raccoon")
    dataset = project.build(
        [
            {"format": "coco", "path": chess / "test/_annotations.coco.json"},
            {
                "format": "voc",
                "path": raccoon / "annotations",
                "images": raccoon / "images",
                "rename_classes": {"raccoon": "animal"},
            },
        ]
    )
    known = json.loads(public_data("expected-boxes.json").read_text())
    expected = known["coco-chess"]["coco:test/_annotations.coco.json"] | known["multi-raccoon"]["voc:annotations"]
    renamed = {
        name: [[label.replace("raccoon", "animal"), *box] for label, *box in one["boxes"]]
        for name, one in expected.items()
    }
    assert all_boxes(dataset) == renamed
    assert list(dataset.manifest["labels"].values()) == list(range(1, 15))
    assert len({record["image/source_id"].item() for record in by_name(dataset).values()}) == 50


@pytest.mark.parametrize("name", pinned.NAMES)
def test_each_config_gives_its_pinned_shards(name, tmp_path):
    assert pinned.shard_hashes(name, tmp_path) == pinned.pinned_hashes(name) != {}
