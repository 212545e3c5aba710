"""Datasets in format version 1. They are never made anew: every later release must open them as they are."""

import json
import shutil

import numpy as np
import pytest

from examples import answer
from shardwright.records import DataError, Records, load
from shardwright.records.dtypes import DTYPES
from support import ROOT, assert_same

FIXTURES = ROOT / "tests/fixtures/format-1"


def array_record(n):
    numbers = {
        name: (np.arange(n % 3 * 2) + n).astype(name).reshape(-1, 2) for name, one in DTYPES.items() if not one.is_text
    }
    return numbers | {
        "id": np.int64(n),
        "text": "é".encode() * n,
        "tensor": np.full((n % 2, 2), n, np.int16),
        "any": np.ones((2, 1)[: n % 3], np.uint8),
    }


@pytest.mark.parametrize(("name", "records"), [("arrays", 6), ("boxes", 3)])
def test_it_validates_and_has_a_history_and_a_report(name, records, tmp_path):
    verdict = answer("validate", FIXTURES / name)
    assert (verdict["ok"], verdict["records"]) == (True, records)
    assert len(answer("versions", FIXTURES / name)["versions"]) == 1
    assert answer("report", FIXTURES / name, "--output", tmp_path)["ok"]


@pytest.mark.parametrize("read", [Records, lambda path: load(path).as_numpy_iterator()])
def test_the_arrays_open_whole(read):
    records = list(read(FIXTURES / "arrays"))
    assert len(records) == 6
    for n, record in enumerate(records):
        for name, expected in array_record(n).items():
            assert_same(record[name], expected)
        assert (record["rare_present"], record["rare"]) == (n % 2, n % 2 * 0.5)


def test_the_ragged_rows_open_whole():
    assert next(iter(load(FIXTURES / "arrays", batch_size=6)))["rows"].to_list() == [[[n], [1, 2]] for n in range(6)]


def test_the_compressed_images_open_whole():
    batch = next(load(FIXTURES / "boxes", batch_size=3, decode_images=True).as_numpy_iterator())
    assert batch["image"].shape == (3, 20, 40, 3)
    assert batch["bbox"].tolist() == [[[1 + n, 2, 20 + n, 15]] for n in range(3)]
    assert batch["image/object/class/text"].tolist() == [[b"cat"], [b"dog"], [b"cat"]]


@pytest.mark.parametrize("read", [Records, load])
def test_a_newer_format_says_to_upgrade(tmp_path, read):
    manifest = next(shutil.copytree(FIXTURES / "arrays", tmp_path / "copy").glob("*/manifest.json"))
    manifest.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(DataError, match="Upgrade Shardwright"):
        read(tmp_path / "copy")
