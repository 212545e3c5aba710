"""Refuses YAML whose aliases would make it huge, or endless."""

import yaml

_MOST_NODES = 1_000_000


def require_modest(root: yaml.Node | None) -> None:
    sizes: dict[int, int] = {}

    def size_of(node: yaml.Node) -> int:
        if isinstance(node, yaml.CollectionNode) and id(node) not in sizes:
            sizes[id(node)] = _MOST_NODES  # for an alias inside its own anchor
            parts = (one for item in node.value for one in (item if isinstance(item, tuple) else [item]))
            sizes[id(node)] = 1 + sum(map(size_of, parts))
        return sizes.get(id(node), 1)

    if root is not None and size_of(root) > _MOST_NODES:
        raise yaml.YAMLError(f"with its aliases written out, it has more than {_MOST_NODES:,} values")
