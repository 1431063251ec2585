"""Wide tables as loggers and agencies write them."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import corrkernel as ck
from corrkernel._io.clock import missing_times
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.source import ReadOptions

TOWER = """Year\tDoY\tHour\tNEE\tTair
-\t-\t-\tumolm-2s-1\tdegC
1998\t365\t23\t-1.20\t7.4
1998\t365\t23.5\t-9999\t7.5
1998\t366\t0\t1.72\t-9999
1999\t1\t1\t2\t7.1
"""
GAUGE = """# Data for the site 0123, provisional
#
agency_cd\tsite_no\tdatetime\t68_00060\t68_00060_cd\t69_00065\t69_00065_cd
5s\t15s\t20d\t14n\t10s\t14n\t10s
USGS\t0123\t2024-01-01\t10.5\tA\t1.25\tA
USGS\t0123\t2024-01-02\t\t\t1.5\tP
# ice
USGS\t0123\t2024-01-03\t12\tP\t2\tA
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="in.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def refill(path, output, **options):
    source = open_source([path], ReadOptions(**options))
    table = source.read()[source.targets or slice(None)]
    fields = {"": table.fillna(5.5), "_std": table.isna() * 0.5}
    plan_output(output, source.outline(), list(fields), source).write(fields, source)
    return output


def times_of(write, *texts, **options):
    rows = "".join(f"{text};{n}.5;1\n" for n, text in enumerate(texts))
    return list(ck.read(write(f"date;a;b\n{rows}"), **options).index)


@pytest.mark.filterwarnings("ignore:1 steps have no row")
def test_units_split_dates_and_old_line_ends(write, tmp_path):
    path = write(TOWER.replace("\n", "\r"))
    frame = ck.read(path, missing=-9999)
    assert list(frame.index) == list(pd.date_range("1998-12-31 23:00", periods=5, freq="30min"))
    assert frame.attrs == {"column_units": {"NEE": "umolm-2s-1", "Tair": "degC"}}
    whole = TOWER.replace("-9999", "5.5").replace("1999", "1999\t1\t0.5\t5.5\t5.5\n1999")
    assert refill(path, tmp_path / "a.txt", missing=["-9999"]).read_text() == whole
    lines = refill(path, tmp_path / "b.txt", missing=["-9999"], var="NEE").read_text().splitlines()
    assert lines[3:5] == ["1998\t365\t23.5\t5.5\t7.5", "1998\t366\t0\t1.72\t-9999"]
    written = refill(path, tmp_path / "c.nc", missing=["-9999"])
    assert ck.read(written, "Tair").attrs["units"] == "degC"


def test_comments_field_widths_and_flags(write, tmp_path):
    with pytest.warns(UserWarning, match="'68_00060_cd'.*carried through"):
        frame = ck.read(write(GAUGE))
        written = refill(write(GAUGE), tmp_path / "out.txt").read_text()
        approved = ck.read(write(GAUGE), keep="69_00065_cd==A")
    assert list(frame.columns) == ["68_00060", "69_00065"]
    assert not frame.attrs
    assert written == GAUGE.replace("02\t\t", "02\t5.5\t")
    assert_array_equal(approved, [[10.5, 1.25], [np.nan, np.nan], [12, 2]])


def test_remarks_and_flags_are_carried_but_a_stray_word_is_refused(write, tmp_path):
    text = 'date,a,Flag,b,Flag,Remarks\n2024-01-01,1,0,2,1,"wet,\n=cold"\n2024-01-02,3,1,4,0,\n'
    with pytest.warns(UserWarning, match="carried through"):
        assert refill(write(text), tmp_path / "out.txt").read_text() == text
        assert_array_equal(ck.read(write(text), keep="flag==0"), [[1, np.nan], [np.nan, 4]])
    with pytest.raises(ValueError, match="row 2, column 'a': 'one'"):
        ck.read(write(text.replace("01,1,", "01,one,")))


def test_sites_that_are_named_like_flags_or_months_are_sites(write):
    frame = ck.read(write("year,mm,QC,ON\n1990,812,1.5,2\n1991,790,2.5,3\n"))
    assert list(frame) == ["mm", "QC", "ON"]


@pytest.mark.parametrize(
    "top",
    [
        "TOA5,St,CR1000,1,a,b,c,d\nTIMESTAMP,a,b\nTS,K,m\n,Avg,Smp\n",
        "#day,a,b\n#utc,K,m\n",
    ],
)
def test_the_headers_of_loggers_and_buoys(top, write):
    frame = ck.read(write(top + "2024-01-01,1.5,2\n2024-01-02,3,4\n"))
    assert frame.to_dict("list") == {"a": [1.5, 3], "b": [2, 4]}


def test_units_may_all_be_dashes(write):
    assert ck.read(write("date,a,b\n,-,-\n2024-01-01,1,2\n")).shape == (1, 2)


