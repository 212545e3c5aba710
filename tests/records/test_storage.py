import itertools
import os
import re
import sys

import pytest
import xxhash

from shardwright.records import storage
from shardwright.records.storage.finding import natural_order


def test_fingerprints_are_as_the_format_says(tmp_path, monkeypatch):
    monkeypatch.setattr(storage.checksums, "CHUNK_BYTES", 4)
    monkeypatch.setattr(storage.checksums, "PART_BYTES", 8)
    path, content = tmp_path / "input", b"0123456789abcdefXYZ"
    for size in (0, 3, 8):
        path.write_bytes(content[:size])
        assert storage.fingerprint(str(path), size) == f"xxh3-128:{xxhash.xxh3_128_hexdigest(content[:size])}"
    path.write_bytes(content)
    parts = b"".join(map(xxhash.xxh3_128_digest, (b"01234567", b"89abcdef", b"XYZ")))
    assert storage.fingerprint(str(path), len(content)) == f"xxh3-128-parts:{xxhash.xxh3_128_hexdigest(parts)}"
    assert storage.fingerprint_of(content) == storage.fingerprint(str(path), len(content))


def test_natural_order_is_that_of_texts_and_numbers_in_turn():
    def pieces(name):
        return [int(one) if at % 2 else one for at, one in enumerate(re.split(r"(\d+)", name))], name

    names = ["".join(some) for length in range(5) for some in itertools.product("a/-019", repeat=length)]
    assert sorted(names, key=natural_order) == sorted(names, key=pieces)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked")
def test_only_a_part_of_a_local_file_is_read_ahead(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _, start, size, __: asked.append((start, size)))
    (tmp_path / "a").write_bytes(bytes(9))
    for path, size in ((f"{tmp_path}/a", 5), (f"{tmp_path}/a", 0), (f"{tmp_path}/missing", 6), ("s3://bucket/a", 7)):
        storage.read_ahead(path, 2, size)
    assert asked == [(2, 5)]  # to the kernel, a size of 0 means all the rest
