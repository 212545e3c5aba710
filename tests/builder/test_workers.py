"""Steps give the same results in other processes."""

import os

import numpy as np
import pytest

from shardwright.builder import workers
from shardwright.builder.workers import Workers
from shardwright.inspection.processes import Pool, StoppedError
from shardwright.records import DataError, ShardwrightError


@pytest.fixture
def busy_here():
    """Workers whose own process is taken, so that every call goes to another."""
    pool = Workers()
    with pool._here:
        yield pool
    pool.close()


def test_a_build_in_workers_gives_the_same_shards(project, monkeypatch):
    for part in range(3):
        np.save(project.path(f"in/{part}.npy"), np.random.default_rng(part).random((50, 3)))
    settings = {"shuffle": True, "num_shards": 3, "compression": "gzip"}
    here = [shard.read_bytes() for shard in project.build("npy", "in", **settings).shards()]

    start, call, called = Workers.__init__, Pool.call, set()
    monkeypatch.setattr(Workers, "__init__", lambda self: start(self) or (self._here.acquire() and None))
    monkeypatch.setattr(Pool, "call", lambda *given: called.add(given[1]) or call(*given))
    monkeypatch.setattr(workers, "WORTH_A_PROCESS", 0)
    assert [shard.read_bytes() for shard in project.build("npy", "in", **settings).shards()] == here
    assert any(function.__module__.startswith("shardwright.") for function in called)


def test_closed_workers_do_no_work_here_either():
    (pool := Workers()).close()
    with pytest.raises(StoppedError):
        pool.call(pow, 2, 3)


def test_a_worker_that_dies(busy_here):
    with pytest.raises(ShardwrightError, match="A worker process ended with status 9") as caught:
        busy_here.call(os._exit, 9)
    assert not isinstance(caught.value, DataError)
    assert busy_here.call(pow, 2, 3) == 8
