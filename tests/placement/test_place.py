import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide
from scipy.spatial.distance import pdist

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._api.placement import unobserved_rmse
from corrkernel._archive.site_sets import area_shares


def measured(model, indices, signals):
    truth = np.asarray(signals)
    seen = np.isin(np.arange(truth[0].size), indices).reshape(truth[0].shape)
    return np.sqrt(np.nanmean((model.reconstruct(np.where(seen, truth, np.nan)).mean - truth) ** 2))


def kilometres(sites):
    lat, lon = np.radians(sites[["lat", "lon"]].to_numpy(float).T)
    unit = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return 6371 * 2 * np.arcsin(pdist(unit) / 2)


def test_the_forecast_holds_and_the_sites_beat_random_ones(ocean):
    model, signals = ocean
    plan, sea = model.place(12), np.flatnonzero(model.mask)
    for count in 3, 12:
        error = measured(model, plan.indices[:count], signals)
        assert plan.expected_rmse[count - 1] == pytest.approx(error, rel=0.2)
    rng = np.random.default_rng(0)
    assert all(error < measured(model, rng.choice(sea, 12, False), signals) for _ in range(10))
    row, column = np.unravel_index(plan.indices, (12, 16))
    assert list(plan.sites["lat"]) == list(signals.lat[row])
    assert list(plan.sites["lon"]) == list(signals.lon[column])
    assert repr(plan).startswith("<Placement of 12 sensors: expected RMSE")


def test_losing_a_sensor_costs_what_a_plan_without_it_gives(ocean):
    plan = ocean[0].place(5, noise=0.2)
    for lost in range(5):
        rest = ocean[0].place(0, installed=np.delete(plan.indices, lost), noise=0.2)
        assert plan.rmse_if_lost[lost] == pytest.approx(rest.expected_rmse[-1], rel=0.04)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("goal", [{"n": 6}, {"budget": 9.0}, {"target_rmse": 0.8}])
def test_all_constraints_hold_together(ocean, goal, seed):
    model, rng = ocean[0], np.random.default_rng(seed)
    allowed, forbidden = rng.random((12, 16)) < 0.7, rng.choice(192, 30)
    costs, old = rng.uniform(0.5, 3, (12, 16)), int(rng.integers(60, 192))
    plan = model.place(
        **goal, costs=costs, allowed=allowed, forbidden=forbidden, installed=[old], spacing=900
    )
    new = plan.indices[1:]
    assert plan.indices[0] == old
    assert list(plan.installed) == [True] + [False] * len(new)
    assert (allowed & model.mask.to_numpy()).ravel()[new].all()
    assert not np.isin(new, forbidden).any()
    assert (kilometres(plan.sites) >= 900).all()
    assert len(new) == goal.get("n", len(new))
    assert plan.sites["cost"].sum() == pytest.approx(costs.ravel()[new].sum())
    assert costs.ravel()[new].sum() <= goal.get("budget", np.inf)
    assert plan.expected_rmse[-1] <= goal.get("target_rmse", np.inf)


def test_a_target_takes_no_more_sensors_than_it_needs(ocean):
    errors = [ocean[0].place(count).expected_rmse[-1] for count in (7, 8)]
    assert len(ocean[0].place(target_rmse=np.mean(errors))) == 8


def test_a_budget_buys_many_cheap_sites_and_skips_those_without_a_price(ocean):
    costs = np.where(np.arange(16) % 2, 1.0, 10.0) * np.ones((12, 1))
    costs[6] = np.nan
    plan = ocean[0].place(budget=10, costs=costs)
    assert list(costs.ravel()[plan.indices]) == [1.0] * 10


def test_a_region_draws_the_sensors_in_either_longitude_convention(ocean):
    model, signals = ocean
    plan = model.place(4, region={"lat": (0, 30), "lon": (-155, -135)})
    assert (plan.sites["lat"] < 35).all()
    assert (plan.sites["lon"] >= 200).all()
    mask = (signals.lon >= 205) & (signals.lat <= 30)
    assert list(model.place(4, region=mask).indices) == list(plan.indices)


def test_cells_weigh_by_area(ocean):
    model, signals = ocean
    cosines = np.cos(np.radians(signals.lat)).broadcast_like(model.mask).to_numpy()[model.mask]
    parts = parts_of(model)
    assert area_shares(parts.grid, parts.inside) == pytest.approx(cosines / cosines.sum(), rel=0.06)


def test_noisy_sites_are_avoided(ocean):
    plan = ocean[0].place(5)
    noise = np.where(np.isin(np.arange(192), plan.indices), 50.0, 0.0)
    assert not np.isin(ocean[0].place(5, noise=noise).indices, plan.indices).any()
    assert ocean[0].place(5, noise=1).expected_rmse[-1] > 1.1 * plan.expected_rmse[-1]


