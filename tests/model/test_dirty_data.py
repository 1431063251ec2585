"""Bad readings, readings of uneven quality, and values that obey physical rules."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import coverage, fields, hide, rmse
from scipy import stats

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._archive.directions import is_direction, seems_direction
from corrkernel._learn.calibrating import calibrate
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve.task import Estimate

SHAPE = (5, 6)


@pytest.fixture(scope="module")
def latent():
    values = fields(200, SHAPE)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def gappy(values):
    return hide(values, 0.25)


def between(first, second):
    return (np.asarray(first) - second + 180) % 360 - 180


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.nc")
    return ck.load(tmp_path / "model.nc")


@pytest.fixture(scope="module")
def clean(latent):
    return ck.fill(gappy(latent))


def test_the_expected_error_is_about_the_measured_one(latent, clean):
    validation = clean.model.validation
    assert 0.75 < validation.expected_rmse / rmse(clean.mean, latent, gappy(latent)) < 1.33
    assert f"missing cells: {validation.expected_rmse:.4g}." in str(validation)
    assert "resembles" not in str(validation)
    np.testing.assert_array_equal(clean.expectation, clean.mean)
    assert not clean.suspect.any()


def test_gaps_unlike_any_held_out_are_pointed_out():
    given = hide(fields(40), 0.03)
    given[20:30] = np.nan
    validation = ck.fit(given).validation
    assert validation.expected_rmse > 3 * validation.rmse
    assert "Nothing held out resembles" in str(validation)


def test_a_complete_archive_expects_nothing(latent):
    validation = ck.fit(latent[:30], kernel="correlation").validation
    assert np.isnan(validation.expected_rmse)
    assert "Expected" not in str(validation)


def test_spikes_are_set_aside_and_come_back_unchanged(latent, clean):
    rng, given = np.random.default_rng(3), gappy(latent)
    spike = (rng.random(given.shape) < 0.01) & np.isfinite(given)
    spike[:, 1:] &= ~spike[:, :-1]  # two alike and side by side would be a peak, which is kept
    spike[..., 1:] &= ~spike[..., :-1]
    given[spike] += rng.choice([-5.0, 6.0, -9999.0], spike.sum(), p=[0.45, 0.45, 0.1])
    result = ck.fill(given, robust=True)
    assert result.suspect[spike].mean() > 0.95
    assert result.suspect[~spike].mean() < 0.002
    assert rmse(result.mean, latent, given) < 1.1 * rmse(clean.mean, latent, given)
    np.testing.assert_array_equal(result.mean[spike], given[spike])
    assert not result.filled[spike].any()
    mended = result.model.reconstruct(given, robust=True, denoise=True).mean
    assert np.median(np.abs(mended - latent)[spike]) < 0.2


def test_several_spikes_in_a_signal_do_not_hide_each_other(latent, clean):
    rng, given = np.random.default_rng(1), gappy(latent[:60])
    spike = (rng.random(given.shape) < 0.06) & np.isfinite(given)
    given[spike] += rng.choice([-5.0, 6.0], spike.sum())
    suspect = clean.model.reconstruct(given, robust=True).suspect
    assert suspect[spike].mean() > 0.9
    assert suspect[~spike].mean() < 0.002


def test_a_peak_that_neighbours_share_is_not_suspect():
    # The weather wraps round, so only a wider grid has room for a storm away from its edges.
    values = fields(120)
    rows, columns = np.indices(values.shape[1:])
    storms = values[100:] + 6 * np.exp(-((rows - 7) ** 2 + (columns - 9) ** 2) / 8)
    assert not ck.fit(values[:100]).reconstruct(storms, robust=True).suspect.any()


def test_a_reading_that_the_transform_cannot_take_is_suspect(latent):
    model, signal = ck.fit(np.exp(latent[:40]), transform="log"), np.exp(latent[50])
    signal[2, 2] = -1
    assert np.argwhere(model.reconstruct(signal, robust=True).suspect).tolist() == [[2, 2]]


def test_a_sensor_that_is_always_noisy_keeps_its_variance():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(900, 1)) + 0.7 * rng.normal(size=(900, 8))
    noise = np.where(np.arange(8) < 2, 0.8, 0)
    given = hide(truth + noise * rng.normal(size=truth.shape), 0.2)
    result = ck.fill(given, noise=noise)
    assert 0.88 < coverage(result, truth, np.where(noise > 0, given, 0)) < 0.98


def test_stated_noise_does_no_worse_than_dropping_the_poor_readings(latent):
    ratios, covered = [], []
    for rng in map(np.random.default_rng, range(5)):  # one draw moves the ratio by 5%
        noise = np.where(rng.random(latent.shape) < 1 / 3, 1.5, 0.02)
        given = gappy(latent) + noise * rng.normal(size=latent.shape)
        weighed, dropped = ck.fill(given, noise=noise), ck.fill(np.where(noise > 1, np.nan, given))
        ratios.append(rmse(weighed.mean, latent, given) / rmse(dropped.mean, latent, given))
        covered.append(coverage(weighed, latent, given))
    assert np.mean(ratios) < 1.05
    assert 0.9 < np.mean(covered) < 0.99


def test_rain_keeps_its_zeros_and_its_total(latent, tmp_path):
    truth = 8 * (latent - 0.45).clip(0) ** 1.6
    given, result = gappy(truth), ck.fill(gappy(truth), transform="intermittent")
    gaps = np.isnan(given)
    assert result.expectation[gaps].sum() == pytest.approx(truth[gaps].sum(), rel=0.07)
    assert np.mean(result.mean[gaps & (truth == 0)] > 0.1) < 0.08
    dry = np.mean(result.sample(4)[:, gaps] == 0)
    assert dry == pytest.approx(np.mean(truth[gaps] == 0), abs=0.05)
    again = reloaded(result.model, tmp_path)
    np.testing.assert_allclose(again.reconstruct(given).expectation, result.expectation, atol=1e-9)
    assert again.validation.expected_rmse == result.model.validation.expected_rmse
    assert np.abs(again.decode(again.encode(truth[:3], 0.2)) - truth[:3]).max() <= 0.2


def test_a_censored_calibration_recovers_the_hidden_gaussian():
    rng, count = np.random.default_rng(0), 20_000
    mean, ones = rng.normal(size=count), np.ones(count)
    hidden = 1.4 * mean - 0.5 + 0.6 * rng.normal(size=count)
    variables = Variables((Variable(transform="intermittent"),), np.zeros(count, int))
    estimate = Estimate(mean, ones, ones, ones, 0 * ones)
    calibration = calibrate(estimate, np.where(hidden > 0, hidden, -1.0), variables, 1.0)
    np.testing.assert_allclose(calibration.centre(estimate), 1.4 * mean - 0.5, atol=0.1)
    np.testing.assert_allclose(calibration.std(estimate), 0.6, rtol=0.1)


@pytest.mark.parametrize("power", [1, 2])
def test_moments_under_the_logarithm_are_the_lognormal_ones(power):
    found = Variable(transform="log").moment(np.array([0.3]), np.array([0.5]), power)
    law = stats.lognorm(0.5, scale=np.exp(0.3))
    assert found[0] == pytest.approx(law.expect(lambda x: (x - law.median()) ** power), rel=1e-3)


def test_directions_are_filled_across_north(latent, clean, tmp_path):
    truth, attrs = 45 * latent % 360, {"standard_name": "wind_from_direction", "units": "degree"}
    given = xr.DataArray(gappy(truth), dims=("signal", "y", "x"), attrs=attrs)
    result, gaps = ck.fill(given), np.isnan(given.to_numpy())
    error = np.sqrt(np.mean(between(result.mean, truth)[gaps] ** 2))
    assert result.model.transform == "circular"
    assert error < 1.15 * 45 * rmse(clean.mean, latent, gappy(latent))
    assert result.model.validation.rmse < 1.5 * error
    lower, upper = map(np.asarray, result.interval())
    for values in result.mean, lower, upper, result.sample(2):
        assert 0 <= values.min() <= values.max() <= 360
    assert 0.9 < np.mean(((truth - lower) % 360 <= (upper - lower) % 360)[gaps]) < 0.99
    again = reloaded(result.model, tmp_path).reconstruct(given).mean
    np.testing.assert_allclose(between(again, result.mean.to_numpy()), 0, atol=1e-6)


def test_a_wind_that_goes_round_keeps_its_own_range_of_radians():
    steps = np.random.default_rng(0).normal(0.05, 0.1, 600).cumsum()
    truth = np.angle(np.exp(1j * steps))
    times = {"time": pd.date_range("2020-01-01", periods=600, freq="h")}
    given = xr.DataArray(hide(truth, 0.2), times, attrs={"units": "rad"})
    filled = ck.fill(given, transform="circular", correction="none").mean.to_numpy()
    assert np.abs(filled).max() <= np.pi
    assert np.abs(np.angle(np.exp(1j * (filled - truth)))).max() < 0.4


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"standard_name": "sea_surface_wave_to_direction"}, True),
        ({"long_name": "Wind Direction", "units": "degrees_true"}, True),
        ({"standard_name": "direction_of_sea_water_velocity", "units": "radian"}, True),
        ({"standard_name": "sea_surface_wave_directional_spread", "units": "degree"}, False),
        ({"long_name": "wind speed in the x direction", "units": "m s-1"}, False),
        ({"standard_name": "air_temperature", "units": "degree"}, False),
    ],
)
def test_directions_are_known_by_their_attributes(attrs, expected):
    assert is_direction(attrs) is expected


@pytest.mark.parametrize(
    ("name", "units", "highest", "expected"),
    [
        ("WD_1_1_1", "Decimal degrees", 359.9, True),
        ("wind_dir", "", 360, True),
        ("Wind Direction (deg)", "", 350, True),
        ("wd", "", 16, False),  # the points of a compass, numbered
        ("WD_SIGMA", "", 200, False),
        ("wd", "mm", 300, False),
        ("wind_dir", "", 999, False),
        ("SW_DIR", "", 340, False),
        ("wd_count", "", 340, False),
        ("current_direct", "", 340, False),
        ("crowd", "", 340, False),
    ],
)
def test_directions_are_known_by_their_names_and_values(name, units, highest, expected):
    extremes = np.array([1.0, np.nan, highest])
    assert seems_direction(name, {"units": units}, extremes, extremes) is expected


def test_a_column_of_wind_directions_is_filled_across_north(latent):
    truth = pd.DataFrame({"wind_dir": 25 * latent[:, 2, 2] % 360, "speed": 5 + latent[:, 2, 3]})
    truth.index = pd.date_range("2024-01-01", periods=len(truth), freq="h")
    given = truth.assign(wind_dir=truth.wind_dir.where(np.arange(len(truth)) % 7 != 3))
    found = ck.fill(given, targets=["wind_dir"]).mean.wind_dir
    assert between(found, truth.wind_dir).max() < 60


def test_a_robust_fit_sets_aside_a_mild_value_that_its_transform_cannot_take():
    values = np.exp(0.3 * fields(40, (8,)))
    values[5, 3] = -0.1
    assert ck.fill(values, robust=True, transform="log").suspect[5, 3]
    with pytest.raises(ValueError, match="log transform needs positive"):
        ck.fill(np.where(values < 1, 0, values), robust=True, transform="log")
    with pytest.raises(ValueError, match="intermittent transform needs non-negative.*1 is not"):
        ck.fill(values, transform="intermittent")


def test_decoded_directions_keep_to_their_circle_and_their_bound():
    wind = 50 * fields(40, (8,)) % 360
    model = ck.fit(wind, transform="circular")
    for options in {}, {"method": "compact"}:
        decoded = model.decode(model.encode(wind, 20, **options))
        assert 0 <= decoded.min() <= decoded.max() <= 360
        assert np.abs(decoded - wind).max() <= 20
        turned = wind[:3] - 180
        assert np.abs(model.decode(model.encode(turned, 20, **options)) - turned).max() <= 20


def meters(reset):
    rng = np.random.default_rng(3)
    totals = 20000 + np.cumsum(10 * rng.lognormal(0, 0.5, (1000, 5)), axis=0)
    totals[600:, 0] -= reset * totals[600, 0]
    lost = np.repeat(rng.random((100, 5)) < 0.12, 10, axis=0)
    lost[570:630] = lost[:10] = lost[-10:] = False
    return pd.DataFrame(totals, pd.date_range("2021", periods=1000)).mask(lost)


def test_a_model_that_a_straight_line_beats_says_so(recwarn):
    ck.fit(meters(reset=False), correction="none")
    assert not recwarn.list
    with pytest.warns(UserWarning, match="the simple method '.*linear.*' has an RMSE of"):
        ck.fit(meters(reset=True), correction="none")


def test_the_error_bars_of_a_downpour_do_not_run_away():
    rng = np.random.default_rng(0)
    level = 20 * rng.normal(size=4000).clip(0) ** 4
    sizes, ones = np.sqrt(0.1 + level), np.ones(len(level))
    estimate = Estimate(level, ones, 2 * ones, ones, 0 * ones)
    truth = level + sizes * rng.normal(size=len(level))
    ratios = calibrate(estimate, truth, Variables.single(len(level)), 1.0).std(estimate) / sizes
    assert 0.5 < ratios[level > np.quantile(level, 0.99)].max() < 4


def grab_samples():
    """Sediment that is a power of the flow, and is sampled on one day in twenty."""
    rng, latent = np.random.default_rng(0), fields(1460, (1,), memory=0.9)[:, 0]
    latent = 0.8 * (latent - latent.mean()) / latent.std()
    truth = np.exp(2 + 1.3 * latent + rng.normal(0, 0.15, len(latent)))
    columns = {"sediment": hide(truth, 0.95), "flow": np.exp(3 + latent)}
    return truth, pd.DataFrame(columns, pd.date_range("2018", periods=len(truth)))


def test_a_skewed_helper_takes_the_logarithm_of_its_target():
    truth, given = grab_samples()
    result = ck.fill(given, targets=["sediment"], transform="log")
    assert result.expectation.sediment.sum() == pytest.approx(truth.sum(), rel=0.1)
    assert result.mean.sediment.max() < 2 * truth.max()
    assert "cells could be scored" in str(result.model.validation)


@pytest.mark.parametrize(
    ("transform", "least", "expected"),
    [
        ("log", 1.0, "log"),
        ("log", 0.0, "sqrt"),
        ("log", -1.0, "none"),
        ("sqrt", 1.0, "sqrt"),
        ("none", 1.0, "none"),
        ({"sediment": "log", "flow": "none"}, 1.0, "none"),
        ({"sediment": "none", "flow": "log"}, 1.0, "log"),
    ],
)
def test_a_helper_follows_as_far_as_its_values_and_the_user_allow(transform, least, expected):
    given = grab_samples()[1]
    given.iloc[7, 1] = least
    model = ck.fit(given, targets=["sediment"], transform=transform, window=0)
    assert parts_of(model).fitted.variables.each[1].transform == expected


def test_a_helper_that_is_often_zero_takes_the_root():
    given = grab_samples()[1]
    given["flow"] = (given.flow - given.flow.quantile(0.1)).clip(lower=0)
    model = ck.fit(given, targets=["sediment"], transform="log", window=0)
    assert parts_of(model).fitted.variables.each[1].transform == "sqrt"


@pytest.mark.parametrize("transform", ["log", "sqrt"])
def test_a_stream_that_later_runs_dry_counts_as_very_low(transform):
    truth, given = grab_samples()
    model = ck.fit(given, targets=["sediment"], transform=transform, window=0)
    later = pd.DataFrame({"sediment": np.nan, "flow": [0.0, -1.0, 20.0]}, given.index[:3])
    dry, reversed_flow, usual = model.reconstruct(later, noise={"flow": 0.01}).mean.sediment
    assert dry == pytest.approx(reversed_flow) and dry < np.quantile(truth, 0.1) < usual


def test_a_constant_beside_other_variables_brings_no_warning(recwarn):
    table = pd.DataFrame(fields(1500, (3,), memory=0.9), pd.date_range("2020", periods=1500))
    table = table.set_axis(["snow", "a", "b"], axis=1).assign(snow=0.0)
    ck.fit(table.mask(np.isnan(hide(table.to_numpy(), 0.3))), targets=list(table))
    assert not recwarn.list
