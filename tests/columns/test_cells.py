"""What the cells of a column make of it."""

import csv
import io

import pytest

from shardwright.records import ConfigError, DataError

pytestmark = pytest.mark.long

NUMBERS = [str(n) for n in range(1000)]


def write(project, cells, name="t.csv"):
    csv.writer(text := io.StringIO()).writerows([["x", "y"], *([cell, "a"] for cell in cells)])
    project.write(name, text.getvalue())


def built(project, cells, source=None, **settings):
    write(project, cells)
    return project.build("csv", "t.csv", source, **settings)


@pytest.mark.parametrize("error", ["#DIV/0!", "#WERT!", "#ДЕЛ/0!", "#NAME?", "Err:502", "########", "Subtotal"])
def test_an_error_cell_rejects_its_row_alone(project, error):
    dataset = built(project, ["1", error, "2"], max_rejects=1)
    assert (dataset.kind("x")[0], dataset.column("x")) == ("int64", [1, 2])
    assert [(one["row"], one["feature"]) for one in dataset.listed()] == [(3, "x")]


def test_an_error_cell_stops_the_build_unless_it_is_called_missing(project):
    with pytest.raises(DataError, match=r"line 1002.*'#DIV/0!'.*source\.missing"):
        built(project, [*NUMBERS, "#DIV/0!"])
    assert built(project, ["1", "#DIV/0!"], {"missing": "#DIV/0!"}).column("x") == [1, None]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [(NUMBERS, "about 5"), (NUMBERS, "true"), (NUMBERS, "007"), (["true"] * 200, "yes"), (["0.5"] * 200, "9" * 17)],
)
def test_other_text_under_one_in_a_hundred_stops_the_build(project, small_ranges, usual, odd):
    for number in range(9):
        write(project, usual[number::9], f"t/{number}.csv")
    write(project, [odd], "t/9.csv")
    with pytest.raises(DataError, match=rf"but for 1 cell .*'{odd}' \(t/9\.csv, line 2\).*`dtype: string`"):
        project.build("csv", "t", max_rejects=5)
    assert project.build("csv", "t", features={"x": "string"}).column("x")[-1] == odd.encode()


def test_a_rebuild_holds_a_new_file_to_the_same_rule(project, incremental):
    write(project, NUMBERS, "t/1.csv")
    project.build("csv", "t")
    write(project, ["5", "five"], "t/2.csv")
    with pytest.raises(DataError, match="but for 1 cell in 1,002"):
        project.build("csv", "t")


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(1, 23)), "X"],
        [*NUMBERS[:99], "X"],
        ["12A", "14L", "3"],
        ["0", "1", "3+"],
        ["1,5", "2", "3,4,7"],
        ["1 5", "2", "10 20 30"],
        ["10.0.0.1", "10.100.100.100"],
        ["1.2.10", "2.0.1"],
        ["18-24", "25-34"],
        ["12:30", "9:05"],
        ["555 1234", "555 9876"],
        ["1/31/24", "2/1/24"],
        ["31 Jan 2024", "Paris", "$5", "1,234.5"],
        ["2024-1-2", "2024-01-02T03:04"],
    ],
    ids=lambda cells: cells[-1],
)
def test_codes_and_words_stay_as_they_are_written(project, cells):
    assert built(project, cells).column("x") == [cell.encode() for cell in cells]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.50", "17.25"], [1234.5, 17.25]),
        (["1,234", "17.25"], [1234, 17.25]),
        (["..", ":", "\u2014", "3"], [None, None, None, 3]),
        (["1,234,567", "1,234", "5"], [1234567, 1234, 5]),
        (["\uff11\uff12\uff0e\uff15", "\u0663", "3"], [12.5, 3, 3]),
        (["\u22124", "1\u202f200", "1'200", "7\xa0"], [-4, 1200, 1200, 7]),
    ],
)
def test_another_spelling_of_a_number_is_that_number(project, cells, values):
    assert built(project, cells).column("x") == values


