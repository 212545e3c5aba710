"""Files as people save them give the records of a clean one, or a message that names the key that settles it."""

import codecs
import csv
import datetime
import decimal
import gzip
import io
import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pictures import TEXT, noise
from shardwright.pipeline import build
from shardwright.records import DataError
from support import Dataset

ROWS = [
    ["id", "name", "price", "count"],
    ["007", "Zoë, jr.", "1234.5", "3"],
    ["012", 'say "NA"\nagain', "-0.25", ""],
    ["130", "NA", "7", "1200"],
]
CLEAN = {
    "id": [b"007", b"012", b"130"],
    "name": ["Zoë, jr.".encode(), b'say "NA"\nagain', b"NA"],
    "price": [1234.5, -0.25, 7],
    "count": [3, None, 1200],
}


def table(rows=ROWS, delimiter=",", ending="\n", **cells):
    text = io.StringIO()
    changed = ([cells.get(cell, cell) for cell in row] for row in rows)
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(changed)
    return text.getvalue()


GERMAN = {"1234.5": "1.234,5", "-0.25": "-0,25", "1200": "1.200"}
TABLES = {
    "BOM and CRLF": (table(ending="\r\n").encode("utf-8-sig"), {}),
    "Excel's Unicode text": (table(delimiter="\t").encode("utf-16"), {}),
    "packed UTF-16": (gzip.compress(codecs.BOM_UTF16_BE + table().encode("utf-16-be")), {}),
    "a code page": (table().encode("cp1252"), {"encoding": "cp1252"}),
    "decimal commas": (table(delimiter=";", **GERMAN), {}),
    "decimal commas between tabs": (table(delimiter="\t", **GERMAN), {"decimal": ","}),
    "thousands": (table(**{"1234.5": "1,234.5", "1200": "1\u202f200"}), {"decimal": "."}),
    "Excel's first line": ("sep=|\n" + table(delimiter="|"), {}),
    "a title": ("Sales, by name\n\n" + table(delimiter=";"), {}),
    "a padded title": (table([["Sales", "", "", ""], ["Exported", "today", "", ""], *ROWS]), {}),
    "a stated header": ("a,b,c,d\n" + table(), {"header_line": 2}),
    "no header": (table(ROWS[1:]), {"names": ROWS[0]}),
    "empty rows": (table([*ROWS[:2], [""] * 4, [], ["  "], *ROWS[2:], [""] * 4]), {}),
    "a delimiter at the end": (table([[*row, ""] for row in ROWS]), {}),
    "spaces": (
        'id, name, price, count\n007, "Zoë, jr.", 1234.5, 3\n012, "say ""NA""\nagain", -0.25, \n130, NA, 7, 1200',
        {},
    ),
    "NA among numbers": (table(**{"": "NA"}), {}),
    "a stated missing value": (table(**{"": "-999"}), {"missing": -999}),
}


def columns_of(dataset):
    return {name: dataset.column(name) for name in dataset.features}


@pytest.mark.parametrize("case", TABLES)
def test_a_table(project, case):
    content, source = TABLES[case]
    project.write("t.csv", content)
    dataset = project.build("csv", "t.csv", source)
    assert columns_of(dataset) == CLEAN
    assert (dataset.result.warnings, "title above a header" in dataset.result.passed_over) == ([], "title" in case)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("id\tcity, state\n1\ta, b\n", {"id": [1], "city, state": [b"a, b"]}),
        ("a, b;c, d\ne, f;1,5\ng, h;2,5\n", {"a, b": [b"e, f", b"g, h"], "c, d": [1.5, 2.5]}),
        ("a,\tb\n1,\t2\n", {"a": [1], "b": [2]}),
        ("tags\na;b\nc\ne;f\n", {"tags": [b"a;b", b"c", b"e;f"]}),
        ("My export\na;b\nc;d\ne;f\n", {"a": [b"c", b"e"], "b": [b"d", b"f"]}),
        ("Export,,\na,b,c\nd,e,f\ng,h,i\n", {"a": [b"d", b"g"], "b": [b"e", b"h"], "c": [b"f", b"i"]}),
        ("Export,\na,b\nc,NA\nd,2\n", {"a": [b"c", b"d"], "b": [None, 2]}),
        ("a;b\n3,7;0.5\n1,5;1.125\n", {"a": [3.7, 1.5], "b": [0.5, 1.125]}),
        ("a;b\n0.5;1.125\n", {"a": [0.5], "b": [1.125]}),
        ("0,1\n0,1\n5,6\n", {"0": [0, 5], "1": [1, 6]}),
        (",0\n0,7\n", {"column_1": [0], "0": [7]}),
        ("land,1990,2000,2005\na,1,2,3\n", {"land": [b"a"], "1990": [1], "2000": [2], "2005": [3]}),
        ("id,10,20,50\n1,2,3,4\n", {"id": [1], "10": [2], "20": [3], "50": [4]}),
    ],
)
def test_where_the_first_line_misleads(project, content, columns):
    project.write("t.csv", content)
    dataset = project.build("csv", "t.csv")
    assert (columns_of(dataset), dataset.result.warnings) == (columns, [])


