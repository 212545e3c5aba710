from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest

from shardwright.sources.images.keys import by_hash


@pytest.mark.parametrize(("rows", "groups"), [(1, 1), (16_000, 1), (70_000, 4), (500_000, 11)])
def test_groups_grow_as_the_root_of_the_rows_and_keep_equal_hashes_together(tmp_path, rows, groups):
    context = SimpleNamespace(new_scratch=lambda _: str(tmp_path / uuid4().hex))
    table = pa.table({"hash": np.random.default_rng(0).integers(0, 1000, rows, np.uint64), "at": np.arange(rows)})
    found = list(by_hash(context, (table[at : at + 1000] for at in range(0, rows, 1000)), rows))
    assert len(found) == groups and max(map(len, found)) < 1.1 * rows / groups
    assert sum(len(one["hash"].unique()) for one in found) == len(table["hash"].unique())
    assert all(one == one.sort_by("at") for one in found) and pa.concat_tables(found).sort_by("at") == table
