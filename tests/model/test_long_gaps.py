"""Stations that open late, close early or are out for months."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import coverage, fields, hide
from sklearn.linear_model import Ridge

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._learn import assembly, drift
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve import fitted
from corrkernel._solve.drift import Drift, with_drift
from corrkernel._solve.task import Task

STEPS, SITES = 600, 12


def network(wander, seed=0):
    """Shared weather, and a level of its own at each site. The first four have long gaps."""
    walks = np.random.default_rng([seed, 2]).normal(size=(STEPS, SITES)).cumsum(axis=0)
    truth = fields(STEPS, (SITES,), seed) + wander * walks
    given = hide(truth, 0.05, seed)
    given[:200, 0] = given[350:, 1] = given[200:400, 2] = given[420:, 3] = np.nan
    return truth, given


def dated(values):
    return xr.DataArray(values, {"time": pd.date_range("2020", periods=len(values))}, ("time", "s"))


def learned(wander, seed=0, variables=None):
    truth, given = network(wander, seed)
    variables = variables or Variables.single(SITES)
    return drift.learn_drift(truth, np.isfinite(given), np.arange(STEPS * 1.0), variables)


def test_bars_cover_more_of_the_long_gaps_of_drifting_sites(monkeypatch):
    def covered():
        shares = []
        for seed in range(3):
            truth, given = network(0.05, seed)
            deep = np.where(np.arange(SITES) < 4, given, truth)
            shares.append(coverage(ck.fill(dated(given), correction="none"), truth, deep))
        return np.mean(shares)

    widened = covered()
    monkeypatch.setattr(assembly, "learn_drift", lambda *_: None)
    assert covered() + 0.05 < widened < 0.99


def test_drift_spreads_the_totals_of_samples_and_not_their_single_cells(monkeypatch):
    _, given = network(0.05)
    model = ck.fit(dated(given), correction="none")

    def spreads():
        samples = model.reconstruct(dated(given)).sample(60, seed=0).to_numpy()[..., :4]
        return np.sqrt([samples.sum(axis=1).var(axis=0).mean(), samples.var(axis=0).mean()])

    lasting = spreads()
    monkeypatch.setattr(fitted, "with_drift", lambda errors, std, drifts, *rest: errors(*rest))
    totals, cells = lasting / spreads()
    assert totals > 1.5
    assert cells == pytest.approx(1, abs=0.1)


def test_a_drift_lasts_through_its_own_gap_alone_and_keeps_the_variance():
    std, drifts = np.full((7, 2), 2.0), np.zeros((7, 2))
    drifts[:3, 0], drifts[4:, 0], drifts[:2, 1] = (1, 1.5, 2), 1, 0.5

    def white(count, rng):
        return std * rng.normal(size=(count, 7, 2))

    draws = with_drift(white, std, drifts, 40_000, np.random.default_rng(0))
    cells, sizes = draws.swapaxes(1, 2).reshape(-1, 14), drifts.T.ravel()
    gap = np.repeat(np.arange(5), [3, 1, 3, 2, 5])
    expected = np.where(np.eye(14), 4, np.outer(sizes, sizes) * (gap == gap[:, None]))
    np.testing.assert_allclose(np.cov(cells.T), expected, atol=0.1)
    np.testing.assert_allclose(cells[1:].T @ cells[:-1] / len(cells), 0, atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_bars_widen_with_the_distance_and_only_where_sites_drift(seed):
    found = learned(0.05, seed).shares
    assert (np.diff(found[:, 0]) <= 0).all() and (np.diff(found[:, 1]) >= 0).all()
    assert found[-1, 1] > found[30, 2] > 0.01
    assert not found[:, 4:].any() and not found[20:, 0].any()
    assert learned(0, seed).shares.max() < 0.002


def test_the_share_is_interpolated_in_time_and_level_beyond_the_archive():
    shares = Drift(np.array([10.0, 20, 40]), np.float32([[4, 0], [2, 0], [0, 1]]))
    found = shares.at(np.array([-5.0, 15, 35, 99]), np.arange(4)[:, None], np.arange(2))
    np.testing.assert_allclose(found, [[4, 0], [3, 0], [0.5, 0.75], [0, 1]])


def test_short_gaps_helpers_and_an_outage_of_all_sites_widen_nothing():
    truth, _ = network(0.05)
    scattered, times = np.isfinite(hide(truth, 0.3)), np.arange(STEPS * 1.0)
    assert drift.learn_drift(truth, scattered, times, Variables.single(SITES)) is None
    kinds = Variable("target"), Variable("helper", target=False)
    assert learned(0.05, variables=Variables(kinds, 1 * (np.arange(SITES) < 4))) is None
    truth[200:400] = np.nan
    assert parts_of(ck.fit(dated(truth), correction="none"))[0].timing.drift is None


def test_the_errors_by_stretch_are_those_of_a_ridge_regression():
    truth, given = network(0.05)
    seen, edges = np.isfinite(given), np.arange(0, STEPS + 1, 100)
    teaches = np.abs(np.arange(6) - np.arange(6)[:, None]) > 1
    found = drift._squared_errors(drift._grams(truth, seen, np.array([5]), edges), teaches)[0]

    scaled, stretch = (truth - truth.mean(axis=0)) / truth.std(axis=0), np.arange(STEPS) // 100
    peers, own = np.delete(scaled, 5, axis=1), scaled[:, 5]
    for number, total in enumerate(found):
        taught, asked = teaches[number, stretch] & seen[:, 5], (stretch == number) & seen[:, 5]
        ridge = Ridge((0.003 + 1 / seen[:, 5].sum()) * taught.sum()).fit(peers[taught], own[taught])
        assert total == pytest.approx(np.sum((ridge.predict(peers) - own)[asked] ** 2), rel=1e-5)


def test_the_widening_follows_the_sites_and_survives_saving_and_chunks(tmp_path):
    names = list("qwertyuiopas")
    given = dated(network(0.05)[1]).assign_coords(s=names)
    result = ck.fill(given, correction="none")
    turned = ck.fill(given[:, ::-1], correction="none")
    np.testing.assert_allclose(turned.std.sel(s=names), result.std, rtol=1e-4)
    result.model.save(tmp_path / "model.nc")
    again = ck.load(tmp_path / "model.nc").reconstruct(given.chunk(time=170))
    np.testing.assert_allclose(again.std, result.std, rtol=1e-4)


def test_a_site_that_is_back_in_service_gets_no_drift_in_a_short_gap():
    closed = Drift(np.array([10.0, 20, 30]), np.float32([[0, 0], [0.5, 0], [1, 0]]))
    seen = np.ones((30, 2), bool)
    seen[4, 0] = seen[10:, 0] = False
    task = Task(np.zeros(seen.shape), seen, ~seen, 100 + np.arange(30.0))
    np.testing.assert_allclose(closed.in_task(task, 50), [0.1, *np.arange(1, 11) / 10, *[1] * 10])
