import gc
import importlib
import importlib.metadata
import os
import runpy
import sys
from unittest import mock

# Before any import, or the cloud clients ask a metadata address for credentials.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")

import apache_beam  # noqa: F401 (before the collector is frozen)
import pytest
from hypothesis import HealthCheck, settings

from support import Project

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def quick_collections():
    gc.freeze()  # or each collection walks all of TensorFlow
    gc.set_threshold(100_000)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def model_garden(monkeypatch):
    """Runs one of Model Garden's data loaders, without the packages around it, which import all of Model Garden."""
    folder = importlib.metadata.distribution("tf-models-official").locate_file("official/vision/dataloaders")
    for name in ("", ".vision", ".vision.configs", ".vision.dataloaders", ".vision.ops"):
        monkeypatch.setitem(sys.modules, f"official{name}", mock.Mock())
    monkeypatch.setitem(sys.modules, "tf_keras", mock.Mock())
    loaders, configs = sys.modules["official.vision.dataloaders"], sys.modules["official.vision.configs"]
    loaders.decoder, loaders.parser = (mock.Mock(**{one: object}) for one in ("Decoder", "Parser"))
    configs.semantic_segmentation.DenseFeatureConfig().feature_name = "image/encoded"  # its default
    return lambda module: runpy.run_path(f"{folder}/{module}.py")


@pytest.fixture
def incremental(monkeypatch):
    monkeypatch.setattr(Project, "full", False)


@pytest.fixture
def small_ranges(monkeypatch):
    """Makes a few kilobytes take the paths that gigabytes do, on two workers."""
    monkeypatch.setattr(Project, "workers", 2)
    sizes = {"BATCH_BYTES": 600, "RANGE_BYTES": 1500, "RUN_BYTES": 3000, "WINDOW_BYTES": 2000, "_PART_BYTES": 900}
    for name in (
        "sources.arrays.opening",
        "sources.arrays.reader",
        "sources.csv.reader",
        "sources.parquet.reader",
        "sources.text",
        "sources.webdataset.cutting",
        "sources.images.reader",
        "columns.batcher",
        "builder.inputs",
        "builder.chunks",
        "builder.read.linked_files",
        "builder.shuffle.spill",
        "builder.shuffle.layout",
    ):
        module = importlib.import_module(f"shardwright.{name}")
        for constant in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, constant, sizes[constant])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A build takes a second, so of each table of them `make test` runs the first row and `make test-long` the rest."""
    seen = set()
    for item in items:
        if "project" in item.fixturenames and not item.get_closest_marker("long"):
            if item.function in seen:
                item.add_marker(pytest.mark.long)
            seen.add(item.function)


def pytest_make_parametrize_id(val):
    return "bytes" if isinstance(val, bytes) else None  # protobuf orders a map anew in each of xdist's processes