def test_columns_are_chosen_as_targets_and_helpers(write):
    path = write("date,a,b,c\n2024-01-01,1,2,3\n2024-01-02,4,5,6\n")
    assert list(ck.read(path, "b")) == ["a", "b", "c"]
    assert list(ck.read(path, "b", helper="c")) == ["b", "c"]
    with pytest.raises(ValueError, match="no column 'd', which --var names"):
        ck.read(path, "d")


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("15-Jan-74", "1974-01-15"),
        ("15 January 68 10:30", "2068-01-15 10:30"),
        ("Tue Jan 15, 74", "1974-01-15"),
        ("15Jan74", "1974-01-15"),
        ("2024-01-15 12:00 UTC+02:00", "2024-01-15 10:00"),
        ("2024-01-15 12:00:00 GMT-5", "2024-01-15 17:00"),
        ("Jan 15 2024 12:00 GMT+0530", "2024-01-15 06:30"),
    ],
)
def test_short_years_and_named_offsets(text, instant, write):
    assert times_of(write, text, text)[0] == pd.Timestamp(instant)


@pytest.mark.parametrize("mark", "-/.")
def test_a_short_year_that_could_come_first_is_not_guessed(mark, write):
    texts = [text.replace("-", mark) for text in ("24-01-15", "24-01-16")]
    with pytest.raises(ValueError, match="ambiguous.*--date-order ymd"):
        times_of(write, *texts)
    assert times_of(write, *texts, date_order="ymd")[1] == pd.Timestamp("2024-01-16")
    assert times_of(write, *texts, date_order="dmy")[1] == pd.Timestamp("2016-01-24")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("YEAR,MO,DY,HR", "2024,2,1,13.5"),
        ("#YY,MM,DD,hh,mm", "2024,02,01,13,30"),
        ("year,doy,hour", "2024,32,1330"),
        ("TIMESTAMP_START,TIMESTAMP_END", "202402011330,202402011400"),
    ],
)
def test_times_in_several_columns(header, row, write):
    frame = ck.read(write(f"{header},a,b\n{row},1.5,2\n"))
    assert (list(frame), frame.index[0]) == (["a", "b"], pd.Timestamp("2024-02-01 13:30"))


HOURS = pd.date_range("2024-01-01", "2024-01-21", freq="h")
DAYS = pd.date_range("2018-01-01", "2021-12-31")


@pytest.mark.parametrize(
    "clock",
    [
        HOURS,
        HOURS[(HOURS.hour >= 6) & (HOURS.hour < 22) & (HOURS.day_of_week < 5)],
        pd.bdate_range("2024-01-01", periods=40),
        DAYS[(DAYS.month * 100 + DAYS.day >= 515) & (DAYS.month < 10)],
        DAYS[DAYS.month.isin([11, 12, 1, 2])],
        pd.date_range("2000-01-01", periods=40, freq="MS"),
        pd.date_range("2000-01-31", periods=40, freq="ME"),
        pd.date_range("1990-01-01", periods=20, freq="YS"),
    ],
)
def test_only_steps_of_the_clock_are_missed(clock):
    assert missing_times(clock).empty
    assert list(missing_times(clock.delete([7, 8, 15]))) == list(clock[[7, 8, 15]])


def test_a_long_outage_is_no_season_and_uneven_times_have_no_clock():
    year = DAYS[:365]
    assert len(missing_times(year[year.month != 6])) == 30
    assert len(missing_times(DAYS[DAYS.year != 2019])) == 365
    assert missing_times(pd.to_datetime(["2024-01-02", "2024-01-13", "2024-02-01"])).empty
    with pytest.warns(UserWarning, match="Check these dates"):
        assert missing_times(DAYS[:9].append(pd.to_datetime(["2218-01-10"]))).empty


def test_days_with_no_row_get_one(write, tmp_path):
    path = write("date,a,b\n16.01.2024,1,2\n14.01.2024,3,4\n13.01.2024,5,6\n")
    with pytest.warns(UserWarning, match="1 steps have no row"):
        lines = refill(path, tmp_path / "out.txt").read_text().splitlines()
    assert lines[1:4] == ["16.01.2024,1,2", "15.01.2024,5.5,5.5", "14.01.2024,3,4"]


def test_any_character_fits_in_a_workbook(write, tmp_path):
    path = write("id,a\uffff\x1b,b\nx\ufffe,1,2\ny,3,4\n")
    rows = list(openpyxl.load_workbook(refill(path, tmp_path / "out.xlsx")).active.values)
    assert rows[:2] == [("id", "a  ", "b"), ("x ", 1, 2)]


def test_a_comment_cannot_become_a_formula(write, tmp_path):
    written = refill(write("# note,=1+1\na,b\n1,2.5\n3,4\n"), tmp_path / "out.txt")
    assert written.read_text().startswith("# note,'=1+1\na,b\n")


def test_a_time_of_sunrise_does_not_replace_the_hours(write, tmp_path):
    rows = "".join(f"2024-01-01 {hour}:00,07:58,{hour}.5\n" for hour in (11, 12, 13, 15))
    path = write(f"datetime,sunrise,temp\n{rows}")
    with pytest.warns(UserWarning, match="no row"):
        assert list(ck.read(path).index.hour) == [11, 12, 13, 14, 15]
        assert "\n2024-01-01 14:00,,5.5\n" in refill(path, tmp_path / "out.txt").read_text()