def test_stations_go_by_name(network):
    costs = {"001": 1, "NA": 2, "s9": 1}
    plan = network[0].place(2, installed=["Zürich"], costs=costs, forbidden="s9")
    assert plan.sites["site"][0] == "Zürich"
    assert set(plan.sites["site"][1:]) == {"001", "NA"}
    assert network[0].place(30).expected_rmse[-1] < 1e-3


def test_an_installed_sensor_between_sites_is_moved_with_a_warning(ocean):
    with pytest.warns(UserWarning, match="between the model's sites"):
        plan = ocean[0].place(0, installed=pd.DataFrame({"lat": [12.0], "lon": [-161.0]}))
    assert plan.sites[["lat", "lon"]].to_numpy().tolist() == [[11, 200]]


def test_a_tight_spacing_is_met_by_packing():
    plan = ck.fit(fields(30, (21,)), kernel="correlation").place(6, spacing=4)
    assert sorted(plan.indices) == [0, 4, 8, 12, 16, 20]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 273.15)])
def test_a_plan_follows_a_change_of_units(scale, shift):
    archive = fields(40, (8, 9))
    plan = ck.fit(archive, kernel="correlation").place(5, noise=0.1)
    other = ck.fit(archive * scale + shift, kernel="correlation").place(5, noise=0.1 * scale)
    assert list(other.indices) == list(plan.indices)
    assert other.expected_rmse / scale == pytest.approx(plan.expected_rmse, rel=1e-2)


@pytest.mark.parametrize(("transform", "back"), [("log", np.exp), ("sqrt", np.square)])
def test_the_forecast_is_in_the_users_units_under_a_transform(transform, back):
    signals = back(3 + 0.25 * fields(200, (8, 9)))
    model = ck.fit(hide(signals[:100], 0.1), kernel="correlation", transform=transform)
    plan = model.place(6)
    error = measured(model, plan.indices, signals[100:])
    assert plan.expected_rmse[-1] == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"n": 2, "budget": 3}, "exactly one"),
        ({"n": 0}, "at least 1"),
        ({"n": 184}, "only 183"),
        ({"n": 5000}, "limit of 4,000"),
        ({"n": 3, "allowed": [50, 51]}, "only 2"),
        ({"n": 30, "spacing": 3000}, "lower the spacing"),
        ({"n": 2, "installed": [0]}, "outside the model's domain"),
        ({"n": 2, "installed": [999]}, "outside the grid"),
        ({"n": 2, "region": {"lat": (-50, -40)}}, "holds no site"),
        ({"n": 2, "region": {"depth": (0, 1)}}, "names 'depth'"),
        ({"n": 2, "noise": -1}, "not negative"),
        ({"n": 2, "costs": -1}, "not be negative"),
        ({"budget": 1, "costs": 2}, "cheapest site costs 2"),
        ({"target_rmse": 0.01, "noise": 1}, "out of reach"),
        ({"target_rmse": 0.5, "allowed": []}, "No site"),
    ],
)
def test_what_cannot_hold_is_refused_with_the_reason(ocean, arguments, message):
    with pytest.raises(ValueError, match=message):
        ocean[0].place(**arguments)


def test_sites_exactly_the_spacing_apart_may_all_be_taken():
    archive = fields(30, (101,))
    model = ck.fit(archive, coords={"x": np.arange(101) / 10}, kernel="correlation", gamma=0.1)
    plan = model.place(34, allowed=list(range(0, 101, 3)), spacing=0.3)
    assert sorted(plan.indices) == list(range(0, 101, 3))


def test_a_model_of_one_image_plans_no_sensors():
    image = xr.DataArray(fields(1, (12, 14))[0], dims=("y", "x"))
    with pytest.raises(ValueError, match="learned from one signal"):
        ck.fit(image).place(3)


def test_rain_is_forecast_and_rebuilt_from_sensors_as_intermittent():
    rain = (fields(1400, (20,)) - 0.5).clip(0) ** 2
    model, later = ck.fit(rain[:400], transform="intermittent"), rain[400:]
    plan = model.place(4)
    given = np.where(np.isin(np.arange(20), plan.indices), later, np.nan)
    expected = model.reconstruct(given)
    error = np.sqrt(np.mean((expected.mean - later) ** 2))
    assert 0.7 < plan.expected_rmse[-1] / error < 1.4
    signal, index = np.nonzero(np.isfinite(given))
    readings = pd.DataFrame({"signal": signal, "index": index, "value": given[signal, index]})
    np.testing.assert_allclose(model.assimilate(readings).mean, expected.mean, atol=1e-6)


def test_the_error_without_sensors_does_not_depend_on_how_many_follow():
    model = ck.fit(hide(fields(40, (6, 8)), 0.2))
    one, many = (unobserved_rmse(model.place(count)) for count in (1, 30))
    assert one == pytest.approx(many, rel=1e-6)
