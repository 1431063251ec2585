"""The recipes run as they are written, on small stand-ins for their files."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")

    def run(name):
        variables = importlib.import_module("recipes").run(name, tmp_path)
        pyplot.close("all")
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return variables

    return run


def test_cloud(run, tmp_path):
    made = run("cloud")
    saved = xr.load_dataset(tmp_path / "filled.nc")
    np.testing.assert_array_equal(saved["LST_Day_1km_filled"], made["lst"].isnull())
    assert made["north"]["mean"].notnull().all() and made["north"]["std"].max() > 0


def test_stations(run):
    made = run("stations")
    assert made["pm25"].isnull().any() and made["complete"].notnull().all()
    assert made["maps"].mean.dims == ("time", "lat", "lon") and (made["maps"].mean > 0).all()


def test_tower(run):
    made = run("tower")
    assert made["totals"].mean() == pytest.approx(made["total"], abs=made["totals"].std())


def test_sensors(run):
    made = run("sensors")
    assert 0.5 < made["error"] / made["plan"].expected_rmse[-1] < 2


def test_compress(run):
    made = run("compress")
    assert made["code"].nbytes < made["sst"][-60:].nbytes / 8
