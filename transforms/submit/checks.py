"""Finds, before a job is submitted, what would otherwise fail once its workers have started."""

import importlib
import importlib.metadata
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from typing import Any

from packaging.utils import canonicalize_name

from shardwright.records import storage
from shardwright.records.errors import ConfigError, as_lines, some_of
from shardwright.records.storage.objects import SERVICES, missing_extra, store_for
from shardwright.settings.formats import IN_MEMORY
from shardwright.settings.request import Request
from shardwright.sources.user_code import own_files
from shardwright.transforms.submit.package import requirements_of
from shardwright.transforms.submit.target import Target

_GCS_FOLDER = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/.")  # given any other, Beam makes a bucket of its own
_log = logging.getLogger("shardwright")


def check_submission(request: Request, target: Target) -> None:
    problems = list(_dataflow_problems(target)) if target.is_dataflow else []
    if target.flags["template_location"] and not target.is_dataflow:
        problems.append("--template_location is for --runner=DataflowRunner. Any other runner would build at once.")
    if target.workers == "DOCKER" and (local := list(_local_paths(request))):
        message = ["The workers cannot reach this machine's disk:", *(f"  {line}" for line in local)]
        if target.is_dataflow and not target.has_loopback_endpoint:
            problems += [*message, "Copy the inputs to gs:// or s3://, and give those paths, with --set if you like."]
        else:
            _log.warning("%s", as_lines(*message))
    elif target.workers != "LOOPBACK" and (left := list(_uncarried(request))):
        _log.warning("%s. The workers must see it at that path.", left[0])
    for path in {path.partition("://")[0]: path for _, path in _paths(request) if storage.is_remote(path)}.values():
        try:
            store_for(path)
        except ConfigError as error:
            problems.append(str(error))
    if problems:
        raise ConfigError(*problems)
    if not (target.has_own_image or target.flags["requirements_file"] or target.flags["setup_file"]):
        _warn_of_libraries(request)


def check_reading(paths: list[str], target: Target) -> None:
    """For a job that only reads these paths, and whose results the command waits for."""
    problems = list(_dataflow_problems(target)) if target.is_dataflow else []
    if target.saved_job or target.flags["dry_run"]:
        problems.append("The command waits for the job's results, so the job cannot be a template or a dry run.")
    local = next((path for path in paths if not storage.is_remote(path)), None)
    if local and target.is_dataflow and not (problems or target.has_loopback_endpoint):
        problems.append(f"The workers cannot reach {local}, on this machine's disk. Give gs:// or s3:// paths.")
    if problems:
        raise ConfigError(*problems)


def extras_for(paths: Iterable[str]) -> list[str]:
    return sorted({SERVICES[path.partition("://")[0]][1] for path in paths if storage.is_remote(path)})


def extras_of(request: Request) -> list[str]:
    """Those that the workers need."""
    return extras_for([request.env.temp_location, *(path for _, path in _paths(request))])


def _dataflow_problems(target: Target) -> Iterator[str]:
    flags = target.flags
    try:
        importlib.import_module("google.cloud.dataflow")
        importlib.import_module("google.cloud.storage")
    except ImportError as error:
        yield str(missing_extra("Dataflow", "gcp", error))
    has_default_region = os.environ.get("CLOUDSDK_COMPUTE_REGION") or shutil.which("gcloud")
    wanted = {
        "--project=PROJECT": flags["project"],
        "--region=REGION": flags["region"] or has_default_region,
        "--temp_location=gs://BUCKET/FOLDER": flags["temp_location"] or flags["staging_location"],
    }
    if missing := [flag for flag, value in wanted.items() if not value]:
        yield f"Dataflow needs {' '.join(missing)}."
    for name in ("temp_location", "staging_location"):
        if flags[name] and not _GCS_FOLDER.match(flags[name]) and not target.has_loopback_endpoint:
            yield f"--{name} is {flags[name]}, but Dataflow needs a folder in a bucket: gs://BUCKET/FOLDER."
    if flags["streaming"]:
        yield "This is a batch job. Leave out --streaming."


def _paths(request: Request) -> Iterator[tuple[str, str]]:
    """Each key of the config that names files which are not carried, with one of its paths."""
    settings = request.settings
    given: list[tuple[str, Any]] = [("output", settings.output)]
    for source in settings.each_source:
        names = source.names if isinstance(source.names, str) else None
        own = {"path": source.path, "columns": source.columns, "images": source.images, "names": names}
        given += [(f"source.{key}", value) for key, value in own.items() if source.format != IN_MEMORY]
        given.append(("depends_on", list(filter(storage.is_remote, source.depends_on))))
    given += [(f"features.{name}.file", spec.file) for name, spec in (settings.features or {}).items()]
    if isinstance(settings.label_map, str) and storage.is_remote(settings.label_map):
        given.append(("label_map", settings.label_map))
    return ((key, storage.resolve(path, request.base)) for key, value in given for path in _texts_in(value))


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for one in (value.values() if isinstance(value, dict) else value) for text in _texts_in(one)]
    return [value] if isinstance(value, str) else []


def _local_paths(request: Request) -> Iterator[str]:
    yield from (f"`{key}` is {path}" for key, path in _paths(request) if not storage.is_remote(path))
    yield from _uncarried(request)


def _uncarried(request: Request) -> Iterator[str]:
    for path in own_files.data_files(request):
        if path not in request.carried:
            yield f"{path} is past the {own_files.MOST_BYTES >> 20} MiB of your own files that a job can carry"


def _warn_of_libraries(request: Request) -> None:
    """They are not added to the workers' requirements: a private library's name may be a stranger's on the index."""
    if imported := own_files.find_code(request, list(request.code_folders)).libraries:
        providers = importlib.metadata.packages_distributions()
        ours = {canonicalize_name(requirement.name) for requirement in requirements_of([])}
        if lacking := [one for one in imported if ours.isdisjoint(map(canonicalize_name, providers.get(one, ())))]:
            _log.warning(
                "Your code imports %s, which the workers may lack. Give --requirements_file or --sdk_container_image.",
                some_of(sorted(lacking)),
            )
