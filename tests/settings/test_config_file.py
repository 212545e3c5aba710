import pytest

from shardwright.records import ConfigError
from shardwright.settings.config_file import read_config

START = "source: {format: jsonl, path: a}\noutput: out\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (START + "shufle: true", "line 3: `shufle` is not a known key. Did you mean `shuffle`?"),
        (
            START + "features:\n  x:\n    dtyp: int8",
            "line 5: `features.x.dtyp` is not a known key. Did you mean `dtype`?",
        ),
        (START + "limits: {record_sise: 1}", "Did you mean `record_size`?"),
        ('{\n\t"source": {"format": "npy", "path": "a"},\n\t"outptu": "o"\n}', "line 3: `outptu` is not a known key"),
        (START + "features: {x: flaot32}", "Did you mean 'float32'?"),
        (START + "features: {x: {dtype: float64, encoding: list}}", "would lose part of each float64"),
        (START + "features: {x: {dtype: string, shape: [2], encoding: raw}}", "Use `list` or `tensor`"),
        (START + "features: {x: {dtype: int8, shape: [1.5]}}", "a dimension is a size, null or a name"),
        (START + "features: {x: {dtype: int8, shape: [2]}, x_shape: int8}", "another `shape_key`"),
        (START + "features: {x: {dtype: int8, shape: [n]}, n: string}", "'n' names a dimension"),
        (START + "splits: {train: 0.8, test: 0.1}", "add up to 0.9"),
        (START + "splits: {a/b: 1}", "goes into file names"),
        (START + "max_rejects: 0.1", "a share such as 0.1%"),
        (START + "num_shards: 0", "line 3: num_shards: it should be greater than or equal to 1"),
        (START + "limits: {record_size: 3GiB}", "past 2GiB"),
        (START + "output: again", "line 3: `output` is given twice"),
        (START + "max_side: 5", "`max_side` does not apply to format jsonl"),
        ("source: {format: parqet, path: a}\noutput: o", "Did you mean 'parquet'?"),
        ("source: {format: csv, path: a, records: files}\noutput: o", "`records` does not apply to format csv"),
        ("source: {format: npy}\noutput: o", "either `path` or `columns`"),
        ("output: o", "`source` is missing"),
        ("output: o\nsource:\n  format:\xa0csv\n  path: a", "Line 3 has a no-break space"),
        ("source:\n\tpath: a", "Indent with spaces"),
        ("source: [", "not valid YAML"),
        ("source: !!python/name:os.system", "not valid YAML"),
        ("", "must hold keys and values"),
    ],
)
def test_a_mistake_is_named(project, text, expected):
    with pytest.raises(ConfigError) as caught:
        read_config(str(project.write("c.yaml", text)))
    assert expected in str(caught.value)
    assert "\n" not in str(caught.value)


def test_spellings_that_people_use(project):
    text = START + "features: {no: {dtype: int8, shape: [None, -1, null]}, 2020: int8}\ncompression: GZIP"
    settings = read_config(str(project.write("c.yaml", text)))
    assert (list(settings.features), settings.features["no"].shape) == (["no", "2020"], (None, None, None))
    assert (settings.compression, settings.dataset_name) == ("gzip", "out")


def test_overrides(project):
    path = str(project.write("c.yaml", START))
    settings = read_config(path, ["source.path=*.jsonl", "limits.record_size=2MB", "splits={a: 0.5, b: 0.5}"])
    assert (settings.source.path, settings.limits.record_size, list(settings.splits)) == (
        "*.jsonl",
        2_000_000,
        ["a", "b"],
    )
    with pytest.raises(ConfigError, match="--set sead=1: `sead` is not a known key"):
        read_config(path, ["sead=1"])
