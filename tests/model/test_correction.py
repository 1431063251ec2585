"""How far the trees may move an estimate, and the error bars that they give it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import coverage, hide, rmse

import corrkernel as ck
from corrkernel._api.model import parts_of

STEPS = 1800


@pytest.fixture(scope="module")
def network():
    """Sites of very different sizes that saturate at different levels. One has a short record."""
    rng = np.random.default_rng(0)
    common = np.abs(rng.normal(size=(STEPS, 1))) + 0.05 * rng.normal(size=(STEPS, 8))
    truth = np.minimum(common, rng.uniform(0.5, 2, 8)) * [1, 20, 1, 25, 2, 30, 1, 20]
    given = hide(truth, 0.15)
    given[150:, 2] = np.nan
    given = xr.DataArray(given, {"time": pd.date_range("2020", periods=STEPS)}, ("time", "site"))
    fitted = parts_of(ck.fit(given, transform="none", window=2))[0]
    task = fitted.task(given.to_numpy(), np.arange(STEPS * 1.0))
    trees, moments = fitted.timing.corrected.predictor, fitted.timing.folds.moments
    return trees, moments, task


def test_the_doubt_about_a_short_record_does_not_magnify_its_correction(network):
    trees, moments, task = network
    task = replace(task, wanted=task.wanted & (np.arange(8) == 2))
    found, _, unit, _ = trees.inputs(moments, task)
    assert trees.extra[2] > 5 * moments.spectrum.variance[2]
    assert (
        np.median(unit) < np.sqrt(moments.spectrum.variance[2]) < np.median(found.variance) ** 0.5
    )


def test_trees_leave_alone_the_cells_beyond_their_reach_if_no_example_was(network):
    trees, moments, task = network
    steps, sites = np.nonzero(task.wanted)
    before, after = replace(trees, extra=np.zeros(8)).before_and_after(moments, task)
    remote = (sites == 2) & (steps > 150 + trees.around.reach)
    assert trees.remote_trust < 0.05
    change = np.abs(after.mean - before.mean)
    assert change[remote].mean() < 0.1 * change[(sites == 2) & ~remote].mean()


def test_bars_follow_a_scatter_that_depends_on_the_hour(tmp_path):
    rng, hours = np.random.default_rng(0), pd.date_range("2020", periods=4000, freq="h")
    noon = np.isin(hours.hour, range(9, 15))
    driver = rng.normal(size=len(hours))
    truth = np.abs(driver) + np.where(noon, 0.6, 0.1) * rng.normal(size=len(hours))
    given = hide(truth, 0.2)
    table = pd.DataFrame({"flux": given, "driver": driver}, hours)
    ck.fit(table, targets=["flux"], window=2, transform="none").save(tmp_path / "model.nc")
    result = ck.load(tmp_path / "model.nc").reconstruct(table)
    assert rmse(result.mean["flux"], truth, given) < 0.4
    for cells in noon, ~noon:
        covered = coverage(result, truth[:, None], np.where(cells, given, 0)[:, None], 0.8)
        assert covered == pytest.approx(0.8, abs=0.08)
