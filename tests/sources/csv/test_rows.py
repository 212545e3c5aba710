"""Rows of a CSV that are no records."""

import pytest

from shardwright.records import DataError

pytestmark = pytest.mark.long

HEAD, BODY = "id,name,kg\n", "1,a,2.5\n2,b,4\n3,c,0.25\n"
CLEAN = {"id": [1, 2, 3], "name": [b"a", b"b", b"c"], "kg": [2.5, 4, 0.25]}


def built(project, content, source=None, **settings):
    project.write("t.csv", content)
    dataset = project.build("csv", "t.csv", source, **settings)
    return {name: dataset.column(name) for name in dataset.features}, dataset.result


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (HEAD + "1,a,2.5\n" + HEAD + "2,b,4\n3,c,0.25\n", "repeated header"),
        (HEAD + '1,a,2.5\n\ufeff"ID","Name","KG"\n2,b,4\n3,c,0.25\n', "repeated header"),
        (HEAD + HEAD + BODY, "repeated header"),
        (HEAD + ",,kg\n" + BODY, "row of units"),
        (HEAD + "-,,-\n" + BODY, "row of units"),
        (HEAD + "[no.],[-],[stone]\n" + BODY, "row of units"),
        (HEAD + "int,string,float\n" + BODY, "row of units"),
        (HEAD + "--,----,--\n" + BODY, "row of units"),
        (HEAD + ",,kilograms\n" + BODY, "row of units"),
        (HEAD + BODY + "Total,,6.75\n", "row of totals"),
        (HEAD + BODY + "\n,Grand Total:,6.8\n\n", "row of totals"),
        (HEAD + "合計,,6.75\n" + BODY, "row of totals"),
        ("id;name;kg\n;;kg\n1;a;2,5\n2;b;4\n3;c;0,25\nSumme;;6,75\n", "row of totals"),
    ],
)
def test_what_is_surely_no_record_is_left_out_and_counted(project, content, what):
    columns, result = built(project, content)
    assert (columns, result.passed_over[what][0], result.warnings) == (CLEAN, 1, [])


@pytest.mark.parametrize(
    ("content", "line", "what"),
    [
        (HEAD + BODY + "Total,,99\n", 5, "row of totals"),
        (HEAD + BODY + "Average,,2.25\n", 5, "row of totals"),
        (HEAD + BODY + ",,6.75\n", 5, "row of totals"),
        (HEAD + BODY + "Yhteensä,,6.75\n", 5, "row of totals"),
        (HEAD + "1,a,2.5\n,Total,2.5\n" + HEAD + "2,b,4\n3,c,0.25\n", 3, "row of totals"),
        (HEAD + BODY + "9,Total (3 items),6.75\n", 5, "row of totals"),
        (HEAD + BODY + "6,World,6.75\n", 5, "row of totals"),
        (HEAD + "1,a,2.5\nEast Total,,2.5\n2,b,4\n3,c,0.25\n", 3, "row of totals"),
        (HEAD + ",Response,\n" + BODY, 2, "row of units"),
        (HEAD + ",Who are you?,Weight\n" + BODY, 2, "row of units"),
        (HEAD + ",,stone\n" + BODY, 2, "row of units"),
        (HEAD + "Your number,Your name,Your weight\n" + BODY, 2, "row of units"),
        (HEAD + BODY + "All weights are dry,,\n", 5, "note under a table"),
    ],
)
def test_what_may_be_a_record_is_rejected_until_the_config_says(project, content, line, what):
    with pytest.raises(DataError, match=rf"t\.csv, line {line}.*looks like a {what}.*all_rows"):
        built(project, content)
    assert built(project, content, max_rejects=1)[0] == CLEAN
    texts = {name: {"dtype": "string", "optional": True} for name in CLEAN}
    assert built(project, content, {"all_rows": True}, features=texts)[1].records == {"train": 4}


@pytest.mark.parametrize(
    "content",
    [
        "firm,value\nShell,3\nTotal,5\nEni,2\n",
        "firm,land,value\nShell,UK,3\nEni,IT,2\nTotal,FR,6\n",
        "quality,price\nAverage,9\nGood,5\nAverage,2\n",
        'text,label\n"a b\nc d",\ne f,\n#so happy,\n',
        "name,n\na,1\nb,2\nc,3\n",
        "chromosome,at\nX,5\n1,7\n2,9\n",
        "name,age\nAnn,NA\nBo,3\nCy Dee,\n",
        "size\nS\n38\n40\n",
        "id,n\n1,4\n2,5\n,7\n",
    ],
)
def test_rows_that_only_resemble_those_are_records(project, content):
    _, result = built(project, content)
    assert (result.records, result.passed_over) == ({"train": 3}, {})


def test_joined_files_with_units_and_a_total_far_down(project, small_ranges):
    part = "id,kg\n,kg\n" + "".join(f"{n},{n / 2}\n" for n in range(400))
    columns, result = built(project, part + part + "Total,79800\n")
    assert columns == {"id": list(range(400)) * 2, "kg": [n / 2 for n in range(400)] * 2}
    assert {what: count for what, (count, _) in result.passed_over.items()} == {
        "repeated header": 1,
        "row of totals": 1,
        "row of units": 2,
    }


def test_the_header_again_at_row_40_001(project):
    part = "x,y\n" + "".join(f"{n},0.5\n" for n in range(39_999))
    project.write("t.csv", part + "x,y\n7,1.5\n")
    dataset = project.build("csv", "t.csv")
    assert (dataset.kind("x")[0], dataset.kind("y")[0], dataset.result.records) == (
        "int64",
        "float64",
        {"train": 40_000},
    )
    assert dataset.result.passed_over == {"repeated header": (1, "t.csv, line 40001")}


def test_a_header_in_another_order_stops_the_build(project):
    with pytest.raises(DataError, match="line 3 repeats the header in another order"):
        built(project, "a,b\n1,2\nb,a\n4,3\n", max_rejects=5)


def test_a_header_of_numbers_is_known_again_among_fractions(project):
    assert built(project, "0,1\n1.5,2\n0,1\n3.0,4\n")[0] == {"0": [1.5, 3], "1": [2, 4]}
    assert built(project, "0,1\n1,2\n0,1\n")[0] == {"0": [1, 0], "1": [2, 1]}


def test_the_header_of_one_column_is_sure_only_among_numbers(project):
    assert built(project, "x\n1\nx\n2\n")[0] == {"x": [1, 2]}
    with pytest.raises(DataError, match="repeated header"):
        built(project, "word\na\nword\n")
    assert built(project, "word\na\nword\n", {"all_rows": True})[0] == {"word": [b"a", b"word"]}
