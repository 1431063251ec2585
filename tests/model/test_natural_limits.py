"""Floors and ceilings that results keep without being asked."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide

import corrkernel as ck
from corrkernel._archive.units import whole_of_share
from corrkernel._run.natural_limits import natural_range


@pytest.fixture(scope="module")
def latent():
    values = fields(200, (5, 6))
    return (values - values.mean(axis=0)) / values.std(axis=0)


def extremes(result):
    parts = result.mean, result.expectation, *result.interval(0.999), result.sample(3)
    return min(float(part.min()) for part in parts), max(float(part.max()) for part in parts)


def test_what_was_never_negative_stays_so_unless_it_is_seen_to_be(latent):
    given = hide(np.logaddexp(0, 4 * latent + 3) / 4, 0.25)
    result = ck.fill(given, transform="none")
    assert extremes(result)[0] == 0
    frost = given[:5] - 5
    assert result.model.reconstruct(frost).mean[np.isnan(frost)].min() < -1


def test_a_gap_in_a_frost_is_not_held_at_zero():
    hours = pd.date_range("2024-01-01", periods=300, freq="h")
    mild = pd.Series(10 + fields(300, (3,), memory=0.95)[:, 1], hours)
    model, frost = ck.fit(mild, correction="none"), (mild - 15).where(hours != hours[100])
    assert mild.min() > 0
    assert model.reconstruct(frost).mean.iloc[100] < -2


@pytest.mark.parametrize("offset", [0, 273.15])
def test_values_at_which_readings_pile_up_are_limits(latent, offset, tmp_path):
    floor, ceiling = offset - 1.8, offset + 2
    given = hide((offset + 2 * latent).clip(floor, ceiling), 0.25)
    ck.fit(given).save(tmp_path / "model.nc")
    model = ck.load(tmp_path / "model.nc")
    assert extremes(model.reconstruct(given)) == (floor, ceiling)
    lazy = xr.DataArray(given, dims=("signal", "y", "x")).chunk(signal=64)
    assert extremes(ck.fill(lazy)) == (floor, ceiling)
    for sign, limit in (1, ceiling), (-1, floor):
        beyond = given[:5] + 5 * sign
        assert (sign * (model.reconstruct(beyond).mean[np.isnan(beyond)] - limit)).max() > 1


def test_a_pile_holds_in_another_precision(latent):
    given = hide((2 * latent).clip(-1.8), 0.25)
    model = ck.fit(given.astype(np.float32))
    assert extremes(model.reconstruct(given))[0] == pytest.approx(-1.8)


def test_below_a_detection_limit_the_floor_falls_to_zero(latent):
    given = hide((2 + 2 * latent).clip(1), 0.25)
    model = ck.fit(given, transform="none")
    assert extremes(model.reconstruct(given))[0] == 1
    assert extremes(model.reconstruct(given[:20] - 1))[0] == 0


def test_a_percentage_stays_within_100_unless_told_or_seen_otherwise(latent):
    values = hide(100 - np.logaddexp(0, 8 * latent + 6), 0.25)
    humidity = xr.DataArray(values, dims=("signal", "y", "x"), attrs={"units": "%"})
    assert extremes(ck.fill(humidity))[1] == 100
    assert 100 < extremes(ck.fill(humidity, bounds=(None, 102)))[1] <= 102
    assert extremes(ck.fill(humidity.drop_attrs()))[1] > 100
    humidity[0, 0, 0] = 100.5
    assert ck.fill(humidity).interval(0.999)[1][1:].max() > 100


@pytest.mark.parametrize(
    ("name", "attrs", "whole"),
    [
        ("rh", {"units": "percent"}, 100),
        ("Humidity (%)", {}, 100),
        ("cover_pct", {}, 100),
        ("ice", {"standard_name": "sea_ice_area_fraction", "units": "1"}, 1),
        ("ice", {"standard_name": "sea_ice_area_fraction", "units": "%"}, 100),
        ("albedo", {}, 1),
        ("refraction", {}, np.inf),
        (
            "co2",
            {"standard_name": "mole_fraction_of_carbon_dioxide_in_air", "units": "ppm"},
            np.inf,
        ),
        ("aod", {"units": "1"}, np.inf),
        ("tmax_90th_percentile", {}, np.inf),
        ("pctl", {}, np.inf),
    ],
)
def test_shares_are_known_by_their_units_or_names(name, attrs, whole):
    assert whole_of_share(name, attrs) == whole


@pytest.mark.parametrize("seed", range(20))
def test_rounded_readings_and_one_plateau_are_no_pile(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(20, rng.uniform(0.5, 5), 2000).round()
    assert natural_range(values, values, np.inf) == (0, np.inf)
    values[500:560] = values.max() + 1
    assert natural_range(values, values, np.inf) == (0, np.inf)
