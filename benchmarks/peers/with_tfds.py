"""A TensorFlow Datasets builder. It always shuffles."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from inputs import kind_of, read_all

_DTYPES = {"float_list": np.float32, "int64_list": np.int64, "bytes_list": np.str_}


def main(workload: str, source: str, output: str) -> None:
    gcs_utils._is_gcs_disabled = True
    keys = [key for key in next(read_all(workload, source)) if not key.endswith("_shape")]

    class Bench(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            features = {key: tfds.features.Tensor(shape=(None,), dtype=_DTYPES[kind_of(key)]) for key in keys}
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, _: Any) -> Any:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[int, Any]]:
            # As arrays of objects: NumPy's own strings would lose the zero bytes at the end of a payload.
            dtypes = {key: object if kind_of(key) == "bytes_list" else _DTYPES[kind_of(key)] for key in keys}
            for number, record in enumerate(read_all(workload, source)):
                yield number, {key: np.array(record[key], dtypes[key]) for key in keys}

    tfds.disable_progress_bar()
    Bench(data_dir=output).download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
