"""Long series on few sites, where time says more than the neighbours do."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import rmse
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._learn.assembly import Selection
from corrkernel._learn.cycles import Clock, choose_parts
from corrkernel._learn.lag_regression import regress
from corrkernel._learn.transform import open_archive
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve.autoregression import AutoregressivePredictor, one_tile
from corrkernel._solve.blend import BlendedPredictor
from corrkernel._solve.kalman import Dynamics
from corrkernel._solve.task import Problem
from corrkernel._solve.texture import smoothed


def outages(truth, length, seed=0):
    rng, given = np.random.default_rng(seed), truth.copy()
    for column in given.T:
        for start in rng.integers(5, len(truth) - length - 5, len(truth) // length // 5):
            column[start : start + length] = np.nan
    return given


def test_a_small_daily_cycle_is_found_under_a_large_season():
    hours, rng = np.arange(24.0 * 300), np.random.default_rng(0)
    weather = lfilter([0.2], [1, -0.99], rng.normal(size=len(hours)))
    series = 20 * np.sin(hours / 1400) + weather + np.sin(2 * np.pi * hours / 24)
    parts = choose_parts(series[:, None], hours, Clock(3600.0, 0.0, 365.2425 * 86400, None))
    assert "day" in [getattr(part, "name", "") for part in parts]


def test_an_autoregression_of_high_order_is_recovered():
    truth = np.zeros(12)
    truth[[0, 11]] = 0.5, 0.35
    series = lfilter([1], np.append(1, -truth), np.random.default_rng(0).normal(size=20_000))
    dynamics = regress(series[:, None], np.arange(len(series)), 12)
    np.testing.assert_allclose(dynamics.coefficients[0], truth, atol=0.04)


@pytest.fixture(scope="module")
def walks():
    truth = np.random.default_rng(1).normal(size=(700, 4)).cumsum(axis=0)
    given = xr.DataArray(outages(truth, 15), {"time": np.arange(700)}, ("time", "station"))
    return truth, given, ck.fill(given, correction="none")


def test_random_walks_are_filled_about_as_well_as_by_straight_lines(walks):
    truth, given, result = walks
    lines = pd.DataFrame(given).interpolate().to_numpy()
    assert rmse(result.mean, truth, given) < 1.07 * rmse(lines, truth, given)


def test_a_blend_lies_between_its_parts_and_is_saved(walks, tmp_path):
    _, given, result = walks
    parts = parts_of(result.model)
    timing = parts.fitted.timing
    even, layered = timing.even, timing.layered.predictor
    autoregression = getattr(even.predictor, "gaussian", even.predictor)

    def model(predictor):
        changed = replace(timing, even=even._replace(predictor=predictor))
        return ck.Model(parts._replace(fitted=replace(parts.fitted, timing=changed)))

    model(BlendedPredictor(autoregression, layered, 0.35)).save(tmp_path / "model.nc")
    ends = (BlendedPredictor(autoregression, layered, share) for share in (0.0, 1.0))
    first, second = (model(each).reconstruct(given).mean for each in ends)
    assert np.abs(first - second).max() > 0.1
    blended = ck.load(tmp_path / "model.nc").reconstruct(given).mean
    np.testing.assert_allclose(blended, 0.65 * first + 0.35 * second, atol=1e-6)


def test_draws_are_smoothed_only_if_they_are_rougher_than_the_data():
    rng, places = np.random.default_rng(0), np.indices((30, 30)).reshape(2, -1).T.astype(float)
    truth, right = gaussian_filter(rng.normal(size=(2, 20, 30, 30)), (0, 0, 2, 2)).reshape(
        2, 20, -1
    )
    gaps = np.broadcast_to(np.arange(20)[:, None] % 2 == 0, truth.shape)
    arguments = np.zeros(truth.shape), np.where(gaps, np.nan, truth), gaps, places
    np.testing.assert_array_equal(smoothed(right[None], *arguments)[0], right)
    rough = right + 0.07 * rng.normal(size=truth.shape)
    mended = smoothed(rough[None], *arguments)[0]
    before, after, usual = (np.diff(f[::2].reshape(-1, 30)).std() for f in (rough, mended, truth))
    assert before > 1.9 * usual
    assert 0.8 < after / usual < 1.4
    assert mended[gaps].std() == pytest.approx(rough[gaps].std(), rel=0.01)


@pytest.mark.parametrize("drawn", [False, True])
def test_an_autoregression_solves_a_copy_alike_with_or_without_another(drawn):
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -0.9], rng.standard_t(3, (2, 300, 2)), axis=1)
    predictor = AutoregressivePredictor((one_tile(regress(values[0], np.arange(300), 2)),))
    seen, noise = rng.random((300, 2)) < 0.7, np.zeros((300, 2))
    one, two = (
        predictor.solve(None, Problem(values[:n], seen, ~seen, noise, np.arange(300.0), drawn))
        for n in (1, 2)
    )
    np.testing.assert_allclose(one.mean[0], two.mean[0], atol=1e-9)


def test_a_series_with_few_gaps_is_validated_with_readings_around():
    series = pd.Series(lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=4000)))
    series.index = pd.date_range("2020-01-01", periods=4000, freq="h")
    series.iloc[[100, 2000]] = np.nan
    table = ck.fit(series).validation.table
    assert table["rmse"].min() < 0.3 * series.std()


def test_no_held_out_cell_has_two_roles():
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -0.9], rng.normal(size=(3000, 6)), axis=0)
    for start, site in zip(rng.integers(2950, size=6), range(6), strict=True):
        values[start : start + 30, site] = np.nan
    variables = Variables((Variable("", True, "none"),), np.zeros(6, int))
    where = np.arange(6.0)[:, None], np.zeros(1, int)
    chosen = Selection.of(values, np.arange(3000.0), *where, variables)
    archive = open_archive(
        chosen.cells(values), None, chosen.times, chosen.sites, chosen.variables, 6
    )
    asked = np.zeros((4, *values.shape), bool)
    for trial in (trial for each in trial_sets(archive, 2) for trial in each.trials()):
        row, site = np.nonzero(trial.task.wanted)
        asked[trial.roles[row, site], trial.task.times.astype(int)[row], site] = True
    assert archive.split.others and asked[1:].sum(axis=0).max() == 1


def test_a_pure_autoregression_fills_all_folds_at_once(monkeypatch):
    values = lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=(400, 30)), axis=0)
    given = np.where(np.random.default_rng(1).random(values.shape) < 0.2, np.nan, values)
    model = ck.fit(given, times=np.arange(400), correction="none")
    assert isinstance(parts_of(model).fitted.timing.even.predictor, AutoregressivePredictor)
    solve, calls = AutoregressivePredictor.solve, []
    monkeypatch.setattr(AutoregressivePredictor, "solve", lambda *a: calls.append(1) or solve(*a))
    assert rmse(model.reconstruct(given, times=np.arange(400)).mean, values, given) < 0.85
    assert len(calls) == 1


def test_a_short_monthly_series_follows_a_season_that_grows():
    months, rng = np.arange(180), np.random.default_rng(0)
    truth = (1 + months / 30) * rng.normal(size=12)[months % 12] + 0.1 * rng.normal(size=180)
    given = outages(truth[:, None], 4)[:, 0]
    result = ck.fill(pd.Series(given, pd.date_range("2001", periods=180, freq="MS")))
    climatology = pd.Series(given).groupby(months % 12).transform("mean")
    assert rmse(result.mean, truth, given) < 0.4 * rmse(climatology, truth, given)


@pytest.mark.parametrize("absent", ["weekends", "one row in ten"])
def test_a_series_that_skips_steps_still_gets_an_autoregression(absent):
    days, rng = pd.date_range("2001", periods=1400), np.random.default_rng(0)
    smooth = lfilter([1], [1, -1.8, 0.85], rng.normal(size=(len(days), 1)), axis=0)
    kept = days.day_of_week < 5 if absent == "weekends" else rng.random(len(days)) > 0.1
    model = ck.fit(pd.Series(outages(smooth, 3)[:, 0], days)[kept], correction="none")
    assert parts_of(model).fitted.timing.even


@pytest.mark.parametrize("seed", range(3))
def test_a_gauge_that_moves_only_in_storms_keeps_a_share_of_its_variance(seed):
    """With next to none, a shower would be a vast surprise, and would carry other sites with it."""
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(3000, 12))
    series[:, :6] = (rng.random((3000, 1)) < 0.03) * rng.exponential(size=(3000, 6))
    innovation = regress(series, np.arange(3000), 2).innovation
    assert (innovation.diagonal() > 0.1 * series.var(axis=0)).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("storms", "worse_share"), [(1, 0.0), (8, 1.0)])
def test_storms_are_heeded_if_all_sites_share_them_and_do_less_harm_if_not(
    storms, worse_share, seed
):
    rng = np.random.default_rng(seed)
    size = np.where(rng.random((3000, storms)) < 0.03, 8.0, 1.0)
    truth = lfilter([1], [1, -0.98], size * rng.normal(size=(3000, 8)), axis=0)
    seen = np.isfinite(outages(truth, 6, seed))
    problem = Problem(truth[None], seen, ~seen, np.zeros(seen.shape), np.arange(3000.0))
    usual = AutoregressivePredictor((one_tile(Dynamics(0.98 * np.eye(8), np.eye(8))),))
    ours, other = (
        np.abs(predictor.solve(None, problem).mean[0] - truth)[~seen].mean()
        for predictor in (usual, replace(usual, stormy_share=worse_share))
    )
    assert ours < 0.99 * other


@pytest.mark.parametrize("fault", ["clock set", "stray reading", "repeated time"])
def test_one_odd_time_changes_a_fill_little(fault):
    rng = np.random.default_rng(0)
    source = lfilter([1], [1, -0.5], rng.normal(size=1503))
    truth = np.column_stack([source[lag : lag + 1500] for lag in range(3)])  # each lags the next
    truth += 0.1 * rng.normal(size=truth.shape)
    given, even = outages(truth, 4), np.arange(1500.0)
    shift = {"clock set": 0.5, "stray reading": 0.7, "repeated time": 1.0}[fault]
    odd = even - shift * (even > 700)
    usual, ours = (ck.fill(given, times=times, correction="none") for times in (even, odd))
    bound = 1.03 * rmse(usual.mean, truth, given)
    assert rmse(ours.mean, truth, given) < bound
    assert rmse(usual.model.reconstruct(given, times=odd).mean, truth, given) < bound
    assert np.isfinite(ours.sample(2)).all()
