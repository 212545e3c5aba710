"""`build`: runs the graph, and turns its outcome into a result or an error."""

import contextlib
import os
import posixpath
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shardwright.pipeline import runner
from shardwright.pipeline.config import check_config, read_config
from shardwright.records import storage
from shardwright.records.errors import ConfigError, DataError, ShardwrightError
from shardwright.records.reading.options import check_count
from shardwright.records.validation import sampler
from shardwright.transforms.flow import user_code
from shardwright.transforms.job import Request
from shardwright.transforms.sources import GIVEN
from shardwright.transforms.steps.outcome import BuildResult, Outcome
from shardwright.transforms.workers import Workers, serving


def build(
    config_or_path: Mapping[str, Any] | str | os.PathLike[str], options: Any = None, *, limit: int | None = None
) -> BuildResult:
    """Builds, validates and publishes a dataset.

    Args:
        config_or_path: A config file, or its content as a dict, in which paths start from the current folder.
        options: Beam's `PipelineOptions`, or a list of its flags. By default the build runs here, on all cores.
        limit: Makes this a trial run of about so many records, which goes to `OUTPUT/trial` and never moves LATEST.

    Raises:
        ConfigError: The config or the options are wrong.
        DataError: The input is faulty, or validation failed. Nothing was published.
    """
    return run_request(make_request(config_or_path, limit=limit), options)


def make_request(
    config: Mapping[str, Any] | str | os.PathLike[str], overrides: Sequence[str] = (), limit: int | None = None
) -> Request:
    if limit is not None:
        check_count("limit", limit)
    token = secrets.token_hex(8)
    if isinstance(config, Mapping):
        return Request(check_config(config), os.getcwd(), token, None, limit)
    path = storage.resolve(config)
    return Request(read_config(path, overrides), posixpath.dirname(path), token, path, limit)


def run_request(
    request: Request, options: Any = None, stage: Callable[[], None] = lambda: None, workers: Workers | None = None
) -> BuildResult:
    """`stage` puts any input that is not yet in files into the staging folder."""
    if storage.is_file(request.output):
        raise ConfigError(f"`output` is {request.output}, which is a file. Give a folder.")
    is_new_folder = not storage.is_folder(request.output)
    sampler.warm_up()
    options = runner.parse_options(options)

    from shardwright.transforms.graph import BuildDataset

    workers = workers or Workers()
    try:
        try:
            # Fails now, not after the work, if the output cannot be written.
            storage.write(posixpath.join(request.staging, "started"), b"")
        except OSError as error:
            raise ShardwrightError(f"The build cannot write to {request.output}: {error}") from error
        stage()
        # The batches of `write` need little Python, and its caller has often spent the memory on TensorFlow already.
        is_given = request.settings.sources[0].format == GIVEN
        with contextlib.nullcontext() if is_given else serving(request.token, workers):
            runner.run_graph(BuildDataset(request), options)
        outcome = Outcome.model_validate_json(storage.read(request.outcome_path))
    finally:
        workers.close()
        user_code.shut_down(request.token)
        storage.delete(request.staging)
        storage.delete_if_empty(posixpath.dirname(request.staging))
        if is_new_folder:
            storage.delete_if_empty(request.output)
    if outcome.failure:
        kind = ConfigError if outcome.failure.exit_status == ConfigError.exit_status else DataError
        raise kind(outcome.failure.message)
    assert outcome.result is not None
    return outcome.result
