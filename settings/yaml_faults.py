"""What can be wrong with a config or a data.yaml as YAML."""

import re

import yaml

_MOST_NODES = 1_000_000
_NO_BREAK_SPACE = re.compile(r"(^[ -]*|:)\xa0", re.MULTILINE)  # where YAML needs a space


def require_modest(root: yaml.Node | None) -> None:
    """Refuses aliases that would make it huge, or endless."""
    sizes: dict[int, int] = {}

    def size_of(node: yaml.Node) -> int:
        if isinstance(node, yaml.CollectionNode) and id(node) not in sizes:
            sizes[id(node)] = _MOST_NODES  # for an alias inside its own anchor
            parts = (one for item in node.value for one in (item if isinstance(item, tuple) else [item]))
            sizes[id(node)] = 1 + sum(map(size_of, parts))
        return sizes.get(id(node), 1)

    if root is not None and size_of(root) > _MOST_NODES:
        raise yaml.YAMLError(f"with its aliases written out, it has more than {_MOST_NODES:,} values")


def explain_fault(path: str, text: str, error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError):
        return f"{path} is not valid YAML: {error}"
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    return f"{path}{line}: this is not valid YAML: {error.problem}.{_hint(text, str(error.problem))}"


def _hint(text: str, problem: str) -> str:
    if r"'\t'" in problem:
        return " Indent with spaces, not tabs."
    if pasted := _NO_BREAK_SPACE.search(text):
        line = len(text[: pasted.end()].splitlines())
        return f" Line {line} has a no-break space, as text from a web page does. Type a plain one."
    return " A value that starts with * or holds { needs quotes." if "*" in text or "{" in text else ""
