"""JSON Lines and CSV."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.columns.batch import Batch, Origin
from shardwright.columns.from_arrow import add_arrow_columns
from shardwright.columns.from_objects import add_records
from shardwright.columns.selection import Selection
from shardwright.records import DataError
from shardwright.sources.csv.reader import _has_only_plain_quotes, _is_well_quoted
from shardwright.sources.jsonl.reader import parse_with_arrow


def test_a_bad_line_rejects_itself_alone(project, small_ranges):
    good = b'{"x": 1}\r\n' * 100
    project.write(
        "a.gz",
        gzip.compress(b"\xef\xbb\xbf" + good + b'\n{"x": \n[1]\n{"x": "\xff"}\n{"x": 1e999}\n' + good + b'{"x": 2}'),
    )
    dataset = project.build(path="a.gz", max_rejects=4)
    assert dataset.column("x") == [1] * 200 + [2]
    reasons = [(one["row"], one["reason"]) for one in dataset.listed()]
    assert reasons == [(102, "not JSON"), (103, "not an object"), (104, "not UTF-8"), (105, "not JSON")]


def test_dates_and_nan_stay_as_they_are(project):
    project.write("data.jsonl", '{"day": "2024-01-02", "x": NaN}\n{"day": "2024-01-02 03:04:05", "x": -0.0}\n')
    dataset = project.build()
    assert dataset.column("day") == [b"2024-01-02", b"2024-01-02 03:04:05"]
    assert str(dataset.column("x")) == "[nan, -0.0]"


@pytest.mark.parametrize(("format", "header", "line"), [("jsonl", "", '{"x": "%s"}\n'), ("csv", "x\n", '"%s"\n')])
def test_long_lines_are_kept_up_to_the_limit(project, small_ranges, format, header, line):
    project.write("a", header + "".join(line % ("a" * size) for size in (1, 1000, 5000, 1990, 2)))
    dataset = project.build(format, "a", limits={"record_size": 2000}, max_rejects=2)
    assert list(map(len, dataset.column("x"))) == [1, 1000, 2]
    assert [(one["row"] - len(header) // 2, one["reason"]) for one in dataset.listed()] == [
        (3, "too large"),
        (4, "too large"),
    ]


def test_a_gzip_file_that_is_cut_short(project):
    project.write("a.gz", gzip.compress(b'{"x": 1}\n')[:-1])
    with pytest.raises(DataError, match="damaged or cut short"):
        project.build(path="a.gz")


LEAVES = [
    st.integers(-(2**64), 2**64),
    st.integers(-5, 5),
    st.floats(),
    st.floats(-9, 9) | st.integers(-5, 5),
    st.booleans(),
    st.text(max_size=3),
]
COLUMNS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        inner.map(lambda one: st.lists(one, max_size=2))
        | inner.map(lambda one: st.fixed_dictionaries({"k": one}))
        | inner.map(lambda one: one | st.none())
    ),
    max_leaves=3,
)


def non_empty_values(batch):
    faulty = {fault.position for fault in batch.faults}
    return faulty, {
        (name, row): (
            part.shape_of(entry),
            [
                repr(value + 0.0 if type(value) is int and abs(value) < 2**53 else value)
                for value in part.take(np.array([entry])).values.tolist()
            ],
        )
        for name, parts in batch.columns.items()
        for part in parts
        for entry, row in enumerate(part.rows.tolist())
        if part.counts[entry] and row not in faulty
    }


@given(COLUMNS.flatmap(lambda column: st.lists(column, min_size=1, max_size=4)))
def test_the_quick_json_parser_agrees_with_pythons(values):
    text = "".join(json.dumps({"x": value}) + "\n" for value in values)
    table = parse_with_arrow(text.encode())
    if table is not None:
        quick, careful = (Batch.of(Origin("a", "a", "line"), np.arange(len(values)), None) for _ in range(2))
        add_arrow_columns(quick, table, Selection(frozenset()))
        add_records(careful, enumerate(map(json.loads, text.splitlines())), Selection(frozenset()))
        assert non_empty_values(quick) == non_empty_values(careful)


@settings(max_examples=500)
@given(st.lists(st.sampled_from([b'"', b'"', b'""', b",", b"\n", b"\r\n", b"a", b'"a"'])).map(b"".join))
def test_the_quick_look_at_quotes_accepts_only_what_the_grammar_does(text):
    assert not _has_only_plain_quotes(text, ",") or _is_well_quoted(text, ",")
    assert _has_only_plain_quotes(b'a,"b ""c"",\n",""\r\n', ",")


CELLS = {
    "int": (["1", "-2", ""], "int64", [1, -2, None]),
    "float": (["1", "4.3", "1e3"], "float64", [1, 4.3, 1000]),
    "spaced": ([" 1", "+2 ", "3"], "int64", [1, 2, 3]),
    "exact": (["1", "2", "9007199254740993"], "int64", [1, 2, 2**53 + 1]),
    "huge": (["1", "2", str(2**63)], "uint64", [1, 2, 2**63]),
    "bool": (["true", "False", "TRUE"], "bool", [True, False, True]),
    "zip": (["10115", "20095", "01067"], "string", [b"10115", b"20095", b"01067"]),
    "hex": (["1", "2", "0x10"], "string", [b"1", b"2", b"0x10"]),
    "long": (["1", "2", "1" * 25], "string", [b"1", b"2", b"1" * 25]),
    "inexact": (["0.5", "2", "9007199254740993"], "string", [b"0.5", b"2", b"9007199254740993"]),
    "late word": (["1.50", "2", "n"], "string", [b"1.50", b"2", b"n"]),
}


def test_a_csv_column_takes_the_dtype_that_holds_all_its_cells(project, small_ranges):
    rows = [0] * 30 + [1] * 30 + [2]
    project.write(
        "a.csv", "\n".join([",".join(CELLS), *(",".join(cells[row] for cells, _, _ in CELLS.values()) for row in rows)])
    )
    dataset = project.build("csv", "a.csv")
    for name, (_, dtype, values) in CELLS.items():
        assert (dataset.kind(name)[0], dataset.column(name)) == (dtype, [values[row] for row in rows])
    assert any("late word is stored as text" in warning for warning in dataset.result.warnings)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_quoted_line_breaks_across_ranges(project, small_ranges, delimiter):
    random, text = np.random.default_rng(0), io.StringIO()
    cells = ["a" + "".join(random.choice(list('é"\n\r,; \tx'), random.integers(40))) for _ in range(300)]
    csv.writer(text, delimiter=delimiter).writerows([["id", "text"], *enumerate(cells)])
    project.write("a.csv", text.getvalue() + f'300{delimiter}a 5" nail\n301{delimiter}"last\nline"')
    dataset = project.build("csv", "a.csv", {"quotes": True} if delimiter == "\t" else {})
    assert dataset.column("text") == [cell.encode() for cell in [*cells, 'a 5" nail', "last\nline"]]
    assert dataset.column("id") == list(range(302))


def test_a_bad_csv_row_is_rejected_by_its_line(project):
    project.write("a.csv", b'x,y\n"[1,\n2]",a\n\n[3]\n[4],\xff\n[5,a,b\n[oops],a\n[],b\n')
    dataset = project.build(
        "csv", "a.csv", features={"x": {"dtype": "int8", "shape": [None]}, "y": "string"}, max_rejects=4
    )
    assert dataset.column("x") == [[1, 2], []]
    assert [(one["row"], one["reason"]) for one in dataset.listed()] == [
        (5, "wrong number of cells"),
        (6, "not UTF-8"),
        (7, "wrong number of cells"),
        (8, "not a list"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3: a quote is opened"),
        ('x,y\n1,"a', "line 2: a quote is opened"),
        ("x,x\n1,2\n", "'x' twice"),
        ("", "no record"),
        ("x,y", "no record"),
    ],
)
def test_a_csv_that_cannot_be_read(project, text, expected):
    project.write("a.csv", text)
    with pytest.raises(DataError, match=expected):
        project.build("csv", "a.csv")


def test_quotes_that_are_plain_text_are_not_misread(project):
    texts = ['"Great film', "boring", 'he said no"', '"Jaws" is good', "fine"]
    project.write("a.tsv", "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    dataset = project.build("csv", "a.tsv", max_rejects=2)
    assert [(one["row"], one["reason"]) for one in dataset.listed()] == [(2, "stray quote"), (5, "stray quote")]
    assert project.build("csv", "a.tsv", {"quotes": False}).column("text") == [text.encode() for text in texts]
