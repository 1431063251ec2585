"""Days that are like other days at every site and hour, whatever the calendar says."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import rmse
from sklearn.linear_model import Ridge

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._learn import series
from corrkernel._prior.moments import Moments
from corrkernel._run import blocks
from corrkernel._solve import folding
from corrkernel._solve.folding import FoldedPredictor, own_means
from corrkernel._solve.task import Task

DAYS, SITES = 40, 16


def counts(kinds, seed=0):
    """Each day is one of so many `kinds`, at random. A fifth of the stations' days are lost."""
    rng = np.random.default_rng(seed)
    daily = 3 * np.sin(np.arange(24) * np.pi / 12)[:, None] * rng.uniform(1, 2, SITES)
    days = daily + rng.normal(size=(kinds, 24, SITES))[rng.integers(kinds, size=DAYS)]
    truth = days.reshape(-1, SITES) + 0.3 * rng.normal(size=(24 * DAYS, SITES))
    lost = np.repeat(rng.random((DAYS, SITES)) < 0.2, 24, axis=0)
    time = pd.date_range("2020-03-02", periods=len(truth), freq="h")
    return truth, xr.DataArray(np.where(lost, np.nan, truth), {"time": time}, ("time", "station"))


@pytest.fixture(scope="module")
def folded():
    truth, given = counts(6)
    return truth, given, ck.fill(given, correction="none")


def test_days_of_a_kind_fill_each_other(folded, monkeypatch):
    truth, given, result = folded
    assert "folded time" in repr(result.model)
    monkeypatch.setattr(series, "try_folding", lambda *_: None)
    without = ck.fill(given, correction="none")
    assert rmse(result.mean, truth, given) < 0.9 * rmse(without.mean, truth, given)
    lower, upper = result.interval(0.95)
    assert 0.92 < ((lower <= truth) & (truth <= upper)).values[given.isnull()].mean() < 0.98


def test_days_that_are_all_alike_are_not_folded():
    assert "folded time" not in repr(ck.fit(counts(1)[1], correction="none"))


def test_a_saved_model_and_a_lazy_input_give_the_same(folded, tmp_path, monkeypatch):
    _, given, result = folded
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 2000)
    result.model.save(tmp_path / "model.nc")
    again = ck.load(tmp_path / "model.nc").reconstruct(given.chunk(time=100))
    np.testing.assert_allclose(again.mean, result.mean, atol=1e-5)
    np.testing.assert_allclose(again.std, result.std, atol=1e-5)


def test_steps_stamped_at_the_half_hour_fold_as_well(folded):
    truth, given, result = folded
    later = given.assign_coords(time=given.time + pd.Timedelta(minutes=30))
    error = rmse(result.model.reconstruct(later).mean.values, truth, given)
    assert error < 1.3 * rmse(result.mean, truth, given)


@pytest.mark.parametrize(("period", "start"), [(24, 0.5), (12.5, 0), (365.25, 0)])
def test_every_step_has_a_cell_of_its_own(period, start, monkeypatch):
    values = np.random.default_rng(0).normal(size=(int(9 * period), 3))
    moments, seen = Moments.by_svd(values), np.ones(values.shape, bool)
    monkeypatch.setattr(folding, "_regressed", lambda readings, *_: readings)
    found = own_means(moments, Task(values, seen, ~seen, start + np.arange(len(values))), period, 8)
    np.testing.assert_allclose(found, values - values.mean(axis=0), atol=1e-12)


def test_stated_noise_wears_the_fold_down_without_a_jump(folded):
    truth, given, result = folded
    fills = (result.model.reconstruct(given, noise=noise) for noise in (0.2, 0.25, 0.3, 0.35, 0.4))
    errors = [rmse(fill.mean, truth, given) for fill in fills]
    assert np.abs(np.diff(np.log(errors))).max() < 0.04


def test_a_causal_fill_ignores_the_rest_of_the_day(folded):
    _, given, result = folded
    changed = given + 0.5 * (np.arange(len(given)) >= 492)[:, None]
    one, other = (result.model.reconstruct(x, causal=True).mean[:492] for x in (given, changed))
    np.testing.assert_allclose(one, other, atol=1e-9)


@pytest.mark.parametrize("days", [1, 2, 5])
def test_a_few_days_lose_nothing_by_it(folded, days):
    truth, given, result = folded
    parts = parts_of(result.model)
    timing = parts.fitted.timing
    plain = replace(timing, even=timing.even._replace(predictor=timing.even.predictor.gaussian))
    models = result.model, ck.Model(parts._replace(fitted=replace(parts.fitted, timing=plain)))
    truth, given = truth[: 24 * days], given[: 24 * days]
    ours, theirs = (rmse(model.reconstruct(given).mean, truth, given) for model in models)
    assert ours < 1.01 * theirs


def test_no_step_beyond_the_window_counts(folded):
    fitted = parts_of(folded[2].model).fitted
    predictor = FoldedPredictor(fitted.timing.layered.predictor, 24.0, 6, 0.8)
    task = fitted.task(folded[1].values, np.arange(24.0 * DAYS))
    rows = np.arange(470, 490)
    whole = replace(task, wanted=task.wanted & np.isin(task.times, rows)[:, None])
    near = task.focused(rows, predictor.reach)[0]
    assert len(near.times) < 0.8 * len(task.times)
    one, other = (predictor.estimate(fitted.timing.folds.moments, x).mean for x in (whole, near))
    np.testing.assert_allclose(one, other, atol=1e-10)


def test_a_turn_is_a_ridge_regression_on_the_others():
    truth = counts(3)[0][: 24 * 9]
    moments, seen = Moments.by_svd(truth), np.ones(truth.shape, bool)
    seen[48:72, :5] = False
    found = own_means(moments, Task(truth, seen, ~seen, np.arange(24.0 * 9)), 24, 8)[48:72]
    level, unit = truth.mean(axis=0), (truth.std(axis=0) + 0.1 * truth.std(axis=0).mean()) / 1.1
    days, known = ((truth - level) / unit).reshape(9, -1), seen[48:72].ravel()
    levels = np.tile([unit.mean() / unit, (level - level.mean()) / unit], 24)
    design = np.vstack([np.delete(days, 2, axis=0), levels]).T
    ridge = Ridge(folding._RIDGE, fit_intercept=False).fit(design[known], days[2, known])
    trust = known.sum() / (known.sum() + folding._FEW_READINGS)
    np.testing.assert_allclose(found, trust * ridge.predict(design).reshape(24, -1) * unit)
