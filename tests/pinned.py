"""The SHA-256 of every shard that the configs in `configs/` give. To pin them anew: python tests/pinned.py"""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

from shardwright.pipeline import build

CONFIGS = Path(__file__).parent.parent / "configs"
FILE = Path(__file__).with_name("fixtures") / "shard-hashes.json"
NAMES = sorted(config.stem for config in CONFIGS.glob("*.yaml"))


def shard_hashes(name, folder, flags=None):
    """Of one config, built from a copy in `folder`."""
    copy = shutil.copytree(CONFIGS, Path(folder) / name / "configs")
    version = Path(build(copy / f"{name}.yaml", flags).path)
    shards = sorted(version.glob("*.tfrecord-*"))
    return {shard.name: hashlib.sha256(shard.read_bytes()).hexdigest() for shard in shards}


def pinned_hashes(name):
    return json.loads(FILE.read_text())[name]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        FILE.write_text(json.dumps({name: shard_hashes(name, scratch) for name in NAMES}, indent=1) + "\n")
