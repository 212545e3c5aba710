"""A difference between two versions as rows of text, for the terminal and for the report."""

import json
from collections.abc import Sequence

from shardwright.inspection.history.diff import Difference
from shardwright.records.errors import some_of

BREAKS_READERS = "breaks readers"


def rows_by_topic(difference: Difference) -> dict[str, list[list[str]]]:
    counts = difference.records | {f"({name})": pair for name, pair in difference.counts.items()}
    topics = {
        "Inputs": [[f"{len(paths):,} {how}", some_of(paths, 5)] for how, paths in difference.inputs.items() if paths],
        "Records": [[name, _arrow(pair), f"{(pair[1] or 0) - (pair[0] or 0):+,}"] for name, pair in counts.items()],
        "Schema": [
            [one.feature, one.change, BREAKS_READERS if one.breaks_readers else ""] for one in difference.schema
        ],
        "Class ids": [
            [feature, name, _arrow(pair)] for feature, own in difference.classes.items() for name, pair in own.items()
        ],
        "Drift": [[one.feature, one.of, f"{one.distance:.1%}", one.detail] for one in difference.statistics],
        "Config": [[key, _arrow(pair)] for key, pair in difference.config.items()],
    }
    return {topic: rows for topic, rows in topics.items() if rows}


def _arrow(pair: Sequence[object]) -> str:
    return " -> ".join("none" if one is None else f"{one:,}" if type(one) is int else json.dumps(one) for one in pair)
