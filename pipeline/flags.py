"""Turns the caller's flags into Beam's options."""

import argparse
import copy
import difflib
from collections.abc import Sequence
from typing import Any

from shardwright.records.errors import ConfigError, nearest

_OWN_FLAGS = ["--json", "--full", "--set", "--limit", "--dry-run", "--accept-schema-change", "--schema", "--verbose"]
FLINK_DEFAULTS = {
    "number_of_execution_retries": 5,  # Flink retries nothing by itself
    "execution_retry_delay": 1000,
    "execution_mode_for_batch": "BATCH_FORCED",  # Flink 1 then retries a stage, and not the whole job
}


def parse_options(options: Any) -> Any:
    """Beam's `PipelineOptions`, from a list of flags, or a copy of the caller's."""
    from apache_beam.options.pipeline_options import PipelineOptions

    if isinstance(options, PipelineOptions):
        return copy.deepcopy(options)
    if options is not None and (isinstance(options, str) or not isinstance(options, Sequence)):
        raise ConfigError(f"options must be Beam's PipelineOptions or a list of flags, not {options!r}.")
    flags = list(options or ())
    if flags:
        _check_flags(flags)
    return PipelineOptions(flags)


def with_flink_defaults(options: Any, *further: str) -> Any:
    """A copy. The defaults go in front, since the last of a flag's values counts."""
    options = copy.deepcopy(options)
    defaults = [f"--{name}={value}" for name, value in FLINK_DEFAULTS.items()]
    options._flags = [*defaults, *(options._flags or ()), *further]
    return options


def _check_flags(flags: list[str]) -> None:
    """Beam would only log an unknown flag, and a misspelled --json would then go unnoticed."""
    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

    parser = _BeamArgumentParser(allow_abbrev=False, conflict_handler="resolve", exit_on_error=False)
    for section in PipelineOptions.__subclasses__():
        section._add_argparse_args(parser)
    try:
        known, unknown = parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise ConfigError(f"Beam's {error}") from None
    if known.dry_run and "dataflow" not in (known.runner or "").lower():
        raise ConfigError("Beam's --dry_run is for Dataflow, and any other runner would build. Did you mean --dry-run?")
    has_more_flags = "direct" not in (known.runner or "direct").lower()  # which only its job server knows
    for position, word in enumerate(unknown):
        name, before = word.partition("=")[0], unknown[position - 1] if position else "="
        is_runners = word.startswith("--") or (before.startswith("--") and "=" not in before)
        if has_more_flags and is_runners and not difflib.get_close_matches(name, _OWN_FLAGS, cutoff=0.8):
            continue
        match = nearest(name, [*_OWN_FLAGS, *parser._option_string_actions])
        hint = f"Did you mean {match}?" if match else "`--help` lists the command's own."
        raise ConfigError(f"{word} is not a flag of Shardwright or Beam. {hint}")
