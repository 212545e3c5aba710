"""The seeded hashes that decide a record's split and its place in the shuffle.

Changing any of this moves records between the splits of datasets that exist. A test pins the results.
"""

import numpy as np
from xxhash import xxh3_64_intdigest

from shardwright.columns.batch import Batch
from shardwright.records.dtypes import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def hash_places(batch: Batch) -> Array:
    """A hash of each record's input and row."""
    inputs = [xxh3_64_intdigest(origin.key.encode(errors="surrogatepass")) for origin in batch.origins]
    return _mix(np.array(inputs, np.uint64)[batch.origin_of] + batch.rows.astype(np.uint64) * _GOLDEN)


def hash_texts(texts: list[str]) -> Array:
    return np.array([xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)


def shuffle_keys(batch: Batch, seed: int) -> Array:
    places = hash_places(batch)
    return seeded(
        places if batch.parts is None else places + batch.parts.astype(np.uint64) * _GOLDEN, f"shuffle {seed}"
    )


def input_order(numbers: Array, rows: Array) -> Array:
    """Keys that sort by input and row, for a build that mixes new records with published ones and does not shuffle.

    Consecutive records of one input share their first one's key, so that the histogram stays small.
    """
    starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
    return np.repeat(in_input_order(numbers[starts], rows[starts]), np.diff(starts, append=len(numbers)))


def in_input_order(numbers: Array, rows: Array) -> Array:
    return numbers.astype(np.uint64) << np.uint64(40) | rows.astype(np.uint64)


def draw_splits(identities: Array, shares: dict[str, float], seed: int) -> tuple[list[str], Array]:
    """The splits' names, and for each record a position among them."""
    names = sorted(shares)  # not in the config's order, which must not matter
    bounds = np.cumsum([shares[name] for name in names])
    return names, np.searchsorted(bounds / bounds[-1], fractions_of(identities, f"split {seed}"), side="right")


def fractions_of(hashes: Array, purpose: str) -> Array:
    return (seeded(hashes, purpose) >> np.uint64(11)) / 2.0**53


def seeded(hashes: Array, purpose: str) -> Array:
    return _mix(hashes ^ np.uint64(xxh3_64_intdigest(purpose.encode())))


def _mix(words: Array) -> Array:
    """SplitMix64's finaliser. No hashing library takes a whole array at once."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
