"""Reads the sequences with `load`, and prints the seconds and a sum of what it read."""

import importlib
import sys
import time

from shardwright.records import load


def main(dataset: str) -> None:
    importlib.import_module("tensorflow")  # a trainer has it already, and the peer's clock starts after it too
    started = time.perf_counter()
    total = sum(int(batch["tokens"].numpy().sum()) for batch in load(dataset, batch_size=256))
    print(time.perf_counter() - started, total)


if __name__ == "__main__":
    main(*sys.argv[1:])
