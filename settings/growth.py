"""The limit on how far compressed input may grow."""

from shardwright.records.errors import DataError, format_size

GROWTH = 500
FREE_BYTES = 1 << 30  # up to here, any growth is harmless


def check_growth(name: str, stored: int, unpacked: int, most: int) -> None:
    if unpacked > max(FREE_BYTES, stored * most):
        raise DataError(
            f"{name} has {format_size(stored)}, but unpacks to {format_size(unpacked)} or more, which is over {most:,} "
            "times as much. If that is as it should be, raise `limits.growth`."
        )
