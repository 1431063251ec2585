import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._archive.layout import archive_layout
from corrkernel._archive.points import locate


def long_table(signals):
    return signals.rename(member="time").to_dataframe("value").reset_index()


def test_readings_at_sites_give_what_reconstruct_gives(ocean):
    model, signals = ocean
    given = signals[:5].copy(data=hide(signals[:5].fillna(0), 0.9)).where(model.mask)
    table = long_table(given).sample(frac=1, random_state=0)
    table["lon"] = (table["lon"] + 180) % 360 - 180
    before, expected = table.copy(), model.reconstruct(given)
    result = model.assimilate(table)
    assert table.equals(before)
    assert (result.mean.dims, result.mean.attrs) == (("time", "lat", "lon"), {"units": "K"})
    assert_allclose(result.mean, expected.mean, atol=1e-6)
    assert_allclose(result.std, expected.std, atol=1e-6)
    assert np.array_equal(result.filled, expected.filled)
    noisy = model.assimilate(table.assign(noise=0.5)).mean.to_numpy()
    gaps = expected.filled.to_numpy()
    assert_allclose(noisy[gaps], model.reconstruct(given, noise=0.5).mean.values[gaps], atol=1e-6)


def test_weights_are_bilinear(ocean):
    model, signals = ocean
    rng, field = np.random.default_rng(0), signals[0].fillna(0)
    points = np.column_stack([rng.uniform(6, 49, 30), rng.uniform(150, 225, 30)])
    table = pd.DataFrame({"Latitude": points[:, 0], "LON (°E)": points[:, 1] - 360})
    weights = locate(table, parts_of(model).grid, parts_of(model).inside, "table").weights
    expected = RegularGridInterpolator((field.lat, field.lon), field.to_numpy())(points)
    assert_allclose(weights @ field.to_numpy().ravel(), expected, atol=3e-3)


def test_a_global_grid_has_no_seam():
    coords = {"lat": [0.0, 10], "lon": np.arange(0.0, 360, 30)}
    grid = archive_layout(np.zeros((2, 2, 12)), coords=coords).grid
    found = locate(pd.DataFrame({"lat": [0, 0], "lon": [-10, -999]}), grid, np.ones(24, bool), "")
    assert_allclose(found.weights.toarray()[0, [11, 0]], [1 / 3, 2 / 3])
    assert list(found.sites) == [0, -1]


def test_a_curved_grid_is_interpolated_and_has_an_edge():
    y, x = np.indices((8, 9))
    coords = {"lat": 10 + y + 0.3 * x, "lon": 20 + x - 0.3 * y}
    grid = archive_layout(np.zeros((2, 8, 9)), coords=coords).grid
    table = pd.DataFrame({"lat": [14.6, 13.6, 9.0], "lon": [22.5, 21.1, 28.0]})
    weights, sites = locate(table, grid, np.ones(72, bool), "table")
    assert list(sites[1:]) == [3 * 9 + 2, -1]
    assert_allclose(weights[:2] @ coords["lat"].ravel(), [14.6, 13.6], atol=0.1)
    assert_allclose(weights[:2] @ coords["lon"].ravel(), [22.5, 21.1], atol=0.1)


@pytest.mark.parametrize(("options", "most"), [({}, 0.98), ({"kernel": "correlation"}, 0.99)])
def test_readings_between_sites_beat_snapping_and_keep_their_error_bars(options, most):
    fine = fields(140, (21, 25))
    truth, rng = fine[100:, ::2, ::2], np.random.default_rng(0)
    axes = {"y": np.arange(0.0, 21, 2), "x": np.arange(0.0, 25, 2)}
    model = ck.fit(fine[:100, ::2, ::2], coords=axes, **options)
    time, (y, x) = np.repeat(np.arange(40), 40), 1 + 2 * rng.integers(0, [[10], [12]], (2, 1600))
    table = pd.DataFrame({"time": time, "y": y, "x": x, "value": fine[100 + time, y, x]})
    result, snapped = map(model.assimilate, (table, table.assign(y=y - 1, x=x - 1)))
    assert np.std(result.mean - truth) < 0.85 * np.std(snapped.mean - truth)
    lower, upper = result.interval(0.95)
    assert 0.9 < np.mean((lower <= truth) & (truth <= upper)) < most


@pytest.mark.parametrize("place", [(66, 150), (64, 151), (80, 180), (30, 100), (np.nan, 180)])
def test_a_reading_outside_the_domain_is_never_snapped(ocean, place):
    table = pd.DataFrame([(11, 180, 1.0), (*place, 2.0)], columns=["lat", "lon", "value"])
    with pytest.raises(ValueError, match="1 of 2 readings are outside .* row 1"):
        ocean[0].assimilate(table)
    with pytest.warns(UserWarning, match="left out"):
        result = ocean[0].assimilate(table, skip_outside=True)
    xr.testing.assert_allclose(result.mean, ocean[0].assimilate(table[:1]).mean)


def test_a_time_with_only_dead_sensors_gets_the_mean(ocean):
    days = ["2024-01-02", "2024-01-01"]
    result = ocean[0].assimilate({"date": days, "lat": 11, "lon": 180, "sst": [1, np.nan]})
    assert list(result.mean["date"]) == list(pd.to_datetime(days[::-1]))
    assert_allclose(result.mean[0], ocean[0].mean)
    assert result.std[0].mean() > result.std[1].mean()


