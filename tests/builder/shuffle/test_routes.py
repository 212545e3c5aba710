import os
import random
import sys
import tempfile
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from apache_beam import coders
from apache_beam.transforms.window import GlobalWindows

from shardwright.builder.shuffle import layout, routes
from shardwright.builder.shuffle.layout import Histogram, divide
from shardwright.builder.shuffle.routes import Routes
from shardwright.builder.shuffle.spill import RUN, append_run, read_windows

FRAME_BYTES = 50


def spill(path, keys_by_order, shards):
    """The runs, and the windows of each shard."""
    runs, histograms, rng = [], [], random.Random(0)
    with open(path, "wb") as stream:
        for order, keys in keys_by_order.items():
            count, keys = len(keys), np.sort(keys)
            block = {
                "frame": pa.array([rng.randbytes(FRAME_BYTES) for _ in keys], pa.large_binary()),
                "gap": pa.array([None] * (count - 1) + [b"gap"], pa.large_binary()),
                "size": np.full(count, 2**31 + 5),
                "file": pa.array([""] + ["data/é/part-00017.csv"] * (count - 1), pa.large_string()),
                "row": np.arange(count) + 2**62,
                "stamp": np.full(count, 2**64 - 1, np.uint64),
                "digests": pa.array([bytes(16)] + [None] * (count - 1), pa.large_binary()),
                "key": keys,
                "image": pa.nulls(count, pa.large_string()),
                **dict.fromkeys(("identity", "content", "largest", "stratum"), ~keys),
                "largest_feature": np.full(count, -1, np.int32),
                "given": np.full(count, 2, np.int8),
            }
            runs.append(append_run(stream, str(path), order, pa.record_batch(block).select(RUN.names)))
            histograms.append(Histogram.of(keys, *np.full((2, count), FRAME_BYTES), 20))
    return runs, divide(Histogram.sum(histograms), shards)


def random_keys(count, seed=0):
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64)


def test_a_piece_of_one_record_costs_under_150_bytes(tmp_path):
    runs, shards = spill(tmp_path / "runs", {(2**61, 3): random_keys(300)}, 300)
    pieces = list(routes.scatter(runs[0], Routes.of(shards, 99_000)))
    coder = coders.WindowedValueCoder(coders.registry.get_coder(tuple[int, bytes]), coders.coders.GlobalWindowCoder())
    sent = sum(len(coder.encode(GlobalWindows.windowed_value(piece))) for piece in pieces)
    assert len(pieces) == 300 and sent / 300 - FRAME_BYTES < 150  # 22 of them are its input's name


@pytest.mark.parametrize("distinct", [1, 7, 10_000])
def test_shards_get_what_they_would_read_from_the_runs(tmp_path, monkeypatch, distinct):
    monkeypatch.setattr(layout, "WINDOW_BYTES", 1000)
    orders = [(5, 1), (-3, 0), (5, 0), (2**61, 0), (0, 300)]
    keys = {order: np.random.default_rng(at).choice(random_keys(distinct), 60) for at, order in enumerate(orders)}
    runs, shards = spill(tmp_path / "runs", keys, 4)
    sent = defaultdict(list)
    for shard, piece in (one for run in runs for one in routes.scatter(run, Routes.of(shards, 10))):
        sent[shard].append(piece)
    assert sorted(sent) == [10, 11, 12, 13]
    for number, windows in enumerate(shards, 10):
        assert len(sent[number]) <= len(runs)
        expected = pa.concat_tables(read_windows(runs, windows))
        with routes.receive(reversed(sent[number])) as received:
            assert pa.concat_tables(read_windows(received, windows)).select(expected.column_names) == expected


def test_the_receiver_keeps_nothing_for_each_piece_and_names_no_file(tmp_path, monkeypatch):
    runs, shards = spill(tmp_path / "runs", {(0, 0): random_keys(1)}, 1)
    ((_, piece),) = routes.scatter(runs[0], Routes.of(shards, 0))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with routes.receive([]) as received:
        assert received == []
    before = sys.getallocatedblocks()
    with routes.receive(piece for _ in range(50_000)) as received:
        assert sys.getallocatedblocks() - before < 5000
        assert len(received) == 1 and os.listdir(tmp_path) == ["runs"]
