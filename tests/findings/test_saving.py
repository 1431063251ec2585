"""`save` and `to_dataset` write what the command line does, and outputs say how they were made."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from fields import fields, hide
from typer.testing import CliRunner

import corrkernel as ck
from corrkernel._cli import app

COORDS = {
    "time": pd.date_range("2020-01-01", periods=30),
    "lat": np.arange(5.0),
    "lon": np.arange(6.0),
}
SST = xr.DataArray(hide(fields(30, (5, 6)), 0.1), COORDS, tuple(COORDS), "sst", {"units": "K"})
QUICK = {"kernel": "correlation", "gamma": 0.01}
FLAGS = "--kernel", "correlation", "--gamma", "0.01"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    done = CliRunner().invoke(app, [*words, *FLAGS], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_python_and_the_command_write_the_same_and_say_how():
    SST.to_dataset().assign_attrs(history="measured").to_netcdf("sst.nc")
    run("fill", "sst.nc", "-o", "command.nc")
    result = ck.fill(xr.load_dataset("sst.nc"), **QUICK)
    result.save("python.nc")
    command, python = xr.load_dataset("command.nc"), xr.load_dataset("python.nc")
    xr.testing.assert_equal(python, command)
    xr.testing.assert_identical(python, result.to_dataset())
    for attrs in command.attrs, python.attrs:
        assert attrs["history"].startswith(f"measured\ncorrkernel {ck.__version__}: ")
        assert attrs["corrkernel_version"] == ck.__version__
        assert json.loads(attrs["corrkernel_inputs"])[0].endswith("sst.nc")
        assert json.loads(attrs["corrkernel_settings"])["gamma"] == 0.01
        assert json.loads(attrs["corrkernel_validation"])["rmse"] == result.model.validation.rmse
    result.save("python.tif")
    with rasterio.open("python_std.tif") as raster:
        assert raster.tags()["corrkernel_version"] == ck.__version__
        np.testing.assert_allclose(raster.read()[:, ::-1], result.std["sst"])


@pytest.mark.parametrize("name", ["out.nc", "out.zarr", "out.npz"])
def test_a_lazy_result_of_several_variables_is_saved_whole(name, monkeypatch):
    monkeypatch.setattr("corrkernel._run.blocks.BLOCK_CELLS", 600)
    both = xr.Dataset({"sst": SST, "sea ice": np.exp(SST).T})[{"time": slice(None, None, -1)}]
    model = ck.fit(both, transform={"sea ice": "log"}, **QUICK)
    expected, lazy = model.reconstruct(both), model.reconstruct(both.chunk(time=4))
    assert lazy.to_dataset()["sst"].chunks
    lazy.save(name)
    found = np.load(name) if name == "out.npz" else xr.load_dataset(name)
    np.testing.assert_allclose(found["sst_std"], expected.std["sst"])
    title = "sea ice_upper" if name == "out.npz" else "sea_ice_upper"
    np.testing.assert_allclose(found[title], expected.interval()[1]["sea ice"])


def test_tables_and_series_keep_their_labels():
    table = pd.DataFrame(SST.values[:, 0, :3], COORDS["time"], ["=a", "b", "c"])
    sites, columns = ck.fill(table, **QUICK), ck.fill(table, targets=["b"], **QUICK)
    sites.save("sites.csv")
    pd.testing.assert_frame_equal(
        ck.read("sites.csv"),
        sites.mean,
        check_freq=False,
        check_names=False,
        check_index_type=False,
    )
    assert sites.to_dataset()["values_std"].dims == ("time", "site")
    np.testing.assert_array_equal(columns.to_dataset()["b"].to_series(), columns.mean["b"])
    series = ck.fill(table["b"], **QUICK)
    series.save("series.csv")
    np.testing.assert_allclose(ck.read("series_std.csv")["b"], series.std)
    assert series.to_dataset()["b_filled"].dims == ("time",)
    with pytest.raises(ValueError, match="End the name"):
        series.save("series.doc")


def test_suspect_readings_are_flagged_in_every_kind_of_output():
    spiked = SST.copy()
    spiked[7, 2, 3] = 60
    spiked.to_netcdf("sst.nc")
    assert "set aside as suspect: " in run("fill", "sst.nc", "--robust", "-o", "out.nc")
    flags = xr.load_dataset("out.nc")["sst_suspect"]
    assert flags[7, 2, 3] == 1 and flags.sum() < 10
    run("fill", "sst.nc", "--robust", "-o", "out.tif")
    with rasterio.open("out_suspect.tif") as raster:
        np.testing.assert_array_equal(raster.read()[:, ::-1], flags)
    long = spiked.to_dataframe().reset_index().dropna()
    long.to_csv("long.csv", index=False)
    run("fill", "long.csv", "--robust", "-o", "long_out.csv")
    assert pd.read_csv("long_out.csv").query("sst == 60")["sst_suspect"].tolist() == [1]
    pd.DataFrame(spiked.values.reshape(30, -1), COORDS["time"]).add_prefix("s").to_csv("wide.csv")
    run("fill", "wide.csv", "--robust", "-o", "wide_out.csv")
    assert pd.read_csv("wide_out_suspect.csv")["s15"][7] == 1


def test_the_noise_may_be_a_variable_a_column_or_a_file(monkeypatch):
    noise = 0.1 + abs(SST.fillna(0)) / 3
    xr.Dataset({"sst": SST, "error": noise}).to_netcdf("both.nc")
    SST.to_netcdf("sst.nc")
    expected = ck.fill(SST, noise=noise, **QUICK).mean
    for stream in 2**23, 1:
        monkeypatch.setattr("corrkernel._base.limits.STREAM_CELLS", stream)
        for given, name in ("both.nc", "error"), ("sst.nc", "both.nc:error"):
            run("fill", given, "--noise", name, "-o", "out.nc", "--force")
            np.testing.assert_allclose(xr.load_dataset("out.nc")["sst"], expected)
    run("fit", "both.nc", "--noise", "error", "-o", "model.nc")
    np.testing.assert_allclose(ck.load("model.nc").reconstruct(SST, noise=noise).mean, expected)

    xr.Dataset({"sst": SST, "error": noise}).to_dataframe().to_csv("long.csv")
    run("fill", "long.csv", "--noise", "error", "-o", "long_out.csv")
    found = pd.read_csv("long_out.csv").dropna(subset="sst_std").query("sst_filled == 0")
    assert "error_std" not in found and np.allclose(found["sst_std"], found["error"])
    table = pd.DataFrame(SST.values[:, 0, :3], COORDS["time"], list("abc")).assign(
        error=np.arange(30) / 100
    )
    table.to_csv("wide.csv")
    for more in (), ("--var", "a"):
        run("fill", "wide.csv", "--noise", "error", *more, "-o", "out.csv", "--force")
        seen = table["a"].notna().to_numpy()
        np.testing.assert_allclose(pd.read_csv("out_std.csv")["a"][seen], table["error"][seen])


def test_the_command_estimates_at_a_table_or_on_a_grid():
    SST.to_dataframe().dropna().to_csv("long.csv")
    towns = pd.DataFrame({"Name": ["007", "=b"], "Latitude": [0.5, 2.5], "Longitude": [1.5, 3.0]})
    towns.to_csv("towns.csv", sep=";", decimal=",", index=False)
    assert "whole stations left out" in run(
        "fill", "long.csv", "--at", "towns.csv", "-o", "out.csv"
    )
    expected = ck.fill(ck.read("long.csv"), at=towns, **QUICK)
    assert list(ck.read("out.csv")) == ["007", "=b"]
    np.testing.assert_allclose(ck.read("out_std.csv"), expected.std)
    xr.Dataset(coords={"lat": [0.5, 2.5], "lon": [1.5, 3.0]}).to_netcdf("grid.nc")
    run("fill", "long.csv", "--at", "grid.nc", "-o", "maps.tif")
    run("fill", "long.csv", "--at", "maps.tif", "-o", "maps.nc", "--report", "report.html")
    maps = xr.load_dataset("maps.nc")["sst"]
    np.testing.assert_allclose(maps[:, 1, 0], expected.mean[:, 0])


def test_the_noise_may_be_any_spelling_of_a_number():
    pd.DataFrame(SST.values[:, 0, :3], COORDS["time"], list("abc")).to_csv("wide.csv")
    run("fill", "wide.csv", "--noise", ".5", "-o", "out.csv")
    assert set(pd.read_csv("out_std.csv")["a"][SST[:, 0, 0].notnull().values]) == {0.5}
    done = CliRunner().invoke(app, ["fill", "wide.csv", "--noise", "e", "-o", "other.csv"])
    assert done.exit_code == 1 and "no column of numbers 'e'" in done.output


def test_a_variable_is_not_overwritten_by_the_error_bars_of_another():
    both = xr.Dataset({"sst_std": SST + 1, "sst": SST})
    result = ck.fill(both, **QUICK)
    for write in result.to_dataset, lambda: result.save("out.npz"):
        with pytest.raises(ValueError, match="'sst_std' has the name"):
            write()


def test_a_table_has_a_row_for_each_time_of_a_netcdf_file():
    stations = xr.DataArray(SST.values[:, 0], {"time": COORDS["time"]}, ("time", "site"), "sst")
    for data, width in (stations, 6), (stations[:, 0], 1):
        data.to_netcdf("in.nc")
        run("fill", "in.nc", "-o", "out.csv", "--force")
        table = pd.read_csv("out.csv", index_col="time")
        assert table.shape == (30, width) and table.index[-1] == "2020-01-30"
    result = ck.fill(stations[:, 0].assign_coords(time=np.arange(30) / 2), **QUICK)
    result.save("series.csv")
    assert pd.read_csv("series.csv", index_col="time")["sst"][14.5] == pytest.approx(
        result.mean[-1]
    )


def test_labels_and_attributes_that_netcdf_lacks_are_saved():
    months = pd.period_range("2020-01", periods=30, freq="M")
    columns = pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]])
    ck.fill(pd.DataFrame(SST.values[:, 0], months, columns), **QUICK).save("table.nc")
    saved = xr.load_dataset("table.nc")
    assert (
        saved.indexes["time"][-1] == pd.Timestamp("2022-06-01") and saved["site"][0] == "('a', 1)"
    )
    ck.fill(SST.assign_attrs(checked=True, depth=2.5), **QUICK).save("maps.nc")
    attrs = xr.load_dataset("maps.nc")["sst"].attrs
    assert (attrs["checked"], attrs["depth"]) == ("True", 2.5)


def test_attributes_that_netcdf_cannot_hold_become_text():
    attrs = {"box": [[0, 1], [2, 3]], "on": [True, False], "mixed": [1, "a"], "pair": (1, 2.5)}
    ck.fill(SST.assign_attrs(attrs), **QUICK).save("out.nc")
    written = xr.load_dataset("out.nc").sst.attrs
    assert [written[k] for k in ("box", "on", "mixed")] == list(map(str, attrs.values()))[:3]
    assert list(written["pair"]) == [1, 2.5]