@pytest.mark.parametrize(
    ("content", "delimiter"),
    [("x y\n1 a\n2.5 b\n", " "), ("   x  y\r\n   1  a \r\n 2.5  b\r\n", " "), ("x\x01y\n1\x01a\n2.5\x01b\n", "\x01")],
)
def test_a_rare_delimiter_is_named(project, content, delimiter):
    project.write("t.csv", content)
    with pytest.raises(DataError, match=r"as often in each row.*source\.delimiter"):
        project.build("csv", "t.csv")
    assert columns_of(project.build("csv", "t.csv", {"delimiter": delimiter})) == {"x": [1, 2.5], "y": [b"a", b"b"]}


def test_the_files_of_a_source_share_their_decimal_mark(project):
    for number in range(12):
        project.write(f"t/{number}.csv", "x;y\n1.234;a\n7;a\n")
    project.write("t/12.csv", "x;y\n1,5;a\n")
    assert project.build("csv", "t").column("x") == [1234, 7] * 12 + [1.5]


def test_another_table_among_many_files_is_refused(project):
    for number in range(12):
        project.write(f"t/{number}.csv", "x,y\n1,a\n")
    project.write("t/names.csv", "code,name\n1,b\n")
    with pytest.raises(DataError, match=r"t/names\.csv shares no column with that of t/0\.csv.*source\.ignore"):
        project.build("csv", "t")
    assert columns_of(project.build("csv", "t", {"ignore": "names.csv"})) == {"x": [1] * 12, "y": [b"a"] * 12}


def test_a_stated_missing_number_in_any_spelling(project):
    project.write("t.csv", "x;y\n-999.0;é\n-999,00;a\n-9990;a\n-99,90;a\n2,5;a\n")
    dataset = project.build("csv", "t.csv", {"missing": [-999, -99.9, "é"]})
    assert columns_of(dataset) == {"x": [None, None, -9990, None, 2.5], "y": [None, *[b"a"] * 4]}


def test_headers_in_another_case_are_one_column(project):
    project.write("t/1.csv", "Image Id,x\n1,2\n")
    project.write("t/2.csv", "X , image_id\n4,3\n")
    assert columns_of(project.build("csv", "t")) == {"Image Id": [1, 3], "x": [2, 4]}
    assert columns_of(project.build("csv", "t", features={"image_id": "int8"})) == {"image_id": [1, 3]}


