"""`make demo`: builds two example datasets, validates them, and reads a batch of each."""

import os
import subprocess
import sys
from pathlib import Path

from shardwright.records import load

ROOT = Path(__file__).parent.parent
EXAMPLES = {"shapes": ["bbox", "image/object/class/label"], "sequences": ["pitch", "phoneme"]}


def shardwright(*arguments: str) -> None:
    print(f"\n$ shardwright {' '.join(arguments)}", flush=True)
    subprocess.run([Path(sys.executable).with_name("shardwright"), *arguments], cwd=ROOT, check=True)


def main() -> None:
    for name in EXAMPLES:
        shardwright("build", f"configs/{name}.yaml")
        shardwright("validate", f"out/{name}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name, features in EXAMPLES.items():
        batch = next(iter(load(ROOT / "out" / name, "train", batch_size=4, features=features)))
        print(f'\n>>> next(iter(load("out/{name}", "train", batch_size=4, features={features})))')
        for key, tensor in batch.items():
            print(f"{key}: {tensor.dtype.name} {tensor.shape}")
    print(f"\nThe datasets are in {' and '.join(str(ROOT / 'out' / name) for name in EXAMPLES)}, with reports.")


if __name__ == "__main__":
    main()
