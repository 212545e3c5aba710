"""The source replaces no attribute of another package."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
HOOKS = {"sys.excepthook"}  # which Python gives a program to set


def replacements(source):
    """Each statement that sets or deletes something below a name that was imported from another package."""
    tree, foreign = ast.parse(source), set()
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if not (getattr(node, "module", None) or alias.name).startswith("shardwright"):
                foreign.add(alias.asname or alias.name.partition(".")[0])

    def is_foreign(node):
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return isinstance(node, ast.Name) and node.id in foreign

    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            if is_foreign(node) and ast.unparse(node) not in HOOKS:
                yield ast.unparse(node)
        elif isinstance(node, ast.Call):
            name = ast.unparse(node.func)
            # What these are given cannot be followed, so they may only set an object's own attributes.
            sets = name in ("setattr", "delattr") or name.endswith((".__setattr__", "patch", "patch.object"))
            if (sets and ast.unparse(node.args[0]) != "self") or name == "sys.modules.update":
                yield ast.unparse(node)


def test_the_source_makes_no_replacement():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    assert len(files) > 100
    assert [(str(file.relative_to(ROOT)), found) for file in files for found in replacements(file.read_text())] == []


@pytest.mark.parametrize(
    "fault",
    [
        "from PIL import Image\nImage.MAX_IMAGE_PIXELS = None",
        "def f():\n    import apache_beam.io\n    apache_beam.io.a, b = 1, 2",
        "from importlib.machinery import SourceFileLoader as Loader\ndel Loader.get_code",
        "import sys\nsys.modules['json'].loads = print",
        "import sys\nsys.modules.update(pymongo=None)",
        "def wrap(module, name):\n    setattr(module, name, print)",
        "object.__setattr__(options, 'view_as', print)",
    ],
)
def test_a_replacement_is_found(fault):
    assert len(list(replacements(fault))) == 1
