"""Datasets in format version 1. They are never made anew: every later release must open them as they are."""

import json
import shutil

import numpy as np
import pytest

from examples import answer, command
from pictures import noise
from shardwright.builder.outcome import BuildResult
from shardwright.pipeline import build
from shardwright.records import DataError, Records, load
from shardwright.records.dtypes import DTYPES
from support import ROOT, Dataset, assert_same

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


@pytest.fixture(params=sorted(FIXTURES.parent.glob("format-*/growing")), ids=lambda folder: folder.parent.name)
def growing(request, tmp_path):
    """A config, its inputs, and what was built of them, in each format that has such a fixture."""
    return shutil.copytree(request.param, tmp_path / "copy")


def rebuild(folder, **options):
    return Dataset(build(folder / "boxes.yaml", ["--direct_num_workers=1"], **options))


def test_it_is_built_upon(growing):
    stored = Dataset(BuildResult(path=str(next(growing.glob("built/2*")))))
    old = rebuild(growing)
    assert old.column("image/source_id", "test") == stored.column("image/source_id", "test")
    assert not rebuild(growing).result.is_new
    (growing / "images/4.jpg").write_bytes(noise())
    new = rebuild(growing)
    assert new.manifest["format_version"] == 2 and not new.manifest.keys() & {"inputs", "recipes"}
    assert new.result.reasons == ["1 input changed: images/4.jpg"]
    assert new.result.shards == {"written": 1, "reused": 1} and new.shards()[0].samefile(old.shards()[0])
    assert sorted(new.column("image/source_id", "test")) == sorted(old.column("image/source_id", "test"))
    assert [one["path"] for one in new.inputs] == [*(f"images/{n}.jpg" for n in range(5)), "test.json", "train.json"]
    assert answer("validate", new.folder)["ok"]


def test_it_is_compared_with_format_2_rolled_back_to_and_pruned(growing):
    root, (old,) = growing / "built", growing.glob("built/2*")
    (growing / "images/0.jpg").rename(growing / "images/5.jpg")
    (growing / "train.json").write_text((growing / "train.json").read_text().replace("0.jpg", "5.jpg"))
    new = rebuild(growing).folder
    first, last, changed = ["images/0.jpg"], ["images/5.jpg"], ["train.json"]
    assert answer("diff", old, new)["inputs"] == {"added": last, "removed": first, "changed": changed}
    assert answer("diff", new, old)["inputs"] == {"added": first, "removed": last, "changed": changed}
    assert command("rollback", root).exit_code == 0 and (root / "LATEST").read_text().strip() == old.name
    assert command("rollback", root, "--release").exit_code == 0
    newest = rebuild(growing, full=True).folder
    assert command("prune", root, "--keep", 1).exit_code == 0 and list(root.glob("2*")) == [newest]
