import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shardwright.pipeline import write
from shardwright.records import ConfigError, DataError, Records, load
from support import Dataset, assert_same

FEATURES = {
    "id": "int64",
    "bbox": {"dtype": "float32", "shape": ["boxes", 4]},
    "grid": {"dtype": "int16", "shape": [None, None], "encoding": "tensor"},
    "any": {"dtype": "uint8", "shape": "any"},
    "words": {"dtype": "string", "shape": [None]},
    "rare": {"dtype": "float64", "shape": [None], "optional": True},
    "caption": {"dtype": "string", "optional": True},
}


def written(output, **settings):
    records = (
        {"id": n, "bbox": np.full((n % 3, 4), n), "grid": np.full((n % 2, n % 4), -n), "words": ["é"] * (n % 3)}
        | {"any": np.ones((2, 3)[: n % 3])}
        | ({"rare": [n / 3], "caption": "a\0"} if n % 2 else {})
        for n in range(23)
    )
    return Dataset(write(records, output, features=FEATURES, shuffle=False, num_shards=4, **settings))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return written(tmp_path_factory.mktemp("records")).folder


def ids(records):
    return [int(record["id"]) for record in records]


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_same(found[name], expected[name])


def test_it_is_a_sequence(folder):
    records = Records(folder.parent, "train")
    assert ids(records) == ids(records[n] for n in np.arange(len(records))) == list(range(23))
    assert ids([records[-1], *records[5:12:3]]) == [22, 5, 8, 11]
    with pytest.raises(IndexError, match="23 records"):
        records[23]
    assert Records(folder, features=["id"])[3].keys() == {"id"}
    assert [n for part in range(3) for n in ids(Records(folder, part=(part, 3))[:])] == list(range(23))
    with pytest.raises(ConfigError, match="train"):
        Records(folder, "trian")


def test_records_are_those_of_load(folder):
    for ours, theirs in zip(Records(folder), load(folder, "train").as_numpy_iterator(), strict=True):
        assert_alike(ours, theirs)


@pytest.mark.parametrize("options", [{}, {"padding": "lengths"}, {"pad_to": 5}, {"pad_to": 1, "truncate": True}])
def test_batches_are_those_of_load(folder, options):
    records = Records(folder)
    for number, batch in enumerate(load(folder, "train", batch_size=5, **options).as_numpy_iterator()):
        assert_alike(records.collate(records[5 * number : 5 * number + 5], **options), batch)


def test_a_record_that_does_not_fit_pad_to(folder):
    with pytest.raises(ConfigError, match="bbox has the size 2"):
        (records := Records(folder, features=["bbox"])).collate(records[:3], pad_to=1)


def test_it_is_shared_by_pickles_threads_and_forks(folder):
    records, order = Records(folder), [n * 7 % 23 for n in range(500)]
    assert ids(pickle.loads(pickle.dumps(records))[:]) == ids(records[:])
    with ThreadPoolExecutor(4) as pool:
        assert ids(pool.map(records.__getitem__, order)) == order
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=lambda: sys.exit(ids(records[n] for n in order) != order)) for _ in range(2)]
    for child in children:
        child.start()
    assert ids(records[n] for n in order) == order
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0]


def test_it_imports_neither_tensorflow_nor_beam(folder):
    code = "import sys; from shardwright.records import Records; r = Records(sys.argv[1]); r.collate([r[3], *r]);"
    code += "sys.exit(any(name in sys.modules for name in ('tensorflow', 'apache_beam')))"
    assert subprocess.run([sys.executable, "-c", code, folder]).returncode == 0


def test_large_records_are_iterated_in_order_and_in_parts(project):
    write(({"id": n, "x": bytes(20_000)} for n in range(7)), project.output, shuffle=False, num_shards=2)
    assert [ids(Records(project.output, part=(part, 3))) for part in range(3)] == [[0, 1], [2, 3], [4, 5, 6]]


def test_compressed_shards_are_read_in_order_only(project):
    records = Records(written(project.output, compression="gzip").folder)
    assert ids(records) == list(range(23))
    with pytest.raises(ConfigError, match=r"only be read in order.*compression: none"):
        records[0]


def test_damage_to_any_byte_of_a_record_or_to_the_index_is_noticed(project):
    dataset = written(project.output)
    shard, index = (
        dataset.shards()[0],
        dataset.folder / dataset.manifest["splits"]["train"]["shards"][0]["index"]["file"],
    )
    sound, size = shard.read_bytes(), int(index.read_text().split()[1])
    for position in range(size):
        shard.write_bytes(sound[:position] + bytes([sound[position] ^ 4]) + sound[position + 1 :])
        records = Records(dataset.folder)
        for read in (records.__getitem__, lambda _, records=records: list(records)):
            with pytest.raises(DataError, match=shard.name):
                read(0)
        assert ids([records[1]]) == [1]
    shard.write_bytes(sound)
    index.write_text("".join(reversed(index.read_text().splitlines(keepends=True))))
    with pytest.raises(DataError, match="index"):
        Records(dataset.folder)[0]
