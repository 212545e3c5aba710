"""Steps give the same results in helper processes."""

import os

import numpy as np
import pytest

from shardwright.builder import workers
from shardwright.builder.workers import Workers
from shardwright.records import DataError, ShardwrightError, storage


@pytest.fixture
def busy_here():
    """Workers whose own process is taken, so that every call goes to a helper."""
    pool = Workers()
    with pool._here:
        yield pool
    pool.close()


def test_a_build_in_helpers_gives_the_same_shards(project, monkeypatch):
    for part in range(3):
        np.save(project.path(f"in/{part}.npy"), np.random.default_rng(part).random((50, 3)))
    settings = {"shuffle": True, "num_shards": 3, "compression": "gzip"}
    here = [shard.read_bytes() for shard in project.build("npy", "in", **settings).shards()]

    start, call, steps = Workers.__init__, workers.Helper.call, set()
    monkeypatch.setattr(Workers, "__init__", lambda self: start(self) or (self._here.acquire() and None))
    monkeypatch.setattr(workers.Helper, "call", lambda *given: steps.add(given[4].__name__) or call(*given))
    monkeypatch.setattr(workers, "WORTH_A_PROCESS", 0)
    assert [shard.read_bytes() for shard in project.build("npy", "in", **settings).shards()] == here
    assert steps >= {"cut_or_verify", "choose_chunk", "survey_chunk", "encode_or_review", "write_shard", "scan_shard"}


def test_a_helper_survives_an_error(busy_here, tmp_path):
    with pytest.raises(FileNotFoundError):
        busy_here.call(storage.read, str(tmp_path / "absent"))
    assert busy_here.call(pow, 2, 3) == 8
    assert len(busy_here._all) == 1


def test_a_helper_that_dies(busy_here):
    with pytest.raises(ShardwrightError, match="A worker process ended with status 9") as caught:
        busy_here.call(os._exit, 9)
    assert not isinstance(caught.value, DataError)
    assert busy_here.call(pow, 2, 3) == 8
