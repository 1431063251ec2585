"""Targets, helpers, cycles, long gaps, one series and one image from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import corrkernel as ck

QUICK = "--kernel correlation --gamma 0.01"
TIMES = pd.date_range("2021-01-01", periods=96, freq="h", name="time")
SUN = np.random.default_rng(0).normal(size=96)
GAPS = np.isin(np.arange(96), [10, 11, *range(40, 48)])


def test_columns_are_filled_with_the_help_of_the_others(run):
    table = pd.DataFrame({"flux": np.where(GAPS, np.nan, 1e3 * SUN), "sun": SUN}, TIMES)
    table.iloc[70, 1] = np.nan
    table.to_csv("tower.csv")
    run(f"fill tower.csv --var flux -o out.csv --report report.html {QUICK}")
    run(f"fit tower.csv --var flux -o model.nc {QUICK}")
    assert "with the help of 'sun'" in run("info model.nc").output
    said = run("fill tower.csv --model model.nc --max-gap 2h -o 2h.csv")
    assert "8 cells in longer gaps" in said.output
    written = pd.read_csv("out.csv")
    assert_allclose(written["flux"], 1e3 * SUN, atol=100)
    assert_allclose(written["sun"], table["sun"])
    assert_array_equal(np.flatnonzero(pd.read_csv("2h.csv")["flux"].isna()), range(40, 48))
    assert "flux" in Path("report.html").read_text("utf-8")


def test_variables_share_a_model_with_a_helper_from_another_file(run):
    field = xr.DataArray(SUN[:, None] * [1, 2, 3], {"time": TIMES}, ("time", "station"))
    gappy = field.where(~GAPS[:, None])
    xr.Dataset({"a": gappy, "b": 100 * gappy, "c": 0.1 * field}).to_netcdf("in.nc")
    pd.DataFrame({"sun": SUN}, TIMES).to_csv("sun.csv")
    said = run(f"fill in.nc --var a --var b --helper sun.csv:sun -o out.nc {QUICK}")
    assert "b: Filled 30 of 288 cells" in said.output
    assert_allclose(xr.load_dataset("out.nc")["b"], 100 * field, atol=30)
    run(f"fit in.nc --var a --helper c -o model.nc {QUICK}")
    run("fill in.nc --model model.nc -o again.nc")
    assert_allclose(xr.load_dataset("again.nc")["a"], field, atol=0.3)


def test_one_series_takes_stated_cycles(run):
    wave = np.sin(np.arange(96) * np.pi / 6) + 0.05 * SUN
    xr.Dataset({"v": ("time", np.where(GAPS, np.nan, wave))}, {"time": TIMES}).to_netcdf("in.nc")
    run("fit in.nc --cycles 12h,week --correction none --window 1 -o model.nc")
    assert "cycles (12 steps)" in repr(ck.load("model.nc"))
    run("fill in.nc --model model.nc -o out.nc")
    assert_allclose(xr.load_dataset("out.nc")["v"], wave, atol=0.3)


def test_one_image_is_filled(run):
    y, x = np.mgrid[:10, :12]
    image = xr.DataArray(np.sin(y / 4) + np.cos(x / 5), dims=("y", "x"), name="v")
    image.where(y != 5).to_netcdf("in.nc")
    assert "one image" in run("info in.nc").output
    run("fill in.nc -o out.nc")
    assert_allclose(xr.load_dataset("out.nc")["v"], image, atol=0.15)


@pytest.mark.parametrize("named", ["", "--var x"])
def test_a_table_takes_a_helper_from_another_file(run, named):
    gappy = np.where(GAPS, np.nan, SUN)
    pd.DataFrame({"x": gappy, "y": 2 * gappy}, TIMES).to_csv("in.csv")
    pd.DataFrame({"sun": SUN}, TIMES).to_csv("sun.csv")
    run(f"fit in.csv {named} --helper sun.csv:sun -o model.nc {QUICK}")
    run("fill in.csv --helper sun.csv:sun --model model.nc -o out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["time", "x", "y"] and written["y"].isna().any() == bool(named)
    assert_allclose(written["x"], SUN, atol=0.1)