@pytest.mark.parametrize(
    ("content", "settings", "key"),
    [
        (table().encode("cp1252"), {}, "source.encoding"),
        ("é,b\n1,2".encode("cp1252"), {}, "source.encoding"),
        (table().encode("utf-16-le"), {}, "source.encoding"),
        ('x\n"1,234"\n', {"features": {"x": "float32"}}, "source.decimal"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", {}, "source.names"),
        ("a.jpg,cat,1\nb.jpg,dog,2\n", {}, "source.names"),
        ("lat;price\n52.520;1,5\n48.137;2,5\n", {}, "source.decimal"),
        ("1,31,2500\n7,3,12\n", {}, "source.names"),
        ("0,good,film,here\n1,bad,film,there\n", {}, "source.names"),
        ("Alien,1979\nHeat,1995\n", {}, "source.names"),
        ("n;name\n1.200;a\n950;b\n", {}, "source.decimal"),
        ("tags\na;b\nc;d\ne;f\n", {}, "source.delimiter"),
        ("x\n1,5\n2,5\n", {}, "source.delimiter"),
        ("Sales\na,b\nc,d\n", {}, "source.header_line"),
        ("day\n31/01/2024\n01/02/2024\n", {"last": {"day": 1}}, "Write dates as 2024-01-31"),
    ],
)
def test_what_is_ambiguous_is_refused(project, content, settings, key):
    project.write("t.csv", content)
    with pytest.raises(DataError, match=key):
        project.build("csv", "t.csv", **settings)


def test_line_numbers_count_the_title_and_empty_rows(project):
    project.write("t.csv", "Title\n\nx,y\n1,2\n,\nbad,3\n".encode("utf-16"))
    assert project.build("csv", "t.csv", features={"x": "int8"}, max_rejects=1).listed()[0]["row"] == 6


RECORDS = [{"x": 1, "s": "é\u2028"}, {"x": 2.5, "s": "b"}, {"x": float("inf"), "s": "[{"}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2).replace("\n", "\r\n").encode("utf-16"),
        "\n".join(json.dumps(record, indent=1) for record in RECORDS),
        LINES.replace("\n", "\r"),
        LINES.replace("\n", "\r\n \r\n").encode("utf-8-sig"),
        LINES.replace("\n{", "\n\ufeff{"),
    ],
    ids=["array", "pretty UTF-16", "pretty objects", "CR", "blank lines", "joined files"],
)
def test_json(project, content):
    project.write("data.json", content)
    assert columns_of(project.build(path="data.json")) == {
        "x": [1, 2.5, np.inf],
        "s": ["é\u2028".encode(), b"b", b"[{"],
    }


def test_a_score_does_not_decide_how_boxes_are_read(project):
    project.write("a.jpg", noise())
    project.write("b.csv", "image;class;xmin;ymin;xmax;ymax;score\na.jpg;cat;1;1;20.125;9;0,9\n")
    assert project.build("box_csv", "b.csv").column("bbox") == [[[1, 1, 20.125, 9]]]


def test_a_fault_in_a_json_array_is_named(project):
    project.write("data.json", '[{"x": "1"},\n7,\n{"x": "n/a"}]')
    dataset = project.build(path="data.json", features={"x": {"dtype": "int8", "optional": True}}, max_rejects=1)
    assert (dataset.column("x"), dataset.listed()[0]["row"]) == ([1, None], 1)
    project.write("data.json", '[{"x": 1},\n{"x": 2},\n]')
    with pytest.raises(DataError, match=r"data\.json is neither.*line 3"):
        project.build(path="data.json")


def test_a_config_from_notepad(project):
    project.jsonl([{"é": 1}])
    text = "source: {format: jsonl, path: data.jsonl}\r\nfeatures: {é: int8}\r\noutput: out\r\n"
    assert Dataset(build(project.write("c.yaml", text.encode("utf-16")))).kind("é") == ("int8", [])


@pytest.mark.parametrize(
    ("format", "path", "files"),
    [
        ("box_csv", "b.csv", {"b.csv": "Boxes\n\nimage;xmin;ymin;xmax;ymax;class\na.jpg;4,0;2;12;6;Möwe\n"}),
        ("yolo", ".", {"a.txt": "0 0.2 0.2 0.2 0.2\r\n", "classes.txt": "Möwe\r\n"}),
        (
            "voc",
            "a.xml",
            {
                "a.xml": "<annotation><object><name>Möwe</name><bndbox><xmin>4</xmin><ymin>2</ymin>"
                "<xmax>12</xmax><ymax>6</ymax></bndbox></object></annotation>"
            },
        ),
        (
            "coco",
            "c.json",
            {
                "c.json": '{"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": '
                '"Möwe"}], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [4, 2, 8, 4]}]}'
            },
        ),
    ],
)
def test_annotations_in_a_code_page(project, format, path, files):
    project.write("a.jpg", noise())
    for name, text in files.items():
        project.write(name, text.encode("cp1252"))
    with pytest.raises(DataError, match=r"source\.encoding"):
        project.build(format, path)
    (record,) = project.build(format, path, {"encoding": "windows-1252"}).records()
    assert record[TEXT].tolist() == ["Möwe".encode()] and np.allclose(record["bbox"], [[4, 2, 12, 6]])


