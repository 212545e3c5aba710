import contextlib
import os
import uuid
from pathlib import Path

import pytest

from flink_cluster import ENOUGH_BUFFERS, FlinkCluster
from shardwright.records import storage
from stores import BUCKET, start_gcs, start_minio


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """Both are in the environment from here on, so that no test can reach a real service."""
    with contextlib.ExitStack() as stack:
        started = [start(stack, tmp_path_factory.mktemp("store")) for start in (start_minio, start_gcs)]
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith("AWS_") and "METADATA" not in name]:
            patch.delenv(name)
        for name, value in (started[0].environment | started[1].environment).items():
            patch.setenv(name, value)
        yield {store.scheme: store for store in started}


class Remote:
    """A folder of one test's own."""

    def __init__(self, store):
        self.proxy, self.scheme, self.url = store.proxy, store.scheme, f"{store.scheme}://{BUCKET}/{uuid.uuid4().hex}"
        self.proxy.reset()

    def upload(self, folder):
        for file in Path(folder).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                storage.write(f"{self.url}/{file.relative_to(folder)}", file.read_bytes())
        self.proxy.reset()


@pytest.fixture(params=["s3", "gs"])
def remote(stores, request):
    return Remote(stores[request.param])


@pytest.fixture
def s3(stores):
    return Remote(stores["s3"])


@pytest.fixture(scope="session")
def flink(stores, tmp_path_factory):
    retries = {"type": "fixed-delay", "fixed-delay.attempts": 5, "fixed-delay.delay": "1 s"}
    config = {f"restart-strategy.{key}": value for key, value in retries.items()} | ENOUGH_BUFFERS
    with FlinkCluster() as cluster:
        yield cluster.start(tmp_path_factory.mktemp("flink"), config)
