"""Finds and calls the user's functions. They run in helper processes, so that plain Python uses every core."""

import contextlib
import functools
import importlib
import importlib.util
import os
import posixpath
import sys
import traceback
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from importlib import machinery
from typing import Any

from shardwright.columns.batch import Fault
from shardwright.columns.snapshot import snapshot_record
from shardwright.inspection.processes import Pool, ProcessEndedError
from shardwright.records import storage
from shardwright.records.errors import ConfigError, TransientError, suggest
from shardwright.settings.request import Request
from shardwright.sources.user_code.own_files import here, is_installed, is_library, module_file
from shardwright.sources.user_code.watching import watcher

_pools: dict[str, Pool] = {}  # by token


def call_in_helper(token: str, place: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Each build has helpers of its own, so it sees the user's modules as they are now."""
    try:
        return _pool_of(token).call(function, *arguments)
    except ProcessEndedError as ended:
        raise TransientError(
            f"The process that ran your code ended with status {ended}, on {place} or an input soon after it. "
            "That is a crash in a library, an exit, or too little memory."
        ) from None


def shut_down(token: str, *, for_good: bool = False) -> None:
    """After an interrupt, the runner's threads go on for a while. `for_good` keeps them from starting new helpers."""
    _pool_of(token).close()
    if not for_good:
        _pools.pop(token, None)


def _pool_of(token: str) -> Pool:
    return _pools.setdefault(token, Pool(_ignore_own_bytecode, runs_user_code=True))


def find_function(reference: str, request: Request) -> Callable[[Any], Any]:
    """Only for a helper process: it changes the working folder and the module path."""
    folders = tuple(here(request, folder) for folder in request.code_folders if not storage.is_remote(folder))
    arguments = reference, here(request), module_file(request, reference), folders
    with watcher().watching():
        return _find_function(*arguments)


@functools.cache
def _find_function(reference: str, base: str, file: str | None, folders: tuple[str, ...]) -> Callable[[Any], Any]:
    module_name, _, name = reference.rpartition(":")
    with contextlib.suppress(OSError):  # an installed module may run where the config's folder is not
        os.chdir(base)
    is_file_name = file is not None and module_name.endswith(".py")
    sys.path[:0] = [posixpath.dirname(str(file)) if is_file_name else base, *folders]
    try:
        known = getattr(sys.modules.get(module_name), "__file__", "") if module_name in sys.modules else file
        module = _load_file(file) if file and (is_file_name or known != file) else importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ConfigError(f"{reference}: there is no module {module_name} in {base}, nor installed.") from None
        raise ConfigError(f"{reference}: its module cannot be imported.", *_format(error).split("\n")) from None
    if not callable(function := getattr(module, name, None)):
        functions = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise ConfigError(f"{reference}: {module_name} has no function {name}. {suggest(name, functions)}")
    return function


class _FromSource(machinery.SourceFileLoader):
    """Python would run a cached copy after an edit that keeps a file's size and time, under the new config hash."""

    def get_code(self, name: str) -> Any:
        if name.startswith("shardwright.") or any(is_library(folder, name, self.path) for folder in sys.path):
            return super().get_code(name)
        watcher().read_code(code := self.source_to_code(self.get_data(self.path), self.path))
        return code


def _ignore_own_bytecode() -> None:
    sys.path_hooks.insert(0, _finder_of_own_code)
    sys.path_importer_cache.clear()


def _finder_of_own_code(folder: str) -> machinery.FileFinder:
    if is_installed(folder) or not os.path.isdir(folder):
        raise ImportError(folder)  # which leaves it to the next hook
    return machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_FromSource, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def records_of(
    function: Callable[[Any], Any], argument: Any, images: Container[str] = ()
) -> Iterator[dict[str, Any] | Fault]:
    """Snapshots of what a function gives: a dict, None, or any number of dicts. Nothing follows a fault."""
    name = getattr(function, "__name__", "the function")
    try:
        with watcher().watching(argument):
            result = function(argument)
        is_several = isinstance(result, Iterable) and not isinstance(result, Mapping | str | bytes)
        for record in _watched(result, argument) if is_several else [result]:
            if isinstance(record, Mapping):
                yield snapshot_record(record, images)[0]
            elif record is not None:
                message = f"made {name} give a value of type {type(record).__name__}. It must give dicts, or None."
                yield Fault(0, None, f"{name} gave no dict", message)
                return
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = next((f for f in reversed(frames) if f.filename.startswith(os.getcwd())), frames[-1])
        kind, where = type(error).__name__, f"{posixpath.basename(own.filename)}, line {own.lineno}"
        message = f"made {name} raise {kind}: {str(error)[:500]} ({where})"
        yield Fault(0, None, f"{name} raised {kind}", message, _format(error))


def _watched(results: Iterable[Any], argument: Any) -> Iterator[Any]:
    """Our own code runs between two of them, and opens files too."""
    with watcher().watching(argument):
        rest = iter(results)
    while True:
        with watcher().watching(argument):
            result = next(rest, rest)
        if result is rest:
            return
        yield result


def _load_file(path: str) -> Any:
    """Under a name of its own: the user's parser.py or code.py must not be taken for Python's."""
    name = f"_user_{abs(hash(path))}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path, loader=_FromSource(name, path))
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _format(error: Exception) -> str:
    below_us = error.__traceback__
    while below_us and below_us.tb_frame.f_code.co_filename == __file__:
        below_us = below_us.tb_next
    return "".join(traceback.format_exception(type(error), error, below_us)).rstrip()
