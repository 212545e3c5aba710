"""Runs a graph on the runner that the options choose."""

import contextlib
import copy
import logging
import os
import re
import signal
import threading
from collections.abc import Iterator
from typing import Any

from shardwright.inspection import meter
from shardwright.pipeline.flags import FLINK_DEFAULTS, parse_options, with_flink_defaults
from shardwright.pipeline.jobs import JobError, gist, wait_for
from shardwright.records import temporary
from shardwright.records.errors import ConfigError, ShardwrightError
from shardwright.settings.request import Request
from shardwright.transforms.submit.target import Target

# Each edge of each running task takes 512 network buffers in a batch job, and a default task manager has 4,096.
_NO_BUFFERS, _STREAMING_ENGINE = "Insufficient number of network buffers", "use_data_stream_for_batch"
# Warnings that do not apply to this graph.
_NOISE = re.compile(
    "If direct_num_workers is not equal|apitools not found|Really (starting|destroying) service|Waiting for grpc|"
    f"shardwright-.*must be binary-compatible|(?i:unparseable) arg[^-]*"
    f"--({'|'.join([*FLINK_DEFAULTS, _STREAMING_ENGINE])})[^,]*$"
)
_NOISY = ("", "apache_beam.options.pipeline_options", "apache_beam.runners.portability.stager")
_log = logging.getLogger("shardwright")


@contextlib.contextmanager
def using(given: Any) -> Iterator[tuple[Any, Target]]:
    """Beam's options, and what they mean. Its flags for S3 hold in this process meanwhile."""
    with _without_noise(logging.getLogger()):
        options = parse_options(given)
    target = Target.of(options)
    before = {name: os.environ.get(name) for name in target.environment}
    os.environ.update(target.environment)
    try:
        yield options, target
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def run_graph(request: Request, options: Any, target: Target) -> None:
    from shardwright.transforms.build_dataset import BuildDataset

    run_transform(BuildDataset(request), options, target)


def run_transform(transform: Any, options: Any, target: Target) -> None:
    if target.is_local:
        _run_locally(transform, options)
        return
    with contextlib.ExitStack() as stack:
        for name in _NOISY:
            stack.enter_context(_without_noise(logging.getLogger(name)))
        if target.is_dataflow:
            _make_local_folders(target)
        try:
            _run_on_cluster(transform, with_flink_defaults(options) if target.runner == "flink" else options, target)
        except JobError as error:
            if _NO_BUFFERS not in str(error):
                raise
            _log.warning(
                "Flink has too few network buffers to run this as a batch job. Starting again on its streaming engine, "
                "which shuffles in memory and repeats the whole job after a fault. For a large build, set "
                "`taskmanager.network.sort-shuffle.min-buffers: 64` on the cluster."
            )
            _run_on_cluster(transform, with_flink_defaults(options, f"--{_STREAMING_ENGINE}"), target)


def _run_on_cluster(transform: Any, options: Any, target: Target) -> None:
    meter.advance("Submitting the job")
    pipeline = _new_pipeline(options)
    with contextlib.ExitStack() as stack:
        if target.runner == "flink":
            _stop_job_server_with(stack, pipeline.runner)
        job = _submit(pipeline, transform)
        if target.runs_now:
            meter.advance(f"Running on {target.runner}")
            with _without_noise(logging.getLogger(), errors=True):  # the job's last error is logged whole, then raised
                wait_for(job, pipeline.runner if target.is_dataflow else None)


def _stop_job_server_with(stack: contextlib.ExitStack, runner: Any) -> None:
    """Beam stops it only when Python exits, so a program would gain a JVM with each build."""
    make = runner.default_job_server

    def make_and_note(options: Any) -> Any:
        server = make(options)
        stack.callback(server.stop)
        return server

    runner.default_job_server = make_and_note


def _make_local_folders(target: Target) -> None:
    """Beam makes none, and takes a missing one for a passing error."""
    staging = target.flags["staging_location"] or target.flags["temp_location"]
    for folder in (staging, os.path.dirname(target.saved_job or "")):
        if folder and "://" not in folder:
            os.makedirs(folder, exist_ok=True)


def _new_pipeline(options: Any) -> Any:
    import apache_beam as beam

    try:
        pipeline = beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise ConfigError(f"Beam cannot start this runner: {error}") from None
    except Exception as error:
        raise JobError(*gist("Beam cannot start this runner", error)) from error
    temporary.delete(pipeline.local_tempdir)
    return pipeline


def _submit(pipeline: Any, transform: Any) -> Any:
    _ = pipeline | copy.copy(transform)  # Beam ties it to the pipeline, and it may be submitted again
    logging.getLogger("apache_beam.utils.subprocess_server").addFilter(_is_wanted)  # for good: it logs at exit
    try:
        with _keeping_interrupt():
            return pipeline.run()
    except Exception as error:
        raise JobError(*gist("The job could not be submitted", error)) from error


@contextlib.contextmanager
def _keeping_interrupt() -> Iterator[None]:
    """Beam makes Ctrl-C stop its job server, through which alone the job can be cancelled."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)


def _run_locally(transform: Any, options: Any) -> None:
    from shardwright.pipeline.local import local_pipeline

    pipeline = local_pipeline(options)
    temporary.delete(pipeline.local_tempdir)  # only other languages' transforms use it, and a kill would leave it
    logging.getLogger("apache_beam.runners.common").addFilter(_is_not_ours)  # for good: other threads fail later
    with _without_noise(logging.getLogger(type(pipeline.runner).__module__)):
        _ = pipeline | transform
        try:
            pipeline.run().wait_until_finish()
        except RuntimeError as error:  # as which Beam raises an interrupt of its only worker
            if str(error).startswith("KeyboardInterrupt"):
                raise KeyboardInterrupt from None
            raise


def _is_not_ours(record: logging.LogRecord) -> bool:
    """Beam logs the traceback of each error that a task raises, and ours are messages for the user."""
    return not isinstance(record.msg, ShardwrightError)


def _is_wanted(record: logging.LogRecord) -> bool:
    return _log.isEnabledFor(logging.DEBUG) or not _NOISE.search(record.getMessage())


@contextlib.contextmanager
def _without_noise(logger: logging.Logger, *, errors: bool = False) -> Iterator[None]:
    def is_wanted(record: logging.LogRecord) -> bool:
        return _is_wanted(record) and not (errors and record.module == "portable_runner")

    logger.addFilter(is_wanted)
    try:
        yield
    finally:
        logger.removeFilter(is_wanted)
