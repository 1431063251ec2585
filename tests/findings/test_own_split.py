"""`validate` against scores computed by hand."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import coverage, fields, hide, rmse
from matplotlib.figure import Figure

import corrkernel as ck

TRUTH = fields(24, (5, 6), memory=0.7)
HIDDEN = np.isnan(hide(TRUTH, 0.25))
QUICK = {"kernel": "correlation", "gamma": 0.01}


def test_the_score_is_that_of_a_fill_of_the_rest():
    times = np.random.default_rng(0).permutation(24)
    data = xr.DataArray(hide(TRUTH, 0.1, seed=3), {"time": times}, ("time", "y", "x"))
    cells, before = data.copy(data=HIDDEN), data.copy(deep=True)
    validation, result = ck.validate(data, hide=cells.T), ck.fill(data.where(~cells))
    scored = np.where(HIDDEN & data.notnull(), np.nan, 0)
    assert validation.rmse == pytest.approx(rmse(result.mean, TRUTH, scored))
    assert validation.mae == pytest.approx(abs(result.mean.values - TRUTH)[np.isnan(scored)].mean())
    assert validation.coverage == pytest.approx(coverage(result, TRUTH, scored))
    assert validation.table["cells"].tolist() == [np.isnan(scored).sum()]
    lines = data.where(~cells).sortby("time").interpolate_na("time").sel(time=times)
    by_hand = np.sqrt(np.nanmean((lines.values - TRUTH)[np.isnan(scored)] ** 2))
    assert validation.baselines["linear in time"] == pytest.approx(by_hand, rel=0.1)
    assert "the cells that were hidden" in str(validation)
    xr.testing.assert_identical(data, before)


def test_sites_hidden_whole_are_scored():
    sites = np.arange(30).reshape(5, 6) % 7 == 0
    validation, given = ck.validate(TRUTH, hide=sites, **QUICK), np.where(sites, np.nan, TRUTH)
    result = ck.fill(given, mask=np.ones((5, 6)), **QUICK)
    assert validation.rmse == pytest.approx(rmse(result.mean, TRUTH, given))


def test_each_target_has_its_own_cells_and_figures():
    table = pd.DataFrame(TRUTH[:, 0, :3] * [1, 100, 1], columns=["a", "b", "c"])
    cells = pd.DataFrame(HIDDEN[:, 0, :3], columns=table.columns)
    options = {"targets": ["a", "b"], **QUICK}
    errors = (ck.fill(table.mask(cells), **options).mean - table)[cells][["a", "b"]]
    for given in cells, cells.to_numpy():
        validation = ck.validate(table, hide=given, **options)
        assert validation.rmse == pytest.approx(((errors**2).mean() ** 0.5).to_dict())
    assert "b: the cells that were hidden" in str(validation)


def test_directions_are_scored_by_the_angle_between():
    north, south = (20 * TRUTH + 720) % 360, 20 * TRUTH + 180
    one, other = (
        ck.validate(d, hide=HIDDEN, transform="circular", **QUICK) for d in (north, south)
    )
    assert (one.rmse, one.coverage) == pytest.approx((other.rmse, other.coverage), rel=0.02)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (HIDDEN & False, "no observed cell"),
        (TRUTH, "true or 1"),
        (HIDDEN[:3], "shape"),
        (None, "None"),
    ],
)
def test_bad_cells_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        ck.validate(TRUTH, hide=cells)


def test_the_picture_is_of_the_target_that_had_cells_hidden():
    both = xr.Dataset({"a": (("time", "y", "x"), TRUTH), "b": (("time", "y", "x"), TRUTH**2)})
    validation = ck.validate(both, hide={"b": HIDDEN}, **QUICK)
    bars = validation.plot(figure=Figure()).axes[0].patches
    assert validation.rmse["b"] in [bar.get_width() for bar in bars]


def test_a_later_target_is_reported_like_the_first():
    dims, values = ("time", "site"), fields(30, (6,))
    data = xr.Dataset({"v": (dims, values), "w": (dims, np.exp(0.3 * values[::-1]))})
    cells, options = np.isnan(hide(values, 0.2)), {"transform": {"w": "log"}, "window": 0}
    with pytest.warns(UserWarning, match=f"{cells[:, 0].sum()} hidden cells are outside the mask"):
        found = ck.validate(data, hide={"w": cells}, mask=np.arange(6) > 0, **options)
    assert "nan" not in repr(found)
    assert "Held-out RMSE of w" in found._repr_html_()
    assert "log of w" in ck.fit(data, **options)._repr_html_()
