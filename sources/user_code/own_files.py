"""The user's code, label map and `depends_on` files. The graph carries them, so that they reach any worker."""

import ast
import functools
import importlib.metadata
import os
import posixpath
import re
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from shardwright.records import storage, temporary
from shardwright.records.errors import ConfigError
from shardwright.records.storage.finding import is_litter
from shardwright.records.storage.paths import parts_of
from shardwright.settings.request import Request
from shardwright.sources.files.listing import find_files

MOST_BYTES = 16 << 20  # of all that is carried
_roots: dict[str, str] = {}  # by token


@dataclass
class Code:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # from which they are imported
    packages: set[str] = field(default_factory=set)  # the folders of those that are taken whole
    libraries: set[str] = field(default_factory=set)  # the installed modules that they import


def carry(request: Request) -> Request:
    """The request with as many of the user's own files in it as fit."""
    code, carried, room = find_code(request, _folders_of_own_code()), {}, MOST_BYTES
    for path in dict.fromkeys([*code.files, *data_files(request)]):
        if (size := storage.size(path)) <= room:
            carried[path], room = storage.read(path), room - size
        elif storage.is_remote(path):
            raise ConfigError(
                f"{path} is past the {MOST_BYTES >> 20} MiB of your own files that a build can carry. "
                "Give its whole URL in `depends_on`, and have your code fetch it."
            )
    return replace(request, carried=carried, code_folders=tuple(code.folders))


def data_files(request: Request) -> list[str]:
    """The label map and what `depends_on` names, but for URLs, which every worker can reach."""
    label_map = request.settings.label_map
    paths = [storage.resolve(label_map, request.base)] if isinstance(label_map, str) else []
    patterns = [pattern for source in request.settings.each_source for pattern in source.depends_on]
    return [
        *(path for path in paths if not storage.is_remote(str(label_map)) and storage.is_file(path)),
        *(file.path for one in patterns if not storage.is_remote(one) for file in find_files(request, one, ("",))),
    ]


def here(request: Request, given: str = "") -> str:
    """Where this machine has a path of the config that names one of the user's own files, or their folder."""
    path = storage.resolve(given, request.base)
    if not request.carried or storage.is_remote(given):
        return path
    if request.token not in _roots or not os.path.isdir(_roots[request.token] or "/"):
        _roots[request.token] = _unpack(request)
    return _below(_roots[request.token], path) if _roots[request.token] else path


def module_file(request: Request, reference: str) -> str | None:
    """The file of a function's module on this machine, if it is beside the config."""
    module = reference.rpartition(":")[0]
    return _file_of(here(request, module.removesuffix(".py") if module.endswith(".py") else module.replace(".", "/")))


def find_own_code(request: Request) -> Code:
    """Wherever Python would import it from."""
    carried = [here(request, folder) for folder in request.code_folders]
    return find_code(request, carried if request.carried or not request.env.is_local else _folders_of_own_code())


def find_code(request: Request, other_folders: list[str]) -> Code:
    """The modules of the user's functions, and those of the user's own that they import, as far as their text shows."""
    code, sources = Code(), request.settings.each_source
    waiting: deque[tuple[str, list[str]]] = deque()  # each file with the folders that it imports from
    for reference in dict.fromkeys(one for source in sources for one in (source.reader, source.preprocess) if one):
        module, file = reference.rpartition(":")[0], module_file(request, reference)
        folders = [posixpath.dirname(file) if file and module.endswith(".py") else here(request), *other_folders]
        waiting += (
            (one, folders) for one in ([file] if module.endswith(".py") else _find(code, module, folders)) if one
        )
    files, modules = dict[str, None](), set[tuple[str, str]]()
    while waiting:
        file, folders = waiting.popleft()
        for level, module in () if file in files else _imports_of(file):
            if level:
                sibling = _file_of(storage.normal(posixpath.join(file, *[".."] * level, *module.split("."))))
                waiting += [(sibling, folders)] if sibling else []
            elif module.partition(".")[0] != "shardwright" and (module, folders[0]) not in modules:
                modules.add((module, folders[0]))
                waiting += ((one, folders) for one in _find(code, module, folders))
        files[file] = None
    return replace(code, files=list(files))


def _find(code: Code, module: str, folders: list[str]) -> list[str]:
    """The files that an import may run, if they are the user's own."""
    names = module.split(".")
    for folder in folders:
        stems = [posixpath.join(folder, *names[: depth + 1]) for depth in range(len(names))]
        if found := list(filter(None, map(_file_of, stems))):
            if is_library(folder, module, found[0]):
                break
            if folder not in code.folders:
                code.folders.append(folder)
            # A package goes whole, since its modules can import each other in many ways.
            package = posixpath.dirname(found[0]) if found[0].endswith("/__init__.py") else None
            if package in code.packages:
                return []
            code.packages.update(filter(None, [package]))
            members = storage.walk(package, lambda one: not is_litter(posixpath.basename(one))) if package else found
            return sorted(one for one in members if one.endswith(".py"))
    if names[0] not in sys.stdlib_module_names:
        code.libraries.add(names[0])
    return []


def is_library(folder: str, module: str, file: str) -> bool:
    """Whether `pip install --target` has put it into that folder."""
    return file.startswith(f"{folder}/") and module.partition(".")[0] in _installed_in(folder)


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    records = (one.read_text("RECORD") or "" for one in importlib.metadata.distributions(path=[folder]))
    return frozenset(re.findall(r"(?m)^(\w+)(?:/|\.py,)", "\n".join(records)))


def _imports_of(file: str) -> Iterator[tuple[int, str]]:
    """How many folders up each starts (0 if it is absolute), and a name that may be a module's."""
    try:
        tree = ast.parse(storage.read(file))
    except (SyntaxError, ValueError):
        return  # importing it will say so
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.level and node.module:
                yield node.level, node.module
            yield from ((node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names)


def _file_of(stem: str) -> str | None:
    return next(filter(storage.is_file, (f"{stem}.py", f"{stem}/__init__.py")), None)


def _folders_of_own_code() -> list[str]:
    """Where Python looks for modules, but for where pip puts them."""
    folders = (os.path.abspath(folder) for folder in sys.path if os.path.isdir(folder or "."))
    return [one for one in folders if not is_installed(one)]


def is_installed(path: str) -> bool:
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return path.startswith(installed) or not {"site-packages", "dist-packages"}.isdisjoint(path.split("/"))


def _unpack(request: Request) -> str:
    """The folder that stands for the root of the sender's disk; none if the files are where they were, unchanged."""
    if all(
        not storage.is_remote(path) and storage.is_file(path) and storage.read(path) == content
        for path, content in request.carried.items()
    ):
        return ""
    root = os.path.join(temporary.hold(temporary.folder_for(request.token)), "carried")
    os.makedirs(_below(root, request.base), exist_ok=True)
    for path, content in request.carried.items():
        storage.write(_below(root, path), content)
    return root


def _below(root: str, path: str) -> str:
    return os.path.normpath(os.path.join(root, *parts_of(path)) if storage.is_remote(path) else root + path)
