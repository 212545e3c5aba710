import gc
import importlib
import inspect
import os

import pytest
from apache_beam.transforms import core
from hypothesis import HealthCheck, settings

from support import Project

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def quick_graphs():
    """Setting up the graph is most of a tiny build, and hundreds are run. Builds by the command run without this."""
    read_signature, known = core.get_function_args_defaults, {}

    def remembered(function):
        """Beam reads the signatures of the same few methods 7,000 times a graph."""
        if not inspect.ismethod(function):
            return read_signature(function)
        if function.__func__ not in known:
            known[function.__func__] = read_signature(function)
        return tuple(map(list, known[function.__func__]))

    gc.freeze()  # or each collection walks all of TensorFlow
    gc.set_threshold(100_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "get_function_args_defaults", remembered)
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def small_ranges(monkeypatch):
    """Makes a few kilobytes take the paths that gigabytes do, on two workers."""
    monkeypatch.setattr(Project, "workers", 2)
    sizes = {"BATCH_BYTES": 600, "RANGE_BYTES": 1500, "RUN_BYTES": 3000, "WINDOW_BYTES": 2000}
    for name in (
        "sources.arrays",
        "sources.csv",
        "sources.parquet",
        "sources.text",
        "steps.plan",
        "flow.batcher",
        "flow.linked_files",
        "shuffle.spill",
        "shuffle.layout",
        "detection.reader",
    ):
        module = importlib.import_module(f"shardwright.transforms.{name}")
        for constant in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, constant, sizes[constant])