def test_boxes_with_grouped_numbers_and_accents_composed_either_way(project):
    project.write("a.jpg", noise((1400, 8)))
    project.write("b.csv", "image;xmin;ymin;xmax;ymax;class\na.jpg;1.200;1;1.300,5;6;é\na.jpg;1;1;2,5;6;e\u0301\n")
    dataset = project.build("box_csv", "b.csv")
    assert dataset.column("bbox") == [[[1200, 1, 1300.5, 6], [1, 1, 2.5, 6]]]
    assert dataset.manifest["labels"] == {"é": 1}


def test_a_box_whose_number_has_both_marks(project):
    project.write("a.jpg", noise((1400, 8)))
    project.write("b.csv", 'image,xmin,ymin,xmax,ymax,class\na.jpg,"1.100,5",1,"1,300.25",6,cat\n')
    assert project.build("box_csv", "b.csv").column("bbox") == [[[1100.5, 1, 1300.25, 6]]]


def test_a_data_yaml_pasted_from_a_web_page(project):
    project.write("data.yaml", "train:\xa0images\nnames: [cat]\n")
    with pytest.raises(DataError, match=r"data\.yaml, line 2.*Line 1 has a no-break space"):
        project.build("yolo", "data.yaml")


def test_parquet_types(project):
    moment, price = datetime.datetime(2024, 1, 31, 12, 0, 1), decimal.Decimal("0.10")
    columns = {
        "at": pa.array([moment], pa.timestamp("ms", "UTC")),
        "time": pa.array([moment.time()], pa.time32("ms")),
        "price": pa.array([price], pa.decimal128(9, 2)),
        "long": pa.array([price + 10**20], pa.decimal128(25, 2)),
        "id": pa.array([10**17 + 1], pa.decimal128(18, 0)),
        "kind": pa.array(["a"]).dictionary_encode(),
        "tags": pa.array([[("k", 1), ("l", 2)]], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), project.path("t.parquet"))
    assert {name: values[0] for name, values in columns_of(project.build("parquet", "t.parquet")).items()} == {
        "at": b"2024-01-31 12:00:01.000Z",
        "time": b"12:00:01.000",
        "price": 0.1,
        "long": b"100000000000000000000.10",
        "id": 10**17 + 1,
        "kind": b"a",
        "tags/key": [b"k", b"l"],
        "tags/value": [1, 2],
    }


def test_parquet_json_and_uuids(project):
    columns = {"j": pa.array(["{}", None], pa.json_()), "u": pa.array([b"a" * 16, b"b" * 16], pa.uuid())}
    pq.write_table(pa.table(columns), project.path("a.parquet"))
    assert columns_of(project.build("parquet", "a.parquet")) == {"j": [b"{}", None], "u": [b"a" * 16, b"b" * 16]}


def test_hdf5_and_numpy_types(project):
    with h5py.File(project.path("t.h5"), "w") as file:
        file["g/table"] = np.array([(1, [2.5, 3]), (4, [5, 6])], [("a", "i2"), ("b", "f4", 2)])
        rows = file.create_dataset("rows", (2,), h5py.vlen_dtype("i4"))
        rows[0], rows[1] = [1, 2, 3], [4]
    expected = {"g/table/a": [1, 4], "g/table/b": [[2.5, 3], [5, 6]], "rows": [[1, 2, 3], [4]]}
    assert columns_of(project.build("hdf5", "t.h5")) == expected
    np.save(project.path("day.npy"), np.array(["2024-01-31"], "M8[D]"))
    assert project.build("npy", "day.npy").column("day") == [b"2024-01-31"]


def test_a_point_far_below_decimal_commas_is_not_guessed(project):
    project.write("a.csv", "price;depth\n" + "12,50;\n" * 50_000 + "1.000,5;1.234\n2.000;3,5\n")
    dataset = project.build("csv", "a.csv", max_rejects=1)
    (reject,) = dataset.listed()
    assert reject["feature"] == "depth" and "source.decimal" in reject["message"]
    assert dataset.result.records == {"train": 50_001}
    assert project.build("csv", "a.csv", {"decimal": ","}).result.records == {"train": 50_002}


def test_quotes_escaped_as_spark_does_it_are_explained(project):
    project.write("a.csv", 'id,text\n1,"say \\"no\\" now"\n')
    with pytest.raises(DataError, match="Spark"):
        project.build("csv", "a.csv")
