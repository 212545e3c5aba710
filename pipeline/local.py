"""Sets up DirectRunner's own batch engine, with threads. DirectRunner itself would first download Prism."""

import functools
import logging
import os
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

_log = logging.getLogger("shardwright")


class _Options(PipelineOptions):
    """Beam builds an argument parser for each view, several times a step. Views share their values, so one will do."""

    @functools.cached_property
    def _views(self) -> dict[type, Any]:
        return {}

    def view_as(self, cls: type) -> Any:
        if cls not in self._views:
            self._views[cls] = super().view_as(cls)
        return self._views[cls]


def local_pipeline(options: PipelineOptions) -> beam.Pipeline:
    direct = options.view_as(DirectOptions)
    if (mode := direct.direct_running_mode) != "in_memory":
        _log.warning("Workers run as threads: --direct_running_mode=%s would listen on every interface.", mode)
    is_chosen = direct.direct_num_workers != 1 or any("direct_num_workers" in flag for flag in options._flags or ())
    workers = (direct.direct_num_workers if is_chosen else 0) or _cores()
    threads = {"direct_running_mode": "in_memory", "direct_num_workers": workers}
    return beam.Pipeline(FnApiRunner(), _Options([], **options.get_all_options(drop_default=True) | threads))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
