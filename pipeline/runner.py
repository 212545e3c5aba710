"""Chooses and sets up the Beam runner."""

import argparse
import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

from shardwright.pipeline.overhead import less_overhead, remember_views
from shardwright.records.errors import ConfigError, nearest

_LOCAL_RUNNERS = ("direct", "switchingdirect", "fnapi")
_NOISE = ("If direct_num_workers is not equal", "apitools not found")  # warnings that do not apply to this graph
_log = logging.getLogger("shardwright")


def parse_options(options: Any) -> Any:
    """Beam's `PipelineOptions`, from those or from a list of flags."""
    with _without_noise(logging.getLogger()):
        from apache_beam.options.pipeline_options import PipelineOptions

    if isinstance(options, PipelineOptions):
        return options
    if options is not None and (isinstance(options, str) or not isinstance(options, Sequence)):
        raise ConfigError(f"options must be Beam's PipelineOptions or a list of flags, not {options!r}.")
    flags = list(options or ())
    if flags:
        _check_flags(flags)
    return PipelineOptions(flags)


def run_graph(transform: Any, options: Any) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import StandardOptions

    name = str(options.view_as(StandardOptions).runner or "DirectRunner")
    if name.rpartition(".")[2].lower().removesuffix("runner") in _LOCAL_RUNNERS:
        _run_locally(transform, options)
        return
    try:
        pipeline = beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise ConfigError(f"Beam cannot start this runner: {error}") from None
    _ = pipeline | transform
    pipeline.run().wait_until_finish()


def _run_locally(transform: Any, options: Any) -> None:
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner import fn_runner

    # DirectRunner's own batch engine: DirectRunner would first download Prism.
    pipeline = beam.Pipeline(fn_runner.FnApiRunner(), _local_options(options))
    remember_views(pipeline.options)
    with less_overhead(), _without_noise(logging.getLogger(fn_runner.__name__)):
        _ = pipeline | transform
        pipeline.run().wait_until_finish()


def _local_options(options: Any) -> Any:
    from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions

    direct = options.view_as(DirectOptions)
    if (mode := direct.direct_running_mode) != "in_memory":
        _log.warning("Workers run as threads: --direct_running_mode=%s would listen on every interface.", mode)
    is_chosen = direct.direct_num_workers != 1 or any("direct_num_workers" in flag for flag in options._flags or ())
    workers = (direct.direct_num_workers if is_chosen else 0) or _cores()
    given = options.get_all_options(drop_default=True)
    return PipelineOptions([], **given | {"direct_running_mode": "in_memory", "direct_num_workers": workers})


def _check_flags(flags: list[str]) -> None:
    """Beam would only log an unknown flag, and a misspelled --json would then go unnoticed."""
    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

    parser = _BeamArgumentParser(allow_abbrev=False, conflict_handler="resolve", exit_on_error=False)
    for section in PipelineOptions.__subclasses__():
        section._add_argparse_args(parser)
    try:
        unknown = parser.parse_known_args(flags)[1]
    except argparse.ArgumentError as error:
        raise ConfigError(f"Beam's {error}") from None
    for word in unknown:
        match = nearest(
            word.partition("=")[0], ["--json", "--full", "--set", "--limit", *parser._option_string_actions]
        )
        hint = f"Did you mean {match}?" if match else "A build takes one config, and then flags."
        raise ConfigError(f"{word} is not a flag of Shardwright or Beam. {hint}")


@contextlib.contextmanager
def _without_noise(logger: logging.Logger) -> Iterator[None]:
    def is_wanted(record: logging.LogRecord) -> bool:
        return not any(words in str(record.msg) for words in _NOISE)

    logger.addFilter(is_wanted)
    try:
        yield
    finally:
        logger.removeFilter(is_wanted)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
