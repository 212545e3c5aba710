"""The seeded hashes that decide a record's split and its place in the shuffle.

Changing any of this moves records between the splits of datasets that exist. A test pins the results.
"""

import re

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from shardwright.records.dtypes import Array
from shardwright.records.encoding.column import Column
from shardwright.records.errors import ConfigError
from shardwright.transforms.columns.batch import Batch
from shardwright.transforms.columns.text import spell
from shardwright.transforms.settings import TRAIN, Settings

_WHOLE_FLOAT = re.compile(rb"(-?\d+)\.0+")  # as pandas writes a column of ids once one is missing
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def hash_places(batch: Batch) -> Array:
    """A hash of each record's input and row."""
    inputs = [xxh3_64_intdigest(origin.key.encode(errors="surrogatepass")) for origin in batch.origins]
    return _mix(np.array(inputs, np.uint64)[batch.origin_of] + batch.rows.astype(np.uint64) * _GOLDEN)


def hash_values(column: Column) -> Array:
    """A hash of each scalar's text, so that 7, 7.0 and "7" agree and a widened dtype moves no record."""
    if isinstance(column.values, np.ndarray):
        distinct, indices = np.unique(column.values, return_inverse=True)
        texts = [spell(value).encode() for value in distinct.tolist()]
    else:
        coded = column.values.dictionary_encode()
        texts, indices = coded.dictionary.cast(pa.large_binary()).to_pylist(), coded.indices.to_numpy()
        texts = [match[1] if (match := _WHOLE_FLOAT.fullmatch(text)) else text for text in texts]
    return np.array([xxh3_64_intdigest(text) for text in texts], np.uint64)[indices]


def shuffle_keys(places: Array, seed: int) -> Array:
    return _seeded(places, f"shuffle {seed}")


def assign_splits(identities: Array, given: str | None, settings: Settings) -> tuple[list[str], Array]:
    """The splits' names, and for each record a position among them. `splits` divides only what would be train."""
    given = None if settings.source.ignore_splits else given
    if not settings.splits or given not in (None, TRAIN):
        if given in (settings.splits or ()):
            raise ConfigError(
                f"The input gives the split {given}, and `splits` names it too. `splits` divides the input's train "
                "split and keeps the others: use other names in it, remove it, or set `source.ignore_splits: true`."
            )
        return [given or TRAIN], np.zeros(len(identities), np.int64)
    names = sorted(settings.splits)  # not in the config's order, which must not matter
    shares = np.cumsum([settings.splits[name] for name in names])
    draws = (_seeded(identities, f"split {settings.seed}") >> np.uint64(11)) / 2.0**53
    return names, np.searchsorted(shares / shares[-1], draws, side="right")


def _seeded(hashes: Array, purpose: str) -> Array:
    return _mix(hashes ^ np.uint64(xxh3_64_intdigest(purpose.encode())))


def _mix(words: Array) -> Array:
    """SplitMix64's finaliser. No hashing library takes a whole array at once."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
