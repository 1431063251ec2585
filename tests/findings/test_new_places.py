"""Estimates and sensors at places that the archive lacks."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from fields import hide
from scipy.spatial.distance import cdist

import corrkernel as ck
from corrkernel._learn.kriging import Variogram, neighbours

rng = np.random.default_rng(0)
SITES = pd.DataFrame(
    rng.uniform([0, 0, 0], [100, 100, 2000], (70, 3)), columns=["x", "y", "elevation"]
)
KERNEL = np.exp(-cdist(SITES[["x", "y"]], SITES[["x", "y"]]) / 60) + 0.02 * np.eye(70)
WEATHER = rng.normal(size=(61, 70)) @ np.linalg.cholesky(KERNEL).T
TRUTH = 2 * WEATHER[1:] + 0.5 * WEATHER[0] - 0.0065 * SITES["elevation"].to_numpy()
COORDS = {name: ("station", column[:40]) for name, column in SITES.items()}
TIMES = pd.date_range("2020-01-01", periods=60)
STATIONS = xr.DataArray(
    hide(TRUTH[:, :40], 0.2), COORDS | {"time": TIMES}, ("time", "station"), "tmax"
)
PLACES = SITES[40:]
QUICK = {"kernel": "correlation", "gamma": 0.1}


@pytest.fixture(scope="module")
def result():
    return ck.fill(STATIONS, at=PLACES)


def test_kriging_and_its_draws_match_the_dense_formulas():
    points, groups = SITES.to_numpy()[:12] / [50, 50, 1000], np.array([0, 0, 1])
    variogram = Variogram(groups, np.array([1, 0.3]), np.array([0.1, 2.0]), 0.05, 1.3)
    flat, high = cdist(points[:, :2], points[:, :2]) ** 2, cdist(points[:, 2:], points[:, 2:]) ** 2
    gamma = (flat + 0.3 * high) ** 0.65 + 0.1 * flat + 2 * high + 0.05 * (1 - np.eye(12))
    system = np.block([[gamma[:8, :8], np.ones((8, 1))], [np.ones(8), 0]])
    weights = np.linalg.solve(system, np.vstack([gamma[:8, 8:], np.ones(4)]))[:8].T
    misses = np.hstack([-weights, np.eye(4)])
    covariance = -misses @ gamma @ misses.T
    kriged = variogram.krige(points[:8], points[8:], neighbours(points[:8], points[8:], 8)[1])
    np.testing.assert_allclose(kriged.matrix(8).toarray(), weights, atol=1e-9)
    np.testing.assert_allclose(kriged.variance, covariance.diagonal())
    draws = np.vstack(
        [variogram.errors(points[:8], points[8:], kriged, 200, rng) for _ in range(40)]
    )
    spread = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(np.cov(draws.T), covariance / np.outer(spread, spread), atol=0.08)


def test_estimates_come_near_the_best_possible_and_their_error_bars_hold(result):
    assert result.mean.dims == ("time", "station") and result.filled.all()
    assert result.mean.station.values.tolist() == list(PLACES.index)
    lapse = 0.0065 * SITES["elevation"].to_numpy()
    best = np.empty((60, 30))
    for row, given in zip(best, STATIONS.values + lapse[:40], strict=True):
        seen = np.flatnonzero(np.isfinite(given))
        row[:] = (
            KERNEL[40:, seen] @ np.linalg.solve(KERNEL[np.ix_(seen, seen)], given[seen])
            - lapse[40:]
        )
    error, least = (
        np.sqrt(np.mean((found - TRUTH[:, 40:]) ** 2)) for found in (result.mean.values, best)
    )
    assert error < 1.15 * least
    lower, upper = result.interval()
    assert 0.9 < ((lower <= TRUTH[:, 40:]) & (upper >= TRUTH[:, 40:])).mean() < 0.99
    validation = result.model.validation
    assert validation.rmse == validation.table.loc["whole stations left out", "rmse"]
    assert validation.rmse == pytest.approx(error, rel=0.25)
    assert validation.rmse < 0.5 * validation.baselines["inverse distance"]
    assert float((result.sample(25).std("sample") / result.std).mean()) == pytest.approx(1, abs=0.1)
    average = result.average()
    assert (abs(average["mean"] - TRUTH[:, 40:].mean(axis=1)) < 1.96 * average["std"]).mean() > 0.85


def test_tables_order_units_and_a_stations_own_place():
    places = SITES[38:43].assign(name=list("abcde"))
    plain = ck.fill(STATIONS, at=places, **QUICK)
    seen = STATIONS[:, 38].notnull().values
    np.testing.assert_allclose(plain.mean.sel(station="a")[seen], STATIONS[seen, 38])
    table = pd.DataFrame(STATIONS.values[:, ::-1] + 273.15, TIMES)
    other = ck.fill(
        table,
        at=places[::-1].rename(columns={"elevation": "Altitude (m)", "x": "X"}),
        coords=SITES[39::-1].reset_index(drop=True),
        **QUICK,
    )
    assert list(other.mean) == list("edcba") and other.mean.index.equals(TIMES)
    np.testing.assert_allclose(other.mean[list("abcde")] - 273.15, plain.mean, atol=0.01)


def test_a_grid_of_heights_with_several_lazy_variables():
    heights = xr.DataArray(
        [[0.0, 1000, np.nan], [0, 1000, 2000]], {"y": [40, 60], "x": [49, 50, 51]}, name="elevation"
    )
    both = xr.Dataset({"tmax": STATIONS, "double": 2 * STATIONS}).chunk(time=20)
    maps = ck.fill(both, at=heights, **QUICK)
    assert maps.mean["tmax"].dims == ("time", "y", "x")
    assert (maps.mean["tmax"].isnull() == heights.isnull()).all()
    np.testing.assert_allclose(maps.mean["tmax"].mean("time")[1].diff("x"), -6.5, atol=0.7)
    np.testing.assert_allclose(maps.mean["double"], 2 * maps.mean["tmax"], atol=0.5)
    with pytest.warns(UserWarning, match="no 'elevation'"):
        flat = ck.fill(STATIONS, at=heights.rename("other"), **QUICK)
    assert flat.mean.notnull().all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (STATIONS, {"at": PLACES.drop(columns="x")}, "lack the coordinates 'x'"),
        (STATIONS, {"at": PLACES.assign(y=np.nan)}, "lack a coordinate"),
        (STATIONS, {"at": PLACES[:0]}, "a row for each"),
        (STATIONS, {"at": [1, 2]}, "must be a DataFrame"),
        (STATIONS, {"at": PLACES, "max_gap": 3}, "exclude each other"),
        (STATIONS[:, :3], {"at": PLACES}, "at least 4 stations"),
        (STATIONS.values, {"at": PLACES}, "no positions"),
        (STATIONS, {"at": PLACES, "transform": "circular"}, "Directions"),
    ],
)
def test_what_cannot_be_done_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        ck.fill(data, **options, **QUICK)


def test_sensors_go_to_the_candidates_that_the_network_knows_least(result):
    far = pd.DataFrame({"x": [160.0, 161, -60], "y": [50.0, 51, 50], "elevation": 1000.0})
    candidates = pd.concat([SITES[:4] + 0.5, far], ignore_index=True).assign(name=list("abcdefg"))
    plan = result.model.place(2, candidates=candidates, installed=list(range(40)))
    new = plan.sites[~plan.installed]
    assert "g" in set(new["station"]) and len({"e", "f"} & set(new["station"])) == 1
    np.testing.assert_allclose(new[["x", "y"]], candidates.loc[new["index"], ["x", "y"]])
    assert plan.expected_rmse[-1] < plan.expected_rmse[39]
    cheap = result.model.place(
        budget=2, candidates=candidates, costs=[1, 1, 9, 9, 9, 9, 1], forbidden=["g"]
    )
    assert sorted(cheap.indices) == [0, 1]
    one, each = (
        result.model.place(1, candidates=candidates, installed=[0, 1], noise=noise).expected_rmse
        for noise in (5.0, np.full(7, 5.0))
    )
    np.testing.assert_allclose(one, each)


def test_a_map_has_no_seams_and_may_be_projected():
    lat, lon = 45 + STATIONS.y.values / 100, 9 + STATIONS.x.values / 100
    flat = (STATIONS + 0.0065 * STATIONS.elevation).drop_vars(list(SITES))
    stations = flat.assign_coords(lat=("station", lat), lon=("station", lon))
    crs = pyproj.CRS.from_epsg(32632)
    x, y = np.arange(480e3, 520e3, 10), [4960e3, 4961e3]
    grid = xr.Dataset(coords={"y": y, "x": x, "crs": ((), 0, crs.to_cf())})
    east, north = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x, 0 * x + y[0])
    mapped = ck.fill(stations, at=grid, **QUICK).mean
    listed = ck.fill(stations, at={"lat": north, "lon": east}, **QUICK).mean
    np.testing.assert_allclose(mapped[:, 0], listed, atol=1e-6)
    # At a tenth of the spacing, a bend shows a tenth as much, and a jump shows as much as before.
    assert abs(np.diff(listed, 2)).max() < 0.15 * abs(np.diff(listed[:, ::10], 2)).max()


def test_longitudes_may_run_past_360():
    degrees = {"lat": ("station", SITES["y"][:40] / 30), "lon": ("station", SITES["x"][:40] / 30)}
    stations = xr.DataArray(STATIONS.values, {"time": TIMES} | degrees, STATIONS.dims)
    places = pd.DataFrame({"lat": [1.0, 1.0], "lon": [2.0, 362.0]})
    west, east = ck.fill(stations, at=places, **QUICK).mean.values.T
    np.testing.assert_allclose(west, east, atol=1e-6, equal_nan=False)


def test_directions_are_refused_before_learning(monkeypatch):
    monkeypatch.setattr("corrkernel._api.learning.learn", lambda *_: pytest.fail("It learned."))
    with pytest.raises(ValueError, match="Directions"):
        ck.fill(STATIONS % 360, at=PLACES, transform="circular")
