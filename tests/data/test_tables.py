"""Tables as people and spreadsheets save them."""

import datetime
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.site_tables import read_site_table
from corrkernel._io.source import ReadOptions

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "time,001001,Zürich,c\n2024-01-02,1.5,,-3\n2024-01-13,1200.25,5,\n2024-02-01,,0.125,6\n"
NAMES = ["001001", "Zürich", "c"]
DATES = pd.to_datetime(["2024-01-02", "2024-01-13", "2024-02-01"])
VALUES = np.array([[1.5, np.nan, -3], [1200.25, 5, np.nan], [np.nan, 0.125, 6]])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(text, name="in.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def read(path, **options):
    return open_source([path], ReadOptions(**options)).read()


def dated(form, header="time"):
    text = re.sub(r"2024-\S\S-\S\S", lambda day: pd.Timestamp(day[0]).strftime(form), CLEAN)
    return text.replace("time", header)


def gaps_as(word):
    return re.sub(r",(?=[,\n])", f",{word}", CLEAN)


def assert_clean(frame):
    assert list(frame.columns) == NAMES
    assert list(frame.index) == list(DATES)
    assert_array_equal(frame, VALUES)


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": gaps_as("NA").replace(",", "   "),
    "decimal comma": EUROPEAN,
    "quoted decimal comma": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "European thousands": EUROPEAN.replace("1200", "1.200"),
    "spaced thousands": EUROPEAN.replace("1200", "1\u202f200"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line ending": CLEAN.rstrip(),
    "title": "Air quality; hourly, raw\n\n" + CLEAN,
    "padded title": "Air quality,,,\nExported,2024-03-01,by me,\n,,,\n" + CLEAN,
    "title as wide as the table": "Air quality, city, 2024, raw\n" + CLEAN,
    "end of the day": CLEAN.replace("01-13", "01-12 24:00"),
    "delimiter hint": "sep=;\n" + EUROPEAN,
    "comments": "# one, two, three, four, five\n" + CLEAN + "# end\n",
    "footnote": CLEAN + "\nSource: the city\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "repeated header": CLEAN.replace("2024-02", CLEAN.splitlines()[0] + "\n2024-02"),
    "typeset minus": CLEAN.replace(",-3", ",−3"),
    "empty corner": CLEAN.removeprefix("time"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "time last": re.sub(r"(?m)^([^,\n]*),(.*)$", r"\2,\1", CLEAN),
    "year, month and day": dated("%Y,%m,%d", "Year,Month,Day"),
    "date and clock": dated("%Y-%m-%d,12:00 AM", "Date,Time"),
    "day counts": "date,001001,Zürich,c\n45293,1.5,,-3\n45304,1200.25,5,\n45323,,0.125,6\n",
    **{f"gaps as {word}": gaps_as(word) for word in ("NA", "n/a", "-", "NaN", "#N/A", "null")},
    **{
        f"dates as {form}": dated(form)
        for form in (
            *("%Y/%m/%d %H:%M:%S", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y %H:%M", "%Y%m%d", "%d-%b-%Y"),
            *('"%B %d, %Y"', "%Y-%m-%dT01:00+01:00", "%m/%d/%Y 12:00:00 AM", "%Y.%m.%d"),
        )
    },
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_same_numbers_as_the_clean_file(name, write):
    assert_clean(read(write(SAME_TABLE[name], "in.txt")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",5,", ",five,"), "row 3, column 'Zürich': 'five' is not a number"),
        (CLEAN.replace(",5,", ",inf,"), "row 3, column 'Zürich'.*infinite"),
        (
            CLEAN.replace(",c", ",Zürich"),
            "row 1: duplicate column name 'Zürich', in columns 3 and 4",
        ),
        (CLEAN.replace(",Zürich", ","), "column 3 has no name"),
        ("a,b\nx,2\n,2\n,5\n", "row 2, column 'a': 'x' is not a number"),
        (",b\n2.5,1\n1.5,2\n", "column 1 has no name"),
        (CLEAN.replace("1.5", "1,5"), "column 5 has no name, but row 2"),
        (CLEAN.replace("1.5,,", "1.5,"), "row 2 has 3 cells"),
        (CLEAN[:-5], "truncated"),
        (CLEAN.replace("01-13", "13-01"), "row 3, column 'time'.*not a date"),
        (CLEAN.replace("2024-01-13", ""), "row 3, column 'time'.*not a date"),
        (dated("%d/%m/%Y").replace("13/", "03/"), "'02/01/2024' is ambiguous.*--date-order"),
        (EUROPEAN.replace("1,5", "1.5"), "'1.5' does not fit the decimal comma"),
        ("a;b\n1.234;5\n7;8\n", "'1.234' is ambiguous.*--decimal"),
        ('a,b\n"1,234",5\n7,8\n', "'1,234' is ambiguous.*--decimal"),
        ("name,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "row 4.*summary"),
        (CLEAN.encode("cp1252"), "not UTF-8.*Save it"),
        (CLEAN.encode("utf-16"), "not UTF-8.*Save it"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "empty"),
        (" \n,,\n", "empty"),
    ],
)
def test_the_cause_is_named(text, message, write):
    with pytest.raises(ValueError, match=message):
        read(write(text))


def test_flags_settle_what_is_ambiguous(write):
    path = write("date;a;b\n01/02/2024;1.234;M\n02/02/2024;-999,0;8\n".replace(",0", ""))
    frame = read(path, date_order="dmy", decimal="comma", missing=["M", "-999.0"])
    assert list(frame.index.month) == [2, 2]
    assert_array_equal(frame, [[1234, np.nan], [np.nan, 8]])
    frame = read(path, date_order="mdy", decimal="point", missing=["M"])
    assert (frame.index[0].month, frame.iloc[0, 0]) == (1, 1.234)


@pytest.mark.parametrize("header", ["850.0,852.1,856.3", "0,1,2", "72503,10384,40001", "NO,T,fat"])
def test_no_column_is_lost_as_an_index(header, write):
    frame = read(write(f"{header}\n2.5,2.7,2.6\n2.1,2.2,2.9\n"))
    assert list(frame.columns) == header.split(",")
    assert_array_equal(frame, [[2.5, 2.7, 2.6], [2.1, 2.2, 2.9]])


@pytest.mark.parametrize("label", ["", "2024-01-02,"])
def test_no_row_is_lost_as_a_header(label, write):
    with pytest.warns(UserWarning, match="no header"):
        frame = read(write(f"{label}2.5,,2.6\n{label}2.1,2.2,2.9\n"))
    assert_array_equal(frame, [[2.5, np.nan, 2.6], [2.1, 2.2, 2.9]])


def test_rows_may_have_names_or_numbers(write):
    assert list(read(write("who,a,b\nAnn,1,2\nBo,3,4\n")).index) == ["Ann", "Bo"]
    assert list(read(write("year,a,b\n1990,1,2\n1992,3,4\n")).index) == [1990, 1992]
    assert list(read(write("run,a,b\n7,1,2\n9,3,4\n"), dim="run").columns) == ["a", "b"]


def test_left_out_last_cells_are_gaps_with_a_warning(write):
    with pytest.warns(UserWarning, match="row 3 has 3 cells"):
        assert_clean(read(write(CLEAN.replace(",\n", "\n"))))


def workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    for row in rows:
        sheet.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    rows = [
        ["Air quality"],
        [],
        ["time", *NAMES],
        [datetime.datetime(2024, 1, 2), 1.5, None, -3],
        ["2024-01-13", "1200,25", 5],
        [datetime.date(2024, 2, 1), "#N/A", 0.125, 6],
    ]
    path = workbook(tmp_path / "in.xlsx", rows)
    assert_clean(read(path))
    rows[3][2] = "=B4*2"
    with pytest.raises(ValueError, match="row 4, column 'Zürich': '=B4"):
        read(workbook(path, rows))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        read(path)


def copy(path, output):
    source = open_source([path])
    fields = {"": source.read(), "_std": source.read() * 0}
    plan_output(output, source.outline(), list(fields)).write(fields, source)
    return output


@pytest.mark.parametrize("name", ["clean", "decimal comma", "date and clock", "time last"])
def test_the_output_is_laid_out_like_the_input(name, write, tmp_path):
    output = copy(write(SAME_TABLE[name]), tmp_path / "out.csv")
    assert output.read_text("utf-8") == SAME_TABLE[name]
    assert_array_equal(read(tmp_path / "out_std.csv"), VALUES * 0)
    assert_clean(read(copy(output, tmp_path / "out.xlsx")))
    assert_array_equal(read(copy(output, tmp_path / "out.nc")), VALUES)


def test_names_stay_text_in_spreadsheets(write, tmp_path):
    path = write("id,=1+1,<script>,-5\n@row,1,2,3\nb,4,5,-6\n")
    text = copy(path, tmp_path / "out.csv")
    assert text.read_text() == "id,'=1+1,<script>,-5\n'@row,1,2,3\nb,4,5,-6\n"
    cell = openpyxl.load_workbook(copy(path, tmp_path / "out.xlsx")).active["B1"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    for output in (text, tmp_path / "out.xlsx"):
        pd.testing.assert_frame_equal(read(output), read(path))


@pytest.mark.parametrize(
    "text",
    [
        "station,lat,lon\n001001,40.5,116.25\nZürich,47.125,8.5\n",
        "Stations\n\nstation;lat;lon\n001001;40,5;116,25\n Zürich ;47,125;8,5\n",
        "lat,lon,station\n40.5,116.25,001001\n47.125,8.5,Zürich\n",
    ],
)
def test_coordinates(text, write):
    table = read_site_table(write(text), ReadOptions())
    expected = {"station": ["001001", "Zürich"], "lat": [40.5, 47.125], "lon": [116.25, 8.5]}
    assert table.to_dict("list") == expected


def test_a_first_column_of_elevations_is_not_taken_for_names(write):
    table = read_site_table(write("elev,wmo\n1580,072\n"), ReadOptions())
    assert table.to_dict("list") == {"elev": [1580.0], "wmo": ["072"]}


def test_a_latitude_without_a_longitude_is_pointed_out(write):
    with pytest.warns(UserWarning, match="none named lon.*'Länge'"):
        read_site_table(write("station,lat,Länge\na,47,8\nb,46,7\n"), ReadOptions())


def test_bad_coordinates(write):
    with pytest.raises(ValueError, match="row 2, column 'lat': '40N'"):
        read_site_table(write("id,lat,lon\na,40N,3\nb,41N,4\n"), ReadOptions())
    with pytest.raises(ValueError, match="needs a header"):
        read_site_table(write("a,40,3\nb,41,4\n"), ReadOptions())
