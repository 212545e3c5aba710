"""Helpers that many tests share."""

import gzip
import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import ml_dtypes  # noqa: F401 (makes "bfloat16" a NumPy dtype)
import numpy as np
import pytest
import tensorflow as tf

from shardwright.pipeline import build

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("shardwright"))


def public_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    return path


def shardwright(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


class Project:
    """A folder with inputs, a config and an output."""

    workers = 1  # a tiny input is one piece of work

    def __init__(self, folder):
        self.folder, self.output = Path(folder), Path(folder) / "out"

    def path(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def write(self, name, content):
        self.path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    def jsonl(self, records, name="data.jsonl"):
        return self.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def config(self, format="jsonl", path="data.jsonl", source=None, **settings):
        source = {"format": format, **({"path": path} if path else {}), **(source or {})}
        source = format if isinstance(format, list) else source
        fields = {"name": "set", "source": source, "shuffle": False, "output": "out", **settings}
        return self.write("config.json", json.dumps(fields, default=str))

    def build(self, *arguments, flags=None, limit=None, **settings):
        flags = flags or [f"--direct_num_workers={self.workers}"]
        return Dataset(build(self.config(*arguments, **settings), flags, limit=limit))


class Dataset:
    """A published version, read as docs/format.md says and with none of the package's code."""

    def __init__(self, result):
        self.result, self.folder = result, Path(result.path)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.features = self.manifest["schema"]["features"]

    def kind(self, name):
        return self.features[name]["dtype"], self.features[name]["shape"]

    def shards(self, split="train"):
        return [self.folder / shard["file"] for shard in self.manifest["splits"][split]["shards"]]

    def records(self, split="train"):
        unpack = {"none": bytes, "gzip": gzip.decompress, "zlib": zlib.decompress}[self.manifest["compression"]]
        found = [message for shard in self.shards(split) for message in messages_in(unpack(shard.read_bytes()))]
        return [decode_example(message, self.features) for message in found]

    def column(self, name, split="train"):
        return [record[name].tolist() if name in record else None for record in self.records(split)]

    def listed(self, name="rejects"):
        return [json.loads(line) for line in (self.folder / "rejects" / f"{name}.jsonl").read_text().splitlines()]


def messages_in(content):
    position = 0
    while position < len(content):
        (length,) = struct.unpack_from("<Q", content, position)
        yield content[position + 12 : position + 12 + length]
        position += length + 16


def decode_example(message, features):
    stored, record = tf.train.Example.FromString(message).features.feature, {}
    for name, feature in features.items():
        if feature["keys"]["values"] not in stored:
            continue
        entry = stored[feature["keys"]["values"]]
        values = list(getattr(entry, entry.WhichOneof("kind")).value)
        shape = list(stored[feature["keys"]["shape"]].int64_list.value) if feature["keys"]["shape"] else []
        dtype = np.dtype(object if feature["dtype"] in ("string", "bytes") else feature["dtype"])
        if feature["encoding"] == "tensor":
            record[name] = np.asarray(tf.io.parse_tensor(values[0], tf.as_dtype(dtype)).numpy(), dtype)
        elif feature["encoding"] == "raw" and dtype.kind != "O":
            record[name] = np.frombuffer(values[0], dtype).reshape(shape)
        else:
            wide = object if dtype.kind == "O" else np.float32 if entry.HasField("float_list") else np.int64
            with np.errstate(invalid="ignore"):
                record[name] = np.array(values, wide).astype(dtype).reshape(shape)
    return record


def assert_same(found, expected):
    """The same shape, dtype and bits."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    if expected.dtype.kind in "OS":
        assert found.tolist() == expected.tolist()
    else:
        assert found.dtype == expected.dtype.newbyteorder("=")
        assert found.tobytes() == expected.astype(found.dtype).tobytes()