def test_readings_of_one_place_are_weighed_by_their_noise(ocean):
    twice = {"lat": 11, "lon": [200, -160], "value": [0.0, 5.0], "noise": [1.0, 2.0]}
    once = {"lat": 11, "lon": 200, "value": [1.0], "noise": 0.8**0.5}
    assert_allclose(ocean[0].assimilate(twice).mean, ocean[0].assimilate(once).mean)
    assert ocean[0].assimilate(twice | {"noise": [1, 0]}).mean.sel(lat=11, lon=200) == 5


def test_exact_readings_that_disagree_are_averaged_with_a_warning(ocean):
    with pytest.warns(UserWarning, match="2 readings without noise differ"):
        result = ocean[0].assimilate({"lat": 11, "lon": 200, "value": [0.0, 1.0]})
    assert result.mean.sel(lat=11, lon=200) == 0.5


def test_dates_are_times_under_any_name_and_in_any_zone(ocean):
    taken = pd.date_range("2024-01-01 01:00", periods=2, freq="D", tz="Europe/Paris")
    mean = ocean[0].assimilate({"taken": taken, "lat": 11, "lon": 200, "temp": [0.0, 1.0]}).mean
    assert mean.sel(taken="2024-01-02 00:00", lat=11, lon=200) == 1


def test_a_sensors_number_is_not_taken_for_its_position():
    grid = archive_layout(np.zeros((2, 9)), coords={"depth": np.arange(9.0)}).grid
    table = pd.DataFrame({"sensor": [1, 2], "depth": [7.0, 5.0]})
    assert list(locate(table, grid, np.ones(9, bool), "table").sites) == [7, 5]


def test_stations_go_by_name_or_by_position(network):
    model, signals, places = network
    table = signals.iloc[:3, :8].rename_axis("time").melt(ignore_index=False, var_name="station")
    result = model.assimilate(table).mean
    expected = model.reconstruct(signals[:3].where(np.tile(np.arange(30) < 8, (3, 1)))).mean
    pd.testing.assert_frame_equal(result, expected.rename_axis("time"), atol=1e-6)
    located = table.join(places, on="station").drop(columns="station")
    pd.testing.assert_frame_equal(model.assimilate(located).mean, result, atol=1e-6)
    assert model.assimilate({"lat": [41.11], "lon": 359.7, "value": 1}).filled.all()
    for stranger in {"station": ["Bern"]}, {"lat": [50], "lon": 0}:
        with pytest.raises(ValueError, match="outside the model's domain, at a station"):
            model.assimilate(stranger | {"value": 1})


@pytest.mark.parametrize("title", ["gauge_id", "Station Number", "well.code", "stations"])
def test_a_column_of_stations_may_have_any_name_that_it_has_in_a_long_table(network, title):
    model, signals, _ = network
    table = signals.iloc[:3, :8].rename_axis("time").melt(ignore_index=False, var_name="station")
    renamed = model.assimilate(table.rename(columns={"station": title}))
    pd.testing.assert_frame_equal(renamed.mean, model.assimilate(table).mean)


def test_the_papers_kernel_rebuilds_its_own_span_from_more_readings_than_its_rank():
    archive = fields(6, (30,))
    model, signal = ck.fit(archive, kernel="correlation", gamma=0), archive[:2].mean(axis=0)
    result = model.assimilate({"index": np.arange(0, 30, 2), "value": signal[::2]})
    assert_allclose(result.mean, signal, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": None}, "which holds the values"),
        ({"lon": None}, "Give 'lat', 'lon'"),
        ({"latitude": [11]}, "mean the same"),
        ({"value": ["warm"]}, "must hold numbers"),
        ({"value": [np.inf]}, "infinite"),
        ({"value": [np.nan]}, "no reading"),
        ({"value": None, "sst (degC)": [1.0]}, "model's units"),
        ({"noise": [-1]}, "not negative"),
        ({"time": [None]}, "has no time"),
        ({"lat": [1, 2, 3]}, "must be a table"),
    ],
)
def test_bad_readings_are_refused_with_the_reason(ocean, change, message):
    table = {"lat": [11], "lon": [180], "value": [1.0]} | change
    with pytest.raises(ValueError, match=message):
        ocean[0].assimilate({name: cells for name, cells in table.items() if cells is not None})


@pytest.mark.filterwarnings("ignore:1 of 1 signals")
def test_beside_parsed_dates_t_is_a_temperature():
    model = ck.fit(
        pd.DataFrame(fields(30, (1, 3))[:, 0], columns=list("abc")), kernel="correlation"
    )
    readings = pd.DataFrame(
        {"time": pd.Timestamp("2024-01-01"), "station": ["a", "b"], "T": [1.0, 2]}
    )
    assert_allclose(model.assimilate(readings).mean.iloc[0, :2], [1, 2], atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*unlike the archive")
def test_negative_readings_lift_the_floor_of_an_archive_that_had_none():
    model = ck.fit(6 + 0.5 * fields(30, (8,)), transform="none")
    readings = pd.DataFrame({"index": np.arange(0, 8, 2), "value": -3.0})
    result = model.assimilate(readings, noise=0.01)
    assert (result.mean[::2] < -2).all()
    assert list(result.filled) == [False, True] * 4
    assert (model.upsample(np.full(4, -3.0), 2).mean < 0).all()
