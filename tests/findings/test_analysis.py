"""Regional means and patterns, against references written out in full."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide

import corrkernel as ck

COORDS = {
    "time": pd.date_range("2020-01-01", periods=40),
    "lat": np.arange(20.0, 80, 10),
    "lon": (170 + 5 * np.arange(7.0) + 180) % 360 - 180,
}
TRUTH = xr.DataArray(fields(140, (6, 7))[:40], COORDS, tuple(COORDS), "sst", {"units": "K"})
GIVEN = TRUTH.copy(data=hide(TRUTH.values, 0.4))
AREAS = np.cos(np.radians(TRUTH.lat)) * xr.ones_like(TRUTH.lon)
GAMMA = 0.01


def quick(archive, **options):
    return ck.fit(archive, kernel="correlation", gamma=GAMMA, **options)


def archive():
    values = fields(140, (6, 7))[40:]
    return xr.DataArray(values, {"lat": TRUTH.lat, "lon": TRUTH.lon}, ("n", "lat", "lon"), "sst")


@pytest.fixture(scope="module")
def result():
    return quick(archive()).reconstruct(GIVEN)


def test_the_error_of_a_mean_follows_the_posterior_correlation(result):
    found, weights = result.average(), (AREAS / AREAS.sum()).values.ravel()
    xr.testing.assert_allclose(found["mean"], result.mean.weighted(AREAS).mean(["lat", "lon"]))
    assert found["std"].attrs["units"] == "K"
    kernel, expected = np.asarray(result.model.kernel) + GAMMA * np.eye(42), []
    for given, std in zip(
        GIVEN.values.reshape(40, -1), result.std.values.reshape(40, -1), strict=True
    ):
        gaps = np.isnan(given)
        posterior = np.linalg.inv(np.linalg.inv(kernel)[np.ix_(gaps, gaps)])
        scaled = weights[gaps] * std[gaps] / np.sqrt(posterior.diagonal())
        expected.append(np.sqrt(scaled @ posterior @ scaled))
    np.testing.assert_allclose(found["std"], expected, rtol=0.12)
    one = result.average([9])["std"]
    np.testing.assert_allclose(one, result.std[:, 1, 2])


def test_regions_in_every_form_agree(result):
    mask = (TRUTH.lat <= 40) & ((TRUTH.lon >= 175) | (TRUTH.lon <= -170))
    expected = result.mean.weighted(AREAS * mask).mean(["lat", "lon"])
    boxes = {"lat": (20, 40), "lon": (175, 190)}, {"lat": slice(None, 40), "lon": slice(175, -170)}
    for region in mask, mask.T[::-1], mask.values, 3.0 * mask.where(mask), *boxes:
        np.testing.assert_allclose(result.average(region)["mean"], expected)
    both = result.average(xr.concat([mask, ~mask], pd.Index(["in", "out"], name="basin")))
    xr.testing.assert_allclose(both.sel(basin="in", drop=True), result.average(mask))
    with pytest.raises(ValueError, match="holds no site"):
        result.average({"lat": (-20, -10)})
    with pytest.raises(ValueError, match="same at every step"):
        result.average(GIVEN > 0)


def test_a_mean_under_a_transform_is_unbiased_and_in_the_users_units():
    skewed = quick(np.exp(archive() / 2), transform="log").reconstruct(np.exp(GIVEN / 2))
    found = skewed.average()
    np.testing.assert_allclose(
        found["mean"], skewed.expectation.weighted(AREAS).mean(["lat", "lon"])
    )
    drawn = skewed.sample(1000, seed=5).weighted(AREAS).mean(["lat", "lon"]).std("sample")
    assert np.median(found["std"] / drawn) == pytest.approx(1, abs=0.05)


def test_modes_are_those_of_a_weighted_decomposition(result):
    found, anomalies = result.eofs(3), result.mean - result.mean.mean("time")
    weighted = (anomalies * np.sqrt(AREAS / AREAS.sum())).values.reshape(40, -1)
    left, singular, _ = np.linalg.svd(weighted, full_matrices=False)
    np.testing.assert_allclose(abs(found["scores"]), abs(left * singular)[:, :3], atol=1e-9)
    np.testing.assert_allclose(
        found["explained_variance_ratio"], singular[:3] ** 2 / (singular @ singular)
    )
    patterns = found["patterns"]
    assert (patterns.max(["lat", "lon"]) > -patterns.min(["lat", "lon"])).all()
    every = result.eofs(39)
    xr.testing.assert_allclose(xr.dot(every["scores"], every["patterns"]), anomalies)
    turned = result.model.reconstruct(GIVEN[::-1, ::-1].transpose("lon", "time", "lat")).eofs(3)
    xr.testing.assert_allclose(
        turned.reindex_like(found).transpose("time", "mode", "lat", "lon"), found
    )
    with pytest.raises(ValueError, match="at most 39 modes"):
        result.eofs(40)


def test_lazy_results_give_the_same_findings(result, monkeypatch):
    monkeypatch.setattr("corrkernel._run.blocks.BLOCK_CELLS", 42 * 15)
    lazy = result.model.reconstruct(GIVEN.chunk(time=7))
    xr.testing.assert_allclose(lazy.eofs(2), result.eofs(2))
    xr.testing.assert_allclose(lazy.average()["mean"], result.average()["mean"])
    np.testing.assert_allclose(lazy.average()["std"], result.average()["std"], rtol=0.2)


def test_a_step_with_a_cell_left_missing_has_no_mean(result):
    short = result.model.reconstruct(GIVEN, max_gap=5)
    lacking = short.mean.isnull()
    assert 0 < lacking.any(["lat", "lon"]).sum() < 40
    assert (short.average()["mean"].isnull() == lacking.any(["lat", "lon"])).all()
    assert (short.eofs(1)["patterns"][0].isnull() == lacking.any("time")).all()


def test_stations_and_several_variables():
    table = pd.DataFrame(GIVEN.values[:, 0], COORDS["time"], list("abcdefg"))
    filled = quick(table).reconstruct(table)
    found = filled.average(["a", "c"])
    np.testing.assert_allclose(found["mean"], filled.mean[["a", "c"]].mean(axis=1))
    assert found.indexes["time"].equals(table.index)
    assert filled.eofs(1)["patterns"].site.values.tolist() == list(table)

    both = xr.Dataset(
        {"sst": GIVEN, "wind": (5 * GIVEN[::-1].drop_vars("time")).assign_attrs(units="m/s")}
    )
    filled = quick(both).reconstruct(both)
    means = filled.average()["mean"]
    assert "units" not in means.attrs
    np.testing.assert_allclose(
        means.sel(variable="wind"), filled.mean["wind"].weighted(AREAS).mean(["lat", "lon"])
    )
    assert filled.eofs(2)["patterns"].dims == ("variable", "mode", "lat", "lon")


def test_directions_are_refused():
    filled = quick(20 * archive() % 360, transform="circular").reconstruct(20 * GIVEN % 360)
    for job in filled.average, lambda: filled.eofs(1):
        with pytest.raises(ValueError, match="Directions cannot be added"):
            job()


def test_a_region_may_be_the_labels_of_some_stations():
    coords = {"time": TRUTH.time, "station": list("abcdefg")}
    data = xr.DataArray(GIVEN.values[:, 0], coords, tuple(coords))
    result = quick(data).reconstruct(data)
    np.testing.assert_allclose(
        result.average(data.station[:2])["mean"], result.mean[:, :2].mean("station")
    )
    np.testing.assert_allclose(result.average(data.station[3])["mean"], result.mean[:, 3])
    with pytest.raises(ValueError, match="No site has"):
        result.average(object())
    with pytest.raises(ValueError, match="one place"):
        quick(data[:, 0]).reconstruct(data[:, 0]).average(["b"])


def test_weights_by_name_may_be_whole_numbers_and_name_a_dead_station():
    table = pd.DataFrame(GIVEN.values[:, 0, :4], columns=list("abcd")).assign(dead=np.nan)
    result, weights = quick(table).reconstruct(table), pd.Series({"a": 3, "b": 1, "dead": 5})
    expected = (3 * result.mean["a"] + result.mean["b"]) / 4
    np.testing.assert_allclose(result.average(weights)["mean"], expected)
    assert len(result.model.place(2, allowed=result.model.mask).indices) == 2


def test_several_regions_may_span_only_some_axes():
    coords = {"lat": np.arange(4.0), "lon": np.arange(5.0)}
    data = xr.DataArray(hide(fields(12, (4, 5)), 0.2), coords, ("time", "lat", "lon"))
    result = ck.fill(data, kernel="correlation")
    bands = result.average(xr.concat([data.lat > 1.5, data.lat < 1.5], "band"))
    np.testing.assert_allclose(bands["mean"].isel(band=0), result.average(data.lat > 1.5)["mean"])
    mask = (data.lat > 1.5) & (data.lon > 0.5)
    renamed = result.average(mask.rename(lon="longitude"))
    np.testing.assert_allclose(renamed["mean"], result.average(mask)["mean"])
