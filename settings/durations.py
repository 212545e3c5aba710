"""Lengths of time as a config or a flag spells them."""

import re
from datetime import timedelta

from shardwright.records.errors import ConfigError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_duration(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())):
        raise ConfigError(f"{text!r} is no length of time. Give a number and one of s, m, h, d and w, such as 30d.")
    return timedelta(seconds=min(float(match[1]) * _UNIT_SECONDS[match[2]], 1000 * 365 * _UNIT_SECONDS["d"]))
