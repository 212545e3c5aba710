"""The source writes a condition as a condition, and not as a multiplication by a bool."""

import ast
import re

import pytest

from support import ROOT

PARTS = ("pipeline", "transforms", "builder", "sources", "columns", "settings", "inspection", "records")
FLAG = re.compile(r"_?(is|are|has|was|were|may|needs)_|(isinstance|bool|any|all|startswith|endswith)$")


def is_condition(node):
    if isinstance(node, ast.Compare | ast.BoolOp):
        return isinstance(node, ast.Compare) or is_condition(node.values[-1])
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    node = node.func if isinstance(node, ast.Call) else node
    return bool(FLAG.match(getattr(node, "id", getattr(node, "attr", ""))))


def products_with_conditions(code):
    """Their lines. One that says `# masks` multiplies NumPy arrays, where `np.where` would be slower."""
    products = (one for one in ast.walk(ast.parse(code)) if isinstance(getattr(one, "op", None), ast.Mult))
    lines = (one.lineno for one in products if any(map(is_condition, ast.iter_child_nodes(one))))
    return [line for line in lines if "# masks" not in code.split("\n")[line - 1]]


@pytest.mark.parametrize(
    "code", ["[x] * bool(y)", "'s' * (n > 1)", "n * self.is_x", "(not a) * n", "n *= has_x(y)", "n * (a and b in c)"]
)
def test_the_usual_forms_are_found(code):
    assert products_with_conditions(code) == [1]
    assert products_with_conditions(f"{code}  # masks\n[x] * (n or 1)") == []


def test_the_source_has_none():
    files = [file for part in PARTS for file in (ROOT / part).rglob("*.py")]
    found = [f"{file}:{line}" for file in files for line in products_with_conditions(file.read_text("utf-8"))]
    assert files and not found
