"""Small tables, and where their records went."""

from collections import Counter

SHARES = {"train": 0.7, "validation": 0.3}


def splits_of(dataset, name="id"):
    return {value: split for split in dataset.manifest["splits"] for value in dataset.column(name, split)}


def counts_of(dataset, name):
    return Counter((split, value) for split in dataset.manifest["splits"] for value in dataset.column(name, split))


def table(ids, **more):
    return [{"id": number, "text": f"text {number}", **more} for number in ids]
