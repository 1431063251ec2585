"""Tables with a row for each time and site."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import corrkernel as ck
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.source import ReadOptions

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "date,station,lat,lon,pm25,note"
ROWS = [
    "2024-01-13,A,35.1,-79.5,8.5,",
    "2024-01-13,B,35.6,-78.2,7.25,checked",
    "2024-01-14,A,35.1,-79.5,,",
    "2024-01-14,B,35.6,-78.2,6,",
    "2024-01-16,A,35.1,-79.5,9,",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
VALUES = [[8.5, 7.25], [np.nan, 6], [np.nan, np.nan], [9, np.nan]]


@pytest.fixture
def write(tmp_path):
    def write(text, name="in.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def dated(form, header="date"):
    text = re.sub(r"2024-\S\S-\S\S", lambda day: pd.Timestamp(day[0]).strftime(form), CLEAN)
    return text.replace("date", header)


def refill(path, output, **options):
    """Put 1 in each gap, with a std of 0.5."""
    source = open_source([path], ReadOptions(**options))
    data = source.read()
    fields = {"": data.fillna(1.0), "_std": data.isnull() * 0.5, "_filled": data.isnull()}
    plan_output(output, source.outline(), list(fields), source).write(fields, source)
    return output


SAME_TABLE = {
    "clean": CLEAN,
    "rows in any order": "\n".join([HEADER, *ROWS[::-1]]),
    "numbered stations": CLEAN.replace(",A,", ",7,").replace(",B,", ",12,"),
    "upper case": CLEAN.upper(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and a title": "Air quality\n\n" + CLEAN.replace(",", "\t"),
    "empty rows": CLEAN.replace("\n", "\r\n,,,,,\r\n"),
    "other names": CLEAN.replace(HEADER, "Day of sample,Site ID,SITE_LATITUDE,Longitude,pm25,x1"),
    "a key of words": CLEAN.replace("station", "city"),
    "a key of positions": re.sub(",(station|A|B),", ",", CLEAN),
    "station first": re.sub(r"(?m)^([^,\n]*),([^,\n]*)", r"\2,\1", CLEAN),
    "split dates": dated("%Y,%m,%d", "year,month,day"),
    **{form: dated(form) for form in ("%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d-%b-%y")},
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_each_station_gets_a_series_and_its_position(name, write):
    data = ck.read(write(SAME_TABLE[name]))
    assert (data.dims, data.name.lower()) == (("time", "station"), "pm25")
    assert_array_equal(data, VALUES)
    assert_array_equal(data["time"], pd.date_range("2024-01-13", periods=4))
    assert_array_equal([data["lat"], data["lon"]], [[35.1, 35.6], [-79.5, -78.2]])


def test_keys_that_are_not_plain_must_be_named(write):
    text = SAME_TABLE["numbered stations"].replace("station,lat,lon", "pump,x,y")
    with pytest.raises(ValueError, match="could be 'pump'.*--site and --time"):
        ck.read(write(text))
    assert_array_equal(ck.read(write(text), site="pump"), VALUES)
    text = CLEAN.replace("2024-01-", "").replace("date", "visit")
    with pytest.raises(ValueError, match="--site and --time"):
        ck.read(write(text))
    assert list(ck.read(write(text), time="visit")["time"]) == [13, 14, 16]
    with pytest.raises(ValueError, match="no column 'place', which --site names"):
        ck.read(write(CLEAN), site="place")


@pytest.mark.parametrize("slip", ["a", "A.", "Ａ"])
def test_a_station_that_is_typed_otherwise_is_the_same(slip, write):
    with pytest.warns(UserWarning, match="count as one"):
        assert_array_equal(ck.read(write(CLEAN.replace("16,A", f"16,{slip}"))), VALUES)
    with pytest.warns(UserWarning, match="stay apart"):
        assert ck.read(write(CLEAN.replace(",B,", f",{slip},"))).sizes["station"] == 2


def test_a_wide_table_may_repeat_its_times(write):
    with pytest.warns(UserWarning, match="times of .* repeat"):
        frame = ck.read(write("date,a,b\n" + "2024-01-01,1.5,2.5\n2024-01-02,3.5,4.5\n" * 3))
    assert frame.shape == (6, 2)


def test_repeats_are_averaged_and_counted(write, tmp_path):
    path = write(CLEAN + "2024-01-13,A,35.1,-79.5,9.5,second instrument\n")
    with pytest.warns(UserWarning, match="1 rows repeat"):
        assert ck.read(path)[0, 0] == 9
        written = pd.read_csv(refill(path, tmp_path / "out.csv"))
    assert list(written["pm25"][:2]) == [8.5, 9.5]
    with pytest.raises(ValueError, match="--missing -9999"):
        ck.read(write(CLEAN + "2024-01-13,A,35.1,-79.5,-9999,\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",6,", ",six,"), "row 5, column 'pm25': 'six'"),
        (CLEAN.replace("14,B", "14,"), "row 5, column 'station' is empty"),
        (CLEAN.replace("note", "unit").replace(",\n", ",ppm\n"), "both 'ppm' and 'checked'"),
    ],
)
def test_the_cause_is_named(text, message, write):
    with pytest.raises(ValueError, match=message):
        ck.read(write(text))


def test_sites_that_share_a_name_are_told_apart_by_their_places(write):
    path = write(CLEAN + "2024-01-13,A,45.1,-79.5,9.5,\n")
    with pytest.warns(UserWarning, match="share a 'station'"):
        assert_array_equal(ck.read(path)[0], [8.5, 9.5, 7.25])
    with pytest.raises(ValueError, match="'A' is in two places"):
        ck.read(path, site="station")


def test_the_output_is_long_again(write, tmp_path):
    assert refill(write(CLEAN), tmp_path / "out.csv").read_text().splitlines() == [
        f"{HEADER},pm25_std,pm25_filled",
        "2024-01-13,A,35.1,-79.5,8.5,,0,0",
        "2024-01-13,B,35.6,-78.2,7.25,checked,0,0",
        "2024-01-14,A,35.1,-79.5,1,,0.5,1",
        "2024-01-14,B,35.6,-78.2,6,,0,0",
        "2024-01-15,A,35.1,-79.5,1,,0.5,1",
        "2024-01-15,B,35.6,-78.2,1,,0.5,1",
        "2024-01-16,A,35.1,-79.5,9,,0,0",
        "2024-01-16,B,35.6,-78.2,1,,0.5,1",
    ]


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "csv.gz", "nc"])
@pytest.mark.parametrize("name", ["semicolons", "split dates", "%m/%d/%Y", "a key of positions"])
def test_the_output_reads_back(name, ending, write, tmp_path):
    output = refill(write(SAME_TABLE[name]), tmp_path / f"out.{ending}")
    data = ck.read(output).transpose("time", ...)
    assert_array_equal(data, np.nan_to_num(VALUES, nan=1))
    assert_array_equal(data["time"], pd.date_range("2024-01-13", periods=4))
    assert_array_equal(data["lat"], [35.1, 35.6])
    flag = "pm25_filled==0"
    assert_array_equal(ck.read(output, keep=flag).transpose("time", ...), VALUES)


def test_new_rows_spell_their_dates_like_the_others(write, tmp_path):
    assert "\n01/15/2024,B," in refill(write(dated("%m/%d/%Y")), tmp_path / "a.csv").read_text()


def test_netcdf_output_is_a_cf_time_series(write, tmp_path):
    path = write(CLEAN.replace("pm25", "PM2.5 mean"))
    written = xr.load_dataset(refill(path, tmp_path / "out.nc"))
    assert written.attrs["featureType"] == "timeSeries"
    assert written["station_name"].attrs["cf_role"] == "timeseries_id"
    assert written["lat"].attrs["units"] == "degrees_north"
    assert written["PM2_5_mean"].attrs["long_name"] == "PM2.5 mean"
    assert set(written["PM2_5_mean"].attrs["ancillary_variables"].split()) < set(written)


ELEMENTS = """id,date,element,value,q_flag
S1,20240101,TMAX,5,
S1,20240101,TMIN,-2,X
S2,20240101,TMAX,6,
S2,20240101,TMIN,-3,
S1,20240102,TMIN,-4,
S2,20240102,TMAX,7,
"""


def test_a_column_may_name_the_variable(write, tmp_path):
    path = write(ELEMENTS)
    with pytest.warns(UserWarning, match="--keep q_flag=="):
        assert list(ck.read(path)) == ["TMAX", "TMIN"]
    assert_array_equal(ck.read(path, "tmin", keep="q_flag=="), [[np.nan, -3], [-4, np.nan]])
    with pytest.raises(ValueError, match="no variable 'PRCP'.*'TMAX', 'TMIN'"):
        ck.read(path, "PRCP")
    both = pd.read_csv(refill(path, tmp_path / "both.csv")).set_index(["id", "date", "element"])
    assert list(both.index[both["value_filled"] == 1]) == [
        ("S1", 20240102, "TMAX"),
        ("S2", 20240102, "TMIN"),
    ]
    one = pd.read_csv(refill(path, tmp_path / "one.csv", var="TMAX"))
    assert list(one.query("element == 'TMIN'")["value"]) == [-2, -3, -4]


def test_several_columns_are_several_variables_but_codes_are_not(write):
    frame = pd.read_csv(write(CLEAN)).assign(
        ozone=range(5), No=range(5), POC=[1, 2, 1, 1, 1], county=[3, 4] * 2 + [3]
    )
    data = ck.read(write(frame.to_csv(index=False)))
    assert list(data) == ["pm25", "ozone"]
    assert_array_equal(data["pm25"], VALUES)


def test_a_packed_table_is_read_within_the_limit(write, monkeypatch):
    path = write(gzip.compress(CLEAN.encode() + b"\n" * 5000), "in.csv.gz")
    assert_array_equal(ck.read(path), VALUES)
    with pytest.raises(ValueError, match="truncated"):
        ck.read(write(path.read_bytes()[:-9], "cut.csv.gz"))
    monkeypatch.setattr("corrkernel._io.table_text.MAX_TABLE_BYTES", 1000)
    with pytest.raises(ValueError, match="once unpacked, past the limit of 1,000"):
        ck.read(path)


@pytest.mark.parametrize("odd", ["", "NA", "-", "many"])
def test_a_large_table_reads_like_a_small_one(odd, write, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    day, station = np.divmod(np.arange(600), 150)
    frame = pd.DataFrame({"date": day + 20240101, "site": station, "lat": rng.random(150)[station]})
    frame["level"] = [*map(repr, rng.normal(size=598).tolist()), odd, "1.5"]
    path, outcomes = write("A title\n" + frame.to_csv(index=False)), []
    for lines in (10**6, 300):
        monkeypatch.setattr("corrkernel._io.table_text._MANY_LINES", lines)
        try:
            outcomes.append(refill(path, tmp_path / "out.csv").read_text())
        except ValueError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]
    assert ("row 601, column 'level'" in outcomes[0]) == (odd == "many")


def test_one_decimal_mark_serves_every_column(write, tmp_path):
    rows = ["date;station;rh;flow;temp", "2024-01-01;A;80;1.234;12,5", "2024-01-01;B;;987;11,25"]
    rows += ["2024-01-02;A;70;950;10,5", "2024-01-02;B;60;900;9,5"]
    path = write("\n".join(rows).replace(";", "\t"), "in.tsv")
    assert ck.read(path, "flow")[0, 0] == 1234
    written = refill(path, tmp_path / "out.tsv", var="rh").read_text()
    assert "0,5" in written.splitlines()[2] and "0.5" not in written


@pytest.mark.parametrize(("rule", "kept"), [("flag==0", 2), ("flag!=0", 2), ("flag==0,E", 3)])
def test_flags_may_mix_digits_and_letters(rule, kept, write):
    rows = ["date,station,pm25,flag", "2024-01-01,A,1.5,0", "2024-01-01,B,2.5,0"]
    rows += ["2024-01-02,A,3.5,E", "2024-01-02,B,4.5,1"]
    assert ck.read(write("\n".join(rows)), keep=rule).count() == kept


def test_the_rule_that_a_message_suggests_is_taken(write):
    units = "ppb", "ug/m3 (LC)"
    rows = [f"2024-01-0{d},{s},{d}.5,{units[d == 2]}" for d in (1, 2) for s in "AB"]
    path = write("\n".join(["date,station,value,Units", *rows[::-1]]))
    with pytest.raises(ValueError, match="--keep") as refused:
        ck.read(path)
    rule = re.search(r"--keep '(.*)'", str(refused.value))[1]
    assert "(LC)" in rule and ck.read(path, keep=rule).sum() == 5
