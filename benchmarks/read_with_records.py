"""Reads every record with `Records`, and prints the seconds and a sum over its arrays."""

import random
import sys
import time

from shardwright.records import Records


def main(dataset: str, order: str) -> None:
    started, sizes = time.perf_counter(), 0
    records = Records(dataset)
    positions = random.Random(0).sample(range(len(records)), len(records)) if order == "random" else None
    for record in records if positions is None else map(records.__getitem__, positions):
        sizes += sum(array.size * array.ndim + (int(array.flat[-1]) if array.size else 0) for array in record.values())
    print(time.perf_counter() - started, sizes)


if __name__ == "__main__":
    main(*sys.argv[1:])
