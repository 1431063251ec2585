"""A nonlinear response to drivers, on top of the Gaussian estimate."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import hide, rmse
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._learn import kernel_ridge
from corrkernel._run import blocks
from corrkernel._solve.response import matern

STEPS = 900
HOURS = pd.date_range("2020-05-01", periods=STEPS, freq="h")


def weather(seed, *shape):
    """Series of about unit variance, which last a few steps."""
    shocks = np.random.default_rng([seed, 2]).normal(size=(STEPS, *shape))
    return lfilter([0.6], [1, -0.8], shocks, axis=0)


def outages(truth, seed=0):
    """A fifth of the half days of each series are lost."""
    lost = np.random.default_rng(seed).random((STEPS // 12, *truth.shape[1:])) < 0.2
    return np.where(np.repeat(lost, 12, axis=0), np.nan, truth)


def covered(result, truth, cells):
    lower, upper = (limit.flux.values for limit in result.interval(0.95))
    return np.mean(((lower <= truth) & (truth <= upper))[cells])


@pytest.fixture(scope="module")
def tower():
    """The flux is the product of two drivers, and so is correlated with neither."""
    light, warmth = weather(0), weather(1)
    truth = light * warmth + 0.1 * weather(2)
    each = {"flux": outages(truth), "light": hide(light, 0.03), "warmth": warmth}
    given = xr.Dataset({name: ("time", values) for name, values in each.items()}, {"time": HOURS})
    return truth, given, ck.fill(given, targets=["flux"])


def test_a_product_of_drivers_fills_outages(tower):
    truth, given, result = tower
    assert "nonlinear response" in repr(result.model)
    assert rmse(result.mean.flux, truth, given.flux.values) < 0.3 * truth.std()
    assert covered(result, truth, given.flux.isnull()) > 0.88


def test_it_is_part_of_the_correction(tower):
    truth, given, result = tower
    plain = ck.fill(given, targets=["flux"], correction="none")
    assert "nonlinear response" not in repr(plain.model)
    assert rmse(plain.mean.flux, truth, given.flux.values) > 0.7 * truth.std()
    lines = str(result.model.validation).splitlines()
    before, after = (
        float(line.split()[-1]) for line in lines if line.startswith(("with time", "with the corr"))
    )
    assert after < 0.5 * before


def test_a_straight_response_gains_nothing_by_it():
    light = weather(0)
    given = pd.DataFrame({"flux": outages(2 * light + weather(1)), "light": light}, HOURS)
    assert "nonlinear response" not in repr(ck.fit(given, targets=["flux"]))


def test_a_saved_model_and_a_lazy_input_give_the_same(tower, tmp_path, monkeypatch):
    _, given, result = tower
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 600)
    result.model.save(tmp_path / "model.nc")
    again = ck.load(tmp_path / "model.nc").reconstruct(given.chunk(time=100))
    assert_allclose(again.mean.flux, result.mean.flux, atol=1e-5)
    assert_allclose(again.std.flux, result.std.flux, atol=1e-5)


def test_the_order_of_the_variables_does_not_matter(tower):
    _, given, result = tower
    other = ck.fill(given[["warmth", "flux", "light"]], targets=["flux"])
    assert_allclose(other.mean.flux, result.mean.flux, atol=1e-4)


def test_a_causal_fill_responds_and_ignores_later_steps(tower):
    truth, given, result = tower
    changed = given + xr.DataArray(np.arange(STEPS) >= 500, dims="time")
    one, other = (result.model.reconstruct(x, causal=True).mean.flux for x in (given, changed))
    assert_allclose(one[:500], other[:500], atol=1e-9)
    assert rmse(one, truth, given.flux.values) < 0.35 * truth.std()


def test_the_bars_widen_where_the_drivers_are_gone_too(tower):
    truth, given, result = tower
    down = given.where((given.time < HOURS[300]) | (given.time > HOURS[420]))
    for each in down, given.assign(light=given.light * np.nan):
        found = result.model.reconstruct(each)
        assert rmse(found.mean.flux, truth, each.flux.values) < 1.3 * truth.std()
        assert 0.85 < covered(found, truth, each.flux.isnull() & each.light.isnull()) < 1


def test_the_bars_widen_where_a_driver_is_unlike_any_before(tower):
    truth, given, result = tower
    shifted = given.assign(light=given.light + 2, flux=given.flux + 2 * given.warmth)
    found = result.model.reconstruct(shifted)
    assert covered(found, truth + 2 * given.warmth.values, given.flux.isnull()) > 0.75


def test_a_noisy_reading_of_a_driver_counts_for_less(tower):
    truth, given, result = tower
    noise = xr.DataArray(5.0 * (np.arange(STEPS) % 5 == 0), given.coords)
    noisy = given.assign(light=given.light + noise * np.random.default_rng(5).normal(size=STEPS))
    found, cells = result.model.reconstruct(noisy, noise={"light": noise}), noise > 0
    assert covered(found, truth, given.flux.isnull() & cells) > 0.85
    assert rmse(found.mean.flux[cells], truth[cells], given.flux.values[cells]) < 0.8 * truth.std()
    exact = result.model.reconstruct(given, noise={"light": 1e-4})
    assert_allclose(exact.mean.flux, result.mean.flux, atol=1e-3)


def test_noisy_readings_of_the_target_teach_the_response_too(tower):
    truth, given, _ = tower
    noisy = given.assign(flux=given.flux + 0.4 * np.random.default_rng(5).normal(size=STEPS))
    found = ck.fill(noisy, targets=["flux"], noise={"flux": 0.4})
    assert rmse(found.mean.flux, truth, given.flux.values) < 0.5 * truth.std()


def test_no_step_beyond_the_window_counts(tower):
    fitted = parts_of(tower[2].model).fitted
    predictor = replace(fitted.timing.even.predictor, gaussian=fitted.timing.layered.predictor)
    task = fitted.task(tower[1].to_dataarray().values.T, np.arange(STEPS * 1.0))
    rows = np.flatnonzero(task.wanted.any(axis=1))[80:90]
    whole = replace(task, wanted=task.wanted & np.isin(task.times, rows)[:, None])
    near = task.focused(rows, predictor.reach)[0]
    assert len(near.times) < 0.8 * STEPS
    one, other = (predictor.estimate(fitted.timing.folds.moments, x).mean for x in (whole, near))
    assert_allclose(one, other, atol=1e-8)


@pytest.mark.parametrize("shared", [False, True])
def test_each_station_has_its_own_response_to_its_own_or_to_shared_weather(shared):
    light = weather(0, 1 if shared else 3)
    truth = np.abs(light - [-0.5, 0, 0.5]) * [1, -1, 2] + 0.1 * weather(1, 3)
    driver = ("time", light[:, 0]) if shared else (("time", "station"), light)
    given = xr.Dataset({"flux": (("time", "station"), outages(truth)), "light": driver})
    result = ck.fill(given.assign_coords(time=HOURS), targets=["flux"])
    assert "nonlinear response" in repr(result.model)
    assert rmse(result.mean.flux, truth, given.flux.values) < 0.2


def test_without_helpers_the_fuller_variables_drive():
    light = weather(0)
    truth = np.cos(2 * light) + 0.1 * weather(1)
    given = pd.DataFrame({"flux": outages(truth), "light": hide(light, 0.02)}, HOURS)
    result = ck.fill(given, targets=["flux", "light"])
    assert rmse(result.mean["flux"], truth, given["flux"].to_numpy()) < 0.3 * truth.std()


def test_a_direction_drives_across_north():
    angle = 2 * weather(0)
    truth = np.cos(2 * angle) + 0.1 * weather(1)
    wind = "time", np.rad2deg(angle) % 360, {"standard_name": "wind_from_direction"}
    given = xr.Dataset({"dust": ("time", outages(truth)), "wind": wind}, {"time": HOURS})
    result = ck.fill(given, targets=["dust"])
    assert rmse(result.mean.dust, truth, given.dust.values) < 0.3 * truth.std()


def test_with_every_point_a_centre_it_is_plain_kernel_ridge(monkeypatch):
    rng = np.random.default_rng(0)
    points, targets, fold = rng.normal(size=(50, 3)), rng.normal(size=50), np.arange(50) % 10
    among, worth = matern(points, points), rng.uniform(0.2, 1, 50)
    assert_allclose(among, Matern(np.sqrt(3), nu=1.5)(points), atol=1e-12)
    monkeypatch.setattr(kernel_ridge, "_RIDGES", np.array([0.3]))
    monkeypatch.setattr(kernel_ridge, "_HUBER", 100)
    weights = kernel_ridge.kernel_ridge(among, targets, worth, fold, among)
    for number, own in enumerate(weights):
        taught = fold != number
        ridge = KernelRidge(0.3 * kernel_ridge._EASING, kernel="precomputed")
        ridge.fit(among[np.ix_(taught, taught)], targets[taught], worth[taught])
        assert_allclose(among @ own, ridge.predict(among[:, taught]), atol=1e-6)
