"""Tables whose log says which files and rows count."""

import json
import struct
import sys
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from shardwright.records import ConfigError, DataError

pytestmark = pytest.mark.long


def part(project, name, *values):
    if name.endswith(".csv"):
        return project.write(name, "x\n" + "\n".join(map(str, values)))
    pq.write_table(pa.table({"x": list(values)}), project.path(name))
    return project.path(name)


def delta_by_hand(project, add, *, features=(), field=None):
    """A table of the numbers 0 to 19, in a file whose folder is no partition's."""
    pq.write_table(pa.table({"x": range(20), "_row-id": range(20)}), path := project.path("t/ab/a b.parquet"), 7)
    fields = [{"name": "x", "type": "long", "nullable": True, "metadata": field or {}}]
    fields.append({"name": "day", "type": "date", "nullable": True, "metadata": {}})
    metadata = {"id": "0", "format": {"provider": "parquet", "options": {}}, "partitionColumns": ["day"]}
    metadata |= {"schemaString": json.dumps({"type": "struct", "fields": fields}), "configuration": {}}
    add = {"path": "ab/a%20b.parquet", "size": path.stat().st_size, "modificationTime": 0, "dataChange": True} | add
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    actions = {"protocol": protocol, "metaData": metadata, "add": add | {"partitionValues": {"day": "2024-01-02"}}}
    project.jsonl([{name: action} for name, action in actions.items()], f"t/_delta_log/{0:020}.json")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("lake/t", [3, 4, 5, 6, 7, 8, 9]),
        ("lake", [3, 4, 5, 6, 7, 8, 9]),
        ("lake/**/*.parquet", [3, 4, 5, 6, 7, 8, 9]),
        ("lake/t/kind=odd", [3, 5, 7, 9]),
        ("lake/t/kind=e*/*", [4, 6, 8]),
    ],
)
def test_deleted_rows_of_a_delta_table(project, path, expected):
    table = project.path("lake/t")
    write_deltalake(table, pa.table({"x": range(10), "kind": ["even", "odd"] * 5}), partition_by="kind")
    DeltaTable(table).delete("x < 3")
    part(project, "lake/t/kind=odd/uncommitted.parquet", 99)
    dataset = project.build("parquet", path)
    assert sorted(dataset.column("x")) == expected and not dataset.result.warnings
    assert dataset.column("kind") == [[b"even", b"odd"][x % 2] for x in dataset.column("x")]


def test_a_rebuild_after_a_delete_and_a_checkpoint(project, incremental):
    for start in (0, 5):
        write_deltalake(project.path("t"), pa.table({"x": range(start, start + 5)}), mode="append")
    assert project.build("parquet", "t").result.records == {"train": 10}
    DeltaTable(project.path("t")).create_checkpoint()
    DeltaTable(project.path("t")).delete("x < 3")
    project.path("t").rename(project.path("100%20 [moved]"))
    assert sorted(project.build("parquet", "100%20 [moved]").column("x")) == [3, 4, 5, 6, 7, 8, 9]


def test_deletion_vectors_and_partitions_from_the_log(project, incremental):
    for deleted in ([], [0, 8, 9], [0, 7, 8, 9, 10, 11, 12, 13]):
        bitmap = struct.pack(
            f"<IQIIIHHI{len(deleted)}H", 1681511377, 1, 0, 12346, 1, 0, max(0, len(deleted) - 1), 16, *deleted
        )
        content = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        project.write("t/deletion_vector_00000000-0000-0000-0000-000000000000.bin", content)
        vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap)}
        add = {"deletionVector": vector | {"cardinality": len(deleted)}} if deleted else {}
        delta_by_hand(project, add | {"stats": '{"numRecords": 20}'}, features=["deletionVectors"])
        dataset = project.build("parquet", "t")
        assert dataset.column("x") == [x for x in range(20) if x not in deleted]
        assert (set(dataset.column("day")), list(dataset.features)) == ({b"2024-01-02"}, ["x", "day"])


@pytest.mark.parametrize(
    ("add", "field", "message"),
    [
        ({}, {"delta.columnMapping.physicalName": "col-1", "delta.columnMapping.id": 1}, "(?i)column ?mapping"),
        ({"path": "gone.parquet"}, None, "lists t/gone.parquet, which is not in it"),
        ({"size": "large"}, None, "Delta log cannot be read"),
    ],
)
def test_delta_tables_that_are_refused(project, add, field, message):
    delta_by_hand(project, add, field=field)
    with pytest.raises(DataError, match=message):
        project.build("parquet", "t")


def test_delta_without_its_extra(project, monkeypatch):
    delta_by_hand(project, {})
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ConfigError, match=r"pip install '.\[delta\]'"):
        project.build("parquet", "t")


@pytest.mark.parametrize(
    ("data", "log", "kind", "name"),
    [
        ("data/day=1/a.parquet", "metadata/v1.metadata.json", "Iceberg", "metadata"),
        ("2024/01/a.parquet", ".hoodie/hoodie.properties", "Hudi", ".hoodie"),
        ("delta_0000001_0000001_0000/a.parquet", "base_0000000/_orc_acid_version", "Hive", "acid"),
    ],
)
def test_other_logs_are_refused_by_name(project, data, log, kind, name):
    path = part(project, f"lake/t/{data}", 1)
    project.write(f"lake/t/{log}", "{}")
    for given in ("lake", "lake/t/**/*.parquet", path.parent, path):
        with pytest.raises(DataError, match=rf"lake/t: .*{kind}.*source.ignore: .*{name}"):
            project.build("parquet", given)
    assert project.build("parquet", "lake", {"ignore": name}).column("x") == [1]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_streams_uncommitted_files(project, format):
    for number in range(4):
        part(project, f"t/day=1/part-{number}.{format}", number)
    for name, numbers in {"8": [3], "9.compact": [0, 1], "10": [2]}.items():
        entries = [{"path": f"hdfs://old/t/day=1/part-{number}.{format}", "action": "add"} for number in numbers]
        project.write(f"t/_spark_metadata/{name}", "\n".join(["v1", *map(json.dumps, entries)]))
    for path in ("t", "t/day=1"):
        assert project.build(format, path).column("x") == [0, 1, 2]
    project.path(f"t/day=1/part-1.{format}").unlink()
    with pytest.raises(DataError, match="lists t/part-1"):
        project.build(format, "t")


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_the_commits_of_databricks(project, format):
    names = [f"part-0-tid-{write}-{number}.{format}" for number, write in enumerate([10, 11, 12, 12, 13])]
    for number, name in enumerate(names):
        part(project, f"t/{name}", number)
    project.write("t/_committed_12", json.dumps({"added": [names[2]], "removed": [names[1]]}))
    project.write("t/_started_13", "")
    assert project.build(format, "t").column("x") == [0, 2]
    part(project, f"t/stray.{format}", 9)
    with pytest.raises(DataError, match=r"stray.*do not list it"):
        project.build(format, "t")