@pytest.mark.filterwarnings("ignore:1 steps have no row")
def test_an_added_row_keeps_a_decimal_day_of_the_year(write, tmp_path):
    path = write("year,doy,a\n" + "".join(f"2020,{day},1.5\n" for day in (1, 1.25, 1.5, 2, 2.25)))
    assert "\n2020,1.75,5.5\n" in refill(path, tmp_path / "out.txt").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "# Monthly means from station 12\nyear a b\n2000 1 2\n2002 3 4\n",
        "# of three words\nyear a b\n2000 1 2\n# 2001 9 9\n2002 3 4\n",
        '# A "title\n# year a b\n2000 1 2\n2002 3 4\n# the end\n',
        "# year a b\n# - m m\n  2000 1 2\n  2002 3 4\n",
    ],
)
def test_comments_among_spaces(text, write):
    frame = ck.read(write(text))
    assert frame.to_dict() == {"a": {2000: 1, 2002: 3}, "b": {2000: 2, 2002: 4}}


@pytest.mark.parametrize("dated", [False, True])
def test_a_table_without_a_header_keeps_its_gappy_first_rows_and_its_repeats(write, dated):
    values = np.random.default_rng(0).gamma(1, 2, (30, 6)).round(1)
    values[:3, 2:], values[[3, 9, 20]] = np.nan, 0
    table = pd.DataFrame(values, pd.date_range("2024-01-01", periods=30))
    with pytest.warns(UserWarning, match="Row 1 of .* looks like data"):
        found = ck.read(write(text := table.to_csv(header=False, index=dated)))
    assert_array_equal(found, values)
    with pytest.warns(UserWarning, match="Row 2 of .* looks like data"):
        assert_array_equal(ck.read(write("2024" + "," * (5 + dated) + "\n" + text)), values)


def test_an_empty_row_among_rows_without_labels_is_pointed_out(write):
    with pytest.warns(UserWarning, match="Row 3 of .* is skipped.* write NA"):
        assert len(ck.read(write("a,b\n1.5,2\n,\n3,4\n5,7\n"))) == 3
    assert len(ck.read(write("a,b\n1.5,2\nNA,NA\n3,4\n5,7\n"))) == 4


def test_a_last_row_that_may_be_gaps_or_a_footnote_is_pointed_out(write):
    text = "lake,a,b\nLake Erie,1,2\nLake Ontario,3,4\nLake Huron,,\nFrom the yearly survey,,\n"
    with pytest.warns(UserWarning, match="'Lake Huron' is taken for a footnote"):
        assert len(ck.read(write(text))) == 2
    assert len(ck.read(write(text.replace("Huron,,", "Huron,NA,NA")))) == 3


@pytest.mark.parametrize("clock", ["3:75", "3:15:99"])
def test_a_time_that_no_clock_shows_is_refused(write, clock):
    rows = "".join(f"2024-01-01,{time},1.5,2\n" for time in ("1:00", "2:00", clock))
    with pytest.raises(ValueError, match=f"'{clock}' is not a time"):
        ck.read(write("date,time,a,b\n" + rows))


def test_a_formula_that_gave_empty_text_is_a_gap(tmp_path):
    book = openpyxl.Workbook()
    for row in ["a", "b"], [1.5, 2], [3, '=IFERROR(1/0,"")'], [5, 7]:
        book.active.append(row)
    book.save(tmp_path / "draft.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "draft.xlsx") as draft,
        zipfile.ZipFile(tmp_path / "in.xlsx", "w") as computed,
    ):
        for name in draft.namelist():  # Excel marks the type of a formula's result
            computed.writestr(name, draft.read(name).replace(b'r="B3"', b'r="B3" t="str"'))
    assert_array_equal(ck.read(tmp_path / "in.xlsx")["b"], [2, np.nan, 7])
    with pytest.raises(ValueError, match="IFERROR.* is not a number"):
        ck.read(tmp_path / "draft.xlsx")


def test_a_zipped_table_may_come_with_notes_but_not_with_another_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in "a.csv", ".DS_Store", "README.txt", "terms.pdf":
            archive.writestr(name, "a,b\n1.5,2\n3,4\n" if name == "a.csv" else "Some words")
    assert_array_equal(ck.read(tmp_path / "a.zip"), [[1.5, 2], [3, 4]])
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", "a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"a\.zip holds .*b\.csv.* one at a time"):
        ck.read(tmp_path / "a.zip")


def test_a_table_keeps_its_labels_in_an_npz_file(write, tmp_path):
    output = refill(write("date,a,b\n2024-01-01,1.5,\n2024-01-02,3,4\n"), tmp_path / "out.npz")
    with np.load(output) as arrays:
        assert list(arrays["site"]) == ["a", "b"]
        assert_array_equal(arrays["time"], pd.date_range("2024-01-01", periods=2))
    assert_array_equal(ck.read(output, helper=None, keep=None, missing=None), [[1.5, 5.5], [3, 4]])
