from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

READINGS = """time,lat,lon,value,noise
2024-01-13,11,180,1.25,0
2024-01-13,30.5,-150.25,0.5,0.1
2024-01-14,11,180,,
2024-01-14,40,-170,-0.75,0.2
"""


def test_a_plan_is_written_and_read_back_as_installed(command, ocean):
    printed = command("place --model ocean.nc -n 4 --region lat=0:40,lon=170:-140 -o a.csv").stdout
    plan = ocean[0].place(4, region={"lat": (0, 40), "lon": (170, 220)})
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), plan.sites, check_dtype=False)
    assert repr(plan) in printed
    command("place --model ocean.nc -n 2 --installed a.csv --spacing 600 -o b.xlsx")
    command("place --model ocean.nc -n 0 --installed b.xlsx -o c.csv")
    expected = ocean[0].place(2, installed=plan.indices, spacing=600)
    assert list(pd.read_csv("c.csv")["index"]) == list(expected.indices)
    assert "--force" in command("place --model ocean.nc -n 1 -o a.csv", 1).stderr


def test_masks_and_costs_come_from_files(command, ocean):
    model, signals = ocean
    east = (signals.lon > 200).broadcast_like(model.mask)
    prices = (1 + signals.lat / 20).broadcast_like(model.mask)
    xr.Dataset({"east": east.astype("i1"), "price": prices}).to_netcdf("f.nc")
    command("place --model ocean.nc --budget 9 --allowed f.nc:east --costs f.nc:price -o a.csv")
    expected = model.place(budget=9, allowed=east, costs=prices)
    assert list(pd.read_csv("a.csv")["index"]) == list(expected.indices)


def test_names_stay_text_in_a_plan(command):
    Path("sites.csv").write_text("Station;Cost\n001;1,5\n=SUM(A1);2\nNA;1\n")
    command("place --model network.nc -n 3 --costs sites.csv -o a.csv")
    written = pd.read_csv("a.csv", dtype=str, keep_default_na=False)
    assert dict(written[["site", "cost"]].values) == {"001": "1.5", "'=SUM(A1)": "2", "NA": "1"}
    command("place --model network.nc -n 0 --installed a.csv -o b.csv")
    assert list(pd.read_csv("b.csv")["index"].astype(str)) == list(written["index"])


def test_a_column_of_flags_is_never_ignored(command):
    Path("sites.csv").write_text("station,open\ns5,1\ns6,0\n")
    line = "place --model network.nc -n 1 -o a.csv --allowed sites.csv"
    assert "sites.csv:open" in command(line, 1).stderr
    command(f"{line}:open")
    assert list(pd.read_csv("a.csv")["site"]) == ["s5"]


@pytest.mark.parametrize(
    "text",
    [
        READINGS,
        "Buoy report\n\n" + READINGS.replace(",", ";").replace(".", ",").upper(),
        READINGS.replace("2024-01-13", "13/01/2024").replace("2024-01-14", "14 Jan 2024"),
        READINGS.replace("time,lat,lon,value", "Day,Latitude,Longitude,sst (K)"),
        READINGS.replace("time", "year,month,day").replace("-01-", ",1,"),
        READINGS.replace("180,,", "180,NA,") + ",,,,\n",
    ],
)
def test_readings_give_the_same_field_however_they_are_saved(command, ocean, text):
    Path("clean.csv").write_text(READINGS)
    Path("readings.csv").write_text(text)
    command("assimilate readings.csv --model ocean.nc -o out.nc")
    expected, written = ocean[0].assimilate(pd.read_csv("clean.csv")), xr.load_dataset("out.nc")
    xr.testing.assert_allclose(written["sst"], expected.mean)
    xr.testing.assert_allclose(written["sst_std"], expected.std)
    assert written["sst"].sel(time="2024-01-13", lat=11, lon=180) == 1.25


def test_a_second_column_of_times_is_never_dropped(command):
    Path("r.csv").write_text("date,time,index,value\n2024-01-13,600,99,1\n2024-01-13,1200,99,2\n")
    assert "make one time" in command("assimilate r.csv --model ocean.nc -o out.nc", 1).stderr


def test_stations_become_a_table_or_take_their_places_from_another_file(command, ocean):
    Path("r.csv").write_text("date,station,value\n2024-01-13,001,0.5\n2024-01-14,NA,-1.5\n")
    command("assimilate r.csv --model network.nc -o out.csv")
    assert np.diag(pd.read_csv("out.csv")[["001", "NA"]]).tolist() == [0.5, -1.5]
    Path("s.csv").write_text("name,lat,lon\nNA,22,-160\n001,11,180\n")
    command("assimilate r.csv --model ocean.nc --coords s.csv -o out.nc")
    assert xr.load_dataset("out.nc")["sst"][1].sel(lat=22, lon=200) == -1.5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-01-14,66,150,1,0", "row 6: (lat 66.0, lon 150.0)"),
        ("2024-01-14,11,180,warm,0", "row 6, column 'value'"),
        (",11,180,1,0", "row 6, column 'time'"),
        ("2024-01-14,11,185,-999,0", "--missing -999"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(command, row, message):
    Path("r.csv").write_text(f"{READINGS}{row}\n")
    assert message in command("assimilate r.csv --model ocean.nc -o out.nc", 1).stderr
    assert not Path("out.nc").exists()
