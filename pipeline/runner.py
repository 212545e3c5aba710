"""Chooses and sets up the Beam runner."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from shardwright.records.errors import ConfigError, nearest

_LOCAL_RUNNERS = ("direct", "switchingdirect", "fnapi")
_log = logging.getLogger("shardwright")


class _BeamNoise(logging.Filter):
    """Warnings that do not apply to this graph."""

    def filter(self, record: logging.LogRecord) -> bool:
        return not any(
            words in str(record.msg) for words in ("If direct_num_workers is not equal", "apitools not found")
        )


@contextlib.contextmanager
def _without_noise(logger: logging.Logger) -> Iterator[None]:
    logger.addFilter(noise := _BeamNoise())
    try:
        yield
    finally:
        logger.removeFilter(noise)


def parse_options(options: Any) -> Any:
    """Beam's `PipelineOptions`, from those or from a list of flags."""
    with _without_noise(logging.getLogger()):
        from apache_beam.options.pipeline_options import PipelineOptions

    if isinstance(options, PipelineOptions):
        return options
    if options is not None and (isinstance(options, str) or not isinstance(options, Sequence)):
        raise ConfigError(f"options must be Beam's PipelineOptions or a list of flags, not {options!r}.")
    flags = list(options or ())
    known = PipelineOptions([]).get_all_options()
    for position, flag in enumerate(flags):
        name = flag.removeprefix("--").partition("=")[0]
        is_value = position > 0 and flags[position - 1].startswith("--") and "=" not in flags[position - 1]
        if not flag.startswith("--") and not is_value:
            raise ConfigError(f"{flag!r} is neither a flag nor a flag's value. A build takes one config.")
        if flag.startswith("--") and name not in known and not _is_beam_alias(flag):
            match = nearest(name, ["json", "full", "set", *known])
            raise ConfigError(
                f"--{name} is not a flag of Shardwright or Beam." + (f" Did you mean --{match}?" if match else "")
            )
    return PipelineOptions(flags)


def _is_beam_alias(flag: str) -> bool:
    import argparse

    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

    parser = _BeamArgumentParser(conflict_handler="resolve")
    for section in PipelineOptions.__subclasses__():
        with contextlib.suppress(argparse.ArgumentError):
            section._add_argparse_args(parser)
    return flag.partition("=")[0] in parser._option_string_actions


def is_local(options: Any) -> bool:
    name = options.get_all_options()["runner"] or "DirectRunner"
    return str(name).rpartition(".")[2].lower().removesuffix("runner") in _LOCAL_RUNNERS


def run_graph(transform: Any, options: Any) -> None:
    import apache_beam as beam

    if not is_local(options):
        try:
            pipeline = beam.Pipeline(options=options)
        except (ValueError, ImportError) as error:
            raise ConfigError(f"Beam cannot start this runner: {error}") from None
        _ = pipeline | transform
        pipeline.run().wait_until_finish()
        return

    from apache_beam.runners.portability.fn_api_runner import fn_runner

    # DirectRunner's own batch engine: DirectRunner would first download Prism.
    pipeline = beam.Pipeline(fn_runner.FnApiRunner(), _local_options(options))
    _ = pipeline | transform
    interval = sys.getswitchinterval()
    # Each NumPy call gives up the interpreter lock, and by default waits 5 ms to get it back from a busy thread.
    sys.setswitchinterval(0.0002)
    try:
        with _without_noise(logging.getLogger(fn_runner.__name__)):
            pipeline.run().wait_until_finish()
    finally:
        sys.setswitchinterval(interval)


def _local_options(options: Any) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    given = options.get_all_options(drop_default=True)
    if given.get("direct_running_mode", "in_memory") != "in_memory":
        _log.warning(
            "Workers run as threads: --direct_running_mode=%s would listen on every interface.",
            given["direct_running_mode"],
        )
    is_chosen = "direct_num_workers" in given or any("direct_num_workers" in flag for flag in options._flags or ())
    workers = options.get_all_options()["direct_num_workers"] if is_chosen else 0
    return PipelineOptions(
        [], **given | {"direct_running_mode": "in_memory", "direct_num_workers": workers or _cores()}
    )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
