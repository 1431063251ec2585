"""One series alone, one image alone, stated cycles, and gaps too long to fill."""

import datetime

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import corrkernel as ck
from corrkernel._archive.durations import duration
from corrkernel._archive.layout import archive_layout
from corrkernel._archive.times import DAY, Calendar

HOURS = pd.date_range("2021-03-01", periods=240, freq="h", tz="Europe/Rome", name="when")
WAVE = pd.Series(5 * np.sin(np.arange(240) * np.pi / 12), HOURS, name="level")
SERIES = (WAVE + np.random.default_rng(0).normal(0, 0.2, 240)).mask(
    np.isin(np.arange(240), [0, 20, 21, 22, *range(60, 66), *range(100, 130), 238, 239])
)


@pytest.fixture(scope="module")
def series():
    return ck.fill(SERIES, cycles=["day"], correction="none")


def test_a_series_is_filled_with_its_cycle(series, tmp_path):
    assert series.mean.index.equals(HOURS) and series.mean.name == "level"
    assert abs(series.mean - WAVE)[100:130].max() < 0.6
    assert series.sample(3).shape == (3, 240)
    assert "cycles (day)" in repr(series.model) and "correction" not in repr(series.model)
    series.model.save(tmp_path / "model.nc")
    model = ck.load(tmp_path / "model.nc")
    assert abs(model.mean) < 0.5 and model.mask
    labelled = SERIES.tz_convert(None).rename_axis("time").to_xarray()
    assert_allclose(model.reconstruct(labelled).mean, series.mean)
    assert_allclose(model.reconstruct(labelled.to_dataset().chunk()).mean["level"], series.mean)


def test_validation_says_what_the_cycle_gained(series):
    validation = series.model.validation
    assert validation.rmse < 0.2 * validation.baselines["mean"]
    lines = str(validation).splitlines()
    assert max(map(len, lines)) <= 100
    for part in "mean ", "mean cycle", "with time", "simple: linear in time":
        assert any(line.startswith(part) for line in lines)


def test_a_series_is_drawn_through_time(series):
    matplotlib.use("agg")
    assert series.plot().axes[0].get_ylabel() == "level"
    assert len(series.model.plot().axes) == 1
    matplotlib.pyplot.close("all")


def test_cycles_in_steps_need_no_times():
    table = np.column_stack([SERIES, 2 * SERIES])
    result = ck.fill(table, cycles=[24], correction="none", window=1)
    assert np.abs(result.mean[100:130, 0] - WAVE[100:130]).max() < 0.6


@pytest.mark.parametrize("max_gap", [6, "6h", "6H", datetime.timedelta(hours=6), 29, "6"])
def test_longer_runs_stay_missing_whole(series, max_gap):
    result = series.model.reconstruct(SERIES, max_gap=max_gap)
    assert_array_equal(np.flatnonzero(result.mean.isna()), range(100, 130))
    assert_array_equal(result.filled, SERIES.isna() & result.mean.notna())
    assert result.std.isna().equals(result.mean.isna())


@pytest.mark.parametrize("max_gap", [0, 1, 2, 5, 29, 30])
def test_runs_are_measured_across_blocks_in_time_order(series, max_gap, monkeypatch):
    monkeypatch.setattr(
        "corrkernel._run.bundle.spans", lambda *_: [range(at, at + 16) for at in range(0, 240, 16)]
    )
    gaps = SERIES.isna()
    lengths = gaps.groupby((~gaps).cumsum()).transform("sum")
    lazy = SERIES.tz_convert(None).to_xarray()[::-1].chunk()
    result = series.model.reconstruct(lazy, max_gap=f"{max_gap}h")
    assert_array_equal(result.filled[::-1], gaps & (lengths <= max_gap))


def test_absent_rows_count_in_a_duration(series):
    result = series.model.reconstruct(SERIES.drop(HOURS[101:130]), max_gap="6h")
    assert result.mean.index[result.mean.isna()].equals(HOURS[100:101])


@pytest.mark.parametrize(
    ("calendar", "days"), [("360_day", 360), ("noleap", 365), ("standard", 365.2425)]
)
def test_the_year_is_that_of_the_calendar(calendar, days):
    dates = xr.date_range("2000-01-01", periods=3, calendar=calendar, use_cftime=True)
    stored = xr.Variable("time", [0, 1, 2], {"units": "days since 2000-1-1", "calendar": calendar})
    for time in dates, stored:
        found = archive_layout(xr.DataArray(np.zeros(3), {"time": time}, "time")).calendar
        assert duration("year", "A cycle", found).length == days * DAY


def test_a_duration_may_have_several_units():
    assert duration("12h25min", "A cycle", Calendar(True)) == (44700, False)


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (SERIES.reset_index(drop=True), {"cycles": ["year"]}, "no dates"),
        (SERIES.reset_index(drop=True), {"max_gap": "6h"}, "no dates"),
        (SERIES, {"cycles": ["fortnight"]}, "A cycle must be 'year'"),
        (SERIES, {"cycles": [-3]}, "A cycle must be"),
        (SERIES, {"cycles": ["1h"]}, "too short"),
        (SERIES, {"cycles": "day", "window": 0}, "Cycles need time"),
        (SERIES, {"max_gap": True}, "max_gap must be"),
        (SERIES.to_numpy(), {}, "only one signal"),
        (np.ones((1, 4, 4)), {}, "same value"),
    ],
)
def test_what_cannot_be_learned_is_refused(data, arguments, message):
    with pytest.raises(ValueError, match=message):
        ck.fill(data, **arguments)


def test_one_image_is_filled_in_every_cell(tmp_path):
    y, x = np.mgrid[:14, :16]
    truth = xr.DataArray(np.sin(y / 4) + np.cos(x / 5), dims=("y", "x"), name="height")
    image = truth.where((np.hypot(y - 6, x - 7) > 2) & (y != 11))
    result = ck.fill(image)
    assert result.mean.dims == ("y", "x") and result.model.mask.all()
    assert abs(result.mean - truth).max() < 0.15
    result.model.save(tmp_path / "model.nc")
    assert_allclose(ck.load(tmp_path / "model.nc").reconstruct(image).mean, result.mean)
    masked = ck.fill(image.to_numpy()[None], mask=y != 11).mean
    assert_array_equal(np.isnan(masked[0]), y == 11)


def test_a_named_axis_still_holds_the_signals():
    image = xr.DataArray(np.zeros((4, 5)), dims=("y", "x"))
    assert archive_layout(image).signal_dim is None
    assert archive_layout(image, "y").signal_dim == "y"
    assert archive_layout(image.to_numpy()).n_signals == 4
    assert archive_layout(image.rename(y="member")).signal_dim == "member"
