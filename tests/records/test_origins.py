import numpy as np
import pyarrow as pa

from shardwright.records.origins import ORIGINS, format_origins, read_origins


def test_the_bytes_do_not_depend_on_how_the_records_arrived(tmp_path):
    numbers = np.arange(70_000)
    columns = {one.name: pa.array(numbers % 100).cast(one.type) for one in ORIGINS}
    table = pa.table(columns | {"file": [f"{number:070}" for number in numbers]}, ORIGINS)
    (path := tmp_path / "origins.parquet").write_bytes(format_origins(pa.Table.from_batches(table.to_batches(999))))
    assert path.read_bytes() == format_origins(table)
    assert read_origins(str(path)) == table
