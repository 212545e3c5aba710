"""Puts into a request, and into Beam's options, all that its workers will need."""

import atexit
import os
import secrets
from dataclasses import replace
from typing import Any

from shardwright.records import storage, temporary
from shardwright.records.errors import ConfigError
from shardwright.settings.request import Request, RunnerEnv
from shardwright.sources.user_code.own_files import carry
from shardwright.transforms.submit.target import Target

_staged: dict[str, list[str]] = {}  # each wheel's extras


def placed(request: Request, target: Target, *, is_awaited: bool) -> Request:
    temp_location, environment = "" if target.is_local else target.temp_location, tuple(target.environment.items())
    return replace(request, env=RunnerEnv(request.token, target.is_local, is_awaited, temp_location, environment))


def prepare(request: Request, options: Any, target: Target, *, is_awaited: bool) -> Request:
    request = placed(request, target, is_awaited=is_awaited)
    if request.is_dry_run and not request.staging.temp_location:
        raise ConfigError("A dry run writes nothing to `output`, so on a cluster it needs a --temp_location.")
    if not target.is_local or storage.is_remote(request.base):
        request = carry(request)
    if target.is_local and not target.saved_job:
        return request

    from shardwright.transforms.submit.checks import check_submission, extras_of

    check_submission(request, target)
    if target.workers != "LOOPBACK":
        _stage_package(options, target, extras_of(request))
    return request


def prepare_reading(paths: list[str], options: Any, target: Target) -> None:
    """For a job with no request, which reads these paths."""
    from shardwright.transforms.submit.checks import check_reading, extras_for

    check_reading(paths, target)
    if target.workers != "LOOPBACK":
        _stage_package(options, target, extras_for(paths))


def prepare_for_pipeline(request: Request, pipeline: Any) -> Request:
    """For the user's own pipeline, which is not ours to wait for."""
    return prepare(request, pipeline.options, Target.of(pipeline.options, pipeline.runner), is_awaited=False)


def send_package(pipeline: Any, extras: list[str]) -> dict[str, str]:
    """For a transform that has no request. Gives the variables for its workers' storage clients."""
    if (target := Target.of(pipeline.options, pipeline.runner)).workers != "LOOPBACK":
        _stage_package(pipeline.options, target, extras)
    return target.environment


def _stage_package(options: Any, target: Target, extras: list[str]) -> None:
    from apache_beam.options.pipeline_options import SetupOptions

    from shardwright.transforms.submit.package import make_wheel

    setup = options.view_as(SetupOptions)
    given = setup.extra_packages or []
    ours = next((path for path in given if path in _staged), None)
    if ours is None and any(os.path.basename(path).startswith("shardwright-") for path in given):
        return
    folder = os.path.dirname(ours) if ours else temporary.hold(temporary.folder_for(f"wheel-{secrets.token_hex(8)}"))
    atexit.register(temporary.delete, folder)  # Beam reads it only when the pipeline is run
    extras = sorted({*extras, *_staged.get(ours or "", ())})  # a pipeline can have several of our transforms
    _staged[wheel := make_wheel(folder, extras, is_pinned=not target.has_own_image)] = extras
    setup.extra_packages = given if ours else [*given, wheel]