@pytest.mark.parametrize(
    ("cells", "source", "values"),
    [
        (["12 kg", "7kg", "3"], {"strip": "kg"}, [12, 7, 3]),
        (["$1,234.50", "-$5", "$-2"], {"strip": ["$"]}, [1234.5, -5, -2]),
        (["45%", "2.5 %"], {"strip": "%"}, [45, 2.5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,5", "2.000,25"], {"decimal": ","}, [1.5, 2000.25]),
        (["1 234", "5"], {"decimal": "."}, [1234, 5]),
    ],
)
def test_a_spelling_that_needs_a_key_names_it(project, cells, source, values):
    with pytest.raises(DataError, match=rf"t\.csv, line 2.*source\.{min(source)}.*dtype: string"):
        built(project, cells)
    assert built(project, cells, source).column("x") == values


@pytest.mark.parametrize("negative", ["(4)", "4-"])
def test_an_accountants_minus_is_refused(project, negative):
    with pytest.raises(DataError, match="a unit or a sign"):
        built(project, ["3", negative])


def test_preprocess_gets_such_cells_as_text_and_must_settle_them(project):
    project.write("own.py", "def same(r): return r\ndef kilos(r): return r | {'x': float(r['x'].split()[0])}")
    assert built(project, ["12 kg", "3"], preprocess="own:kilos").column("x") == [12, 3]
    with pytest.raises(DataError, match="'12 kg'"):
        built(project, ["12 kg", "3"], preprocess="own:same")


def test_a_folders_name_is_no_cell(project):
    write(project, ["1"], "t/dose=10mg/a.csv")
    assert project.build("csv", "t").column("dose") == [b"10mg"]


DAYS = [b"2024-01-31", b"2024-02-01", None]


@pytest.mark.parametrize(
    "cells",
    [
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31.01.2024", "2024-02-01"],
        ["2024/01/31", "2024年2月1日"],
        ["31 Jan 2024", "1-FEB-2024"],
        ["January 31st, 2024", "Feb. 1, 2024"],
    ],
)
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_dates_are_stored_in_iso_8601(project, cells, format):
    write(project, [*cells, ""])
    project.jsonl([*({"x": cell} for cell in cells), {"x": None}], "t.jsonl")
    assert project.build(format, f"t.{format}").column("x") == DAYS


def test_times_keep_their_instant(project):
    dataset = built(project, ["1/31/2024 8:26", "1/31/2024 12:05:09 AM", "1/31/2024 1:00:00.5 pm"])
    assert dataset.column("x") == [b"2024-01-31 08:26", b"2024-01-31 00:05:09", b"2024-01-31 13:00:00.5"]


def test_dates_that_fit_both_orders_need_the_key(project):
    with pytest.raises(DataError, match=r"'01/02/2024'.*source\.day_first"):
        built(project, ["01/02/2024"])
    assert built(project, ["01/02/2024"], features={"x": "string"}).column("x") == [b"01/02/2024"]
    for day_first, day in ((True, b"2024-02-01"), (False, b"2024-01-02")):
        assert built(project, ["01/02/2024"], {"day_first": day_first}).column("x") == [day]
    with pytest.raises(DataError, match="do not fit one order"):
        built(project, ["13/02/2024", "02/13/2024"])


def test_a_rebuild_reads_new_dates_as_a_full_build_does(project, incremental):
    write(project, ["31/01/2024"], "t/1.csv")
    project.build("csv", "t", shard_by="x")
    write(project, ["01/02/2024"], "t/2.csv")
    dataset = project.build("csv", "t", shard_by="x")
    assert (sorted(dataset.column("x")), dataset.result.shards["reused"]) == (DAYS[:2], 1)
    write(project, ["soon"], "t/3.csv")
    assert sorted(project.build("csv", "t", shard_by="x").column("x")) == [b"01/02/2024", b"31/01/2024", b"soon"]


def test_a_class_is_one_whatever_its_spaces_and_accents(project):
    dataset = built(project, ["é a", " e\u0301\xa0a ", "b"], features={"x": {"classes": {"é a": 4, "b": 5}}})
    assert dataset.column("x") == [4, 4, 5]


@pytest.mark.parametrize("cells", [["0", "NA", "1"], ["NA", "#REF!", "SA"]])
def test_an_error_or_a_gap_among_numbers_is_no_class(project, cells):
    features = {"x": {"classes": "auto", "optional": True}}
    with pytest.raises(DataError, match=rf"'{cells[1]}' among its classes.*source\.missing"):
        built(project, cells, features=features)
    assert built(project, cells, {"missing": cells[1]}, features=features).column("x") == [0, None, 1]


def test_a_spreadsheets_count_of_days_is_refused_under_the_name_of_a_date(project):
    project.write("t.csv", "Order Date,sales_to_date\n45322,45322\nNA,40000\n")
    with pytest.raises(DataError, match=r"Order Date has numbers such as '45322'.*counts days"):
        project.build("csv", "t.csv")
    dataset = project.build(
        "csv", "t.csv", features={"Order Date": {"dtype": "int32", "default": 0}}, other_columns="keep"
    )
    assert (dataset.column("Order Date"), dataset.column("sales_to_date")) == ([45322, 0], [45322, 40000])


def test_where_sees_through_spelling(project):
    assert built(project, ["1,234.5", "12,34.5", "7"], where={"x": 1234.5}).column("x") == [1234.5]
    assert built(project, [" e\u0301 ", "e"], where={"x": "é"}).result.filtered == 1


@pytest.mark.parametrize(
    "settings", [{"exclude": "true_label"}, {"features": {"true_label": {"dtype": "int8", "default": 0}}}]
)
def test_a_column_that_the_config_spells_in_another_case_is_refused(project, settings):
    project.jsonl([{"x": 1, "True Label": 1}])
    with pytest.raises(ConfigError, match="'true_label', which the input spells 'True Label'"):
        project.build(**settings)


def test_class_ids_are_not_given_afresh_over_a_damaged_version(project):
    features = {"x": {"classes": "auto"}}
    (built(project, ["b"], features=features).folder / "manifest.json").write_text("{")
    with pytest.raises(DataError, match="class ids cannot be carried over"):
        built(project, ["a", "b"], features=features)
    (project.output / "LATEST").unlink()
    assert built(project, ["a", "b"], features=features).column("x") == [0, 1]
