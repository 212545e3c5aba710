import shutil

import numpy as np
import pytest

from shardwright.builder.shuffle import keys, layout
from shardwright.columns.batch import Batch, Origin
from shardwright.records import ConfigError

SHARES = {"train": 0.7, "validation": 0.3}


def members(dataset):
    return {split: set(dataset.column("id", split)) for split in dataset.manifest["splits"]}


def numbered(start, stop):
    return [{"id": number} for number in range(start, stop)]


def test_a_split_outlasts_other_inputs_moves_and_names(project):
    project.jsonl(numbered(0, 1000), "data/b.jsonl")
    before = members(project.build(path="data/b.jsonl", splits=SHARES))
    assert 650 < len(before["train"]) < 750

    project.jsonl(numbered(1000, 1100), "data/a.jsonl")
    shutil.move(project.folder / "data", project.folder / "moved")
    after = members(project.build(path="moved", splits=dict(reversed(SHARES.items())), name="other", shuffle=True))
    assert {split: ids & set(range(1000)) for split, ids in after.items()} == before
    assert members(project.build(path="moved", splits=SHARES, seed=1)) != after


def test_the_hashes_never_change():
    batch = Batch.of(Origin("x", "a.jsonl", "line"), np.arange(12), None)
    assert "".join(map(str, keys.draw_splits(keys.hash_places(batch), SHARES, 0)[1])) == "100000110000"
    assert np.argsort(keys.shuffle_keys(batch, 0)).tolist() == [8, 1, 0, 2, 5, 6, 10, 4, 11, 7, 3, 9]


def test_split_by_keeps_a_group_together_whatever_its_dtype(project):
    project.jsonl({"id": number, "patient": number % 30} for number in range(300))
    by_number = members(project.build(splits=SHARES, split_by="patient", features={"id": "int64"}))
    train, validation = ({number % 30 for number in ids} for ids in by_number.values())
    assert train and validation and not train & validation
    for dtype in ("float32", "string"):
        features = {"id": "int64", "patient": dtype}
        assert members(project.build(splits=SHARES, split_by="patient", features=features)) == by_number


def test_a_record_without_its_split_by_value_is_rejected(project):
    project.jsonl([{"id": 0, "patient": "a"}, {"id": 1}])
    assert (
        project.build(splits=SHARES, split_by="patient", max_rejects=1).listed()[0]["reason"] == "no value for split_by"
    )


def test_given_splits_are_kept_and_shares_divide_train(project):
    project.jsonl(numbered(0, 50), "a.jsonl")
    project.jsonl(numbered(50, 60), "b.jsonl")
    paths = {"train": "a.jsonl", "test": "b.jsonl"}
    assert members(project.build(path=paths)) == {"train": set(range(50)), "test": set(range(50, 60))}
    divided = members(project.build(path=paths, splits=SHARES))
    assert (divided["train"] | divided["validation"], divided["test"]) == (set(range(50)), set(range(50, 60)))
    with pytest.raises(ConfigError, match="`splits` names it too"):
        project.build(path=paths, splits={"train": 0.5, "test": 0.5})


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_shard_bytes_depend_on_neither_workers_nor_ranges_nor_retries(project, request, compression):
    project.jsonl({"id": number, "x": [number] * (number % 9)} for number in range(700))

    def shard_bytes(*flags):
        dataset = project.build(shuffle=True, splits=SHARES, num_shards=3, compression=compression, flags=flags)
        return {path.name: path.read_bytes() for path in dataset.folder.glob("*.tfrecord-*")}

    whole = shard_bytes("--direct_num_workers=1")
    request.getfixturevalue("small_ranges")
    assert len(whole) == 6
    assert shard_bytes("--direct_num_workers=3", "--direct_runner_bundle_repeat=1") == whole


@pytest.mark.parametrize("shuffle", [True, False])
def test_shards_are_even_and_the_shuffle_spans_the_split(project, small_ranges, shuffle):
    for part in range(12):
        project.jsonl(numbered(100 * part, 100 * part + 100), f"data/part-{part}.jsonl")
    dataset = project.build(path="data", shuffle=shuffle, num_shards=7)
    assert {shard["records"] for shard in dataset.manifest["splits"]["train"]["shards"]} == {171, 172}
    order = dataset.column("id")
    assert (sorted(order) if shuffle else order) == list(range(1200))
    if shuffle:
        assert abs(np.corrcoef(order, np.arange(1200))[0, 1]) < 0.1
        assert len({number // 100 for number in order[:171]}) == 12


def test_the_shard_count_follows_the_size(project, monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", 1000)
    project.jsonl(numbered(0, 100))
    sizes = [shard.stat().st_size for shard in project.build().shards()]
    assert len(sizes) == -(-sum(sizes) // 1000) > 1


def test_small_and_empty_splits_are_pointed_out(project):
    project.jsonl(numbered(0, 2))
    result = project.build(num_shards=5, splits={"train": 1, "test": 0}).result
    assert (result.records, result.shards["written"], len(result.warnings)) == ({"train": 2, "test": 0}, 2, 2)


def test_split_by_sees_one_id_in_7_and_7_point_0(project):
    project.write("a.csv", "id,p\n" + "".join(f"{n},{n:03}\n{n},{n}.0\n" for n in range(40)))
    train, validation = members(
        project.build("csv", "a.csv", splits=SHARES, split_by="p", features={"id": "int8"})
    ).values()
    assert train and validation and not train & validation
