"""Changes to an archive that must not show in its fill."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide, rmse

import corrkernel as ck

CHANGES = {
    "transposed": lambda field: field.transpose("lon", "time", "lat"),
    "latitude flipped": lambda field: field.isel(lat=slice(None, None, -1)),
    "longitudes 0 to 360": lambda field: field.assign_coords(lon=field.lon % 360).sortby("lon"),
}


@pytest.fixture(scope="module", params=[(0, float), (1, np.float32)], ids=["double", "single"])
def filled(request):
    """Enough sites for several tiles, across the prime meridian."""
    seed, dtype = request.param
    coords = {
        "time": pd.date_range("2020-01-01", periods=10),
        "lat": (40 + 0.3 * np.arange(16)).astype(dtype),
        "lon": (0.3 * np.arange(22) - 2.47).astype(dtype),
    }
    values = hide(fields(10, (16, 22), seed, memory=0.8), 0.35, seed, clouds=True)
    given = xr.DataArray(values, coords, tuple(coords))
    return given, ck.fill(given)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_layout_of_a_grid_does_not_move_its_fill(filled, change):
    given, result = filled
    moved = (ck.fill(change(given)).mean - change(result.mean)) / change(result.std)
    assert moved.count() == result.filled.sum()
    assert np.sqrt((moved**2).mean()) < 0.02


@pytest.mark.parametrize("placed", [False, True])
def test_the_order_of_columns_does_not_move_their_fill(placed):
    rng, names = np.random.default_rng(0), [f"gauge {number}" for number in range(12)]
    times = pd.date_range("2020-01-01", periods=150)
    table = pd.DataFrame(hide(fields(150, (12,), memory=0.9), 0.25), times, names)
    coords = pd.DataFrame({"lat": np.arange(12) // 2, "lon": 0.0}, names) if placed else None
    plain, shuffled = (ck.fill(t, coords=coords) for t in (table, table[rng.permutation(names)]))
    pd.testing.assert_frame_equal(shuffled.mean[names], plain.mean, atol=1e-6)


def test_one_gap_in_a_complete_archive_hardly_changes_its_model():
    archive, truth = fields(40), fields(20, seed=1)
    pierced, given = archive.copy(), hide(truth, 0.7)
    pierced[7, 3, 4] = np.nan
    whole, gappy = (ck.fit(signals).reconstruct(given) for signals in (archive, pierced))
    assert rmse(gappy.mean, truth, given) == pytest.approx(rmse(whole.mean, truth, given), rel=0.02)
    assert gappy.std.mean() == pytest.approx(whole.std.mean(), rel=0.02)


@pytest.mark.parametrize(("count", "sites"), [(130, 12), (473, 32), (300, 60)])
def test_a_travelling_pattern_is_learned_at_any_size(count, sites):
    """Only correlations between sites at a lag can fill it: each step alone is white noise."""
    rng, truth = np.random.default_rng(0), np.zeros((count + 50, sites))
    for step in range(1, len(truth)):
        truth[step] = 0.98 * np.roll(truth[step - 1], 1) + 0.2 * rng.normal(size=sites)
    truth, given = truth[50:], hide(truth[50:], 0.2)
    result = ck.fill(given, times=np.arange(count))
    assert rmse(result.mean, truth, given) < 0.5 * truth.std()
