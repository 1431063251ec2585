"""Rebuilding new signals with the default kernel."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import coverage, fields, hide, rmse

import corrkernel as ck

ARCHIVE, TRUTH = fields(60), fields(30, seed=1)
GIVEN = hide(TRUTH, 0.8)


@pytest.fixture(scope="module")
def model():
    return ck.fit(ARCHIVE)


def test_default_kernel_beats_the_papers_and_the_baselines(model):
    paper = ck.fit(ARCHIVE, kernel="correlation")
    ours = rmse(model.reconstruct(GIVEN).mean, TRUTH, GIVEN)
    assert ours < 0.9 * rmse(paper.reconstruct(GIVEN).mean, TRUTH, GIVEN)
    assert set(model.validation.baselines) == {"mean", "interpolation", "gappy POD"}
    assert model.validation.rmse < min(model.validation.baselines.values())
    assert model.validation.table.loc["20% observed, scattered", "rmse"] == pytest.approx(
        ours, rel=0.2
    )
    assert "gappy POD" in str(model.validation)


@pytest.mark.parametrize(("share", "clouds"), [(0.97, False), (0.3, False), (0.5, True)])
def test_intervals_hold(model, share, clouds):
    given = hide(TRUTH, share, clouds=clouds)
    result = model.reconstruct(given)
    assert 0.9 < coverage(result, TRUTH, given) < 0.98
    assert 0.42 < coverage(result, TRUTH, given, 0.5) < 0.58


def test_intervals_hold_deep_in_cloud_when_the_weather_is_rough_in_places():
    """A calm clearing says little about how calm it is far away."""
    roughness = fields(160, (30, 40), seed=51) - np.linspace(-2, 2, 40)
    archive, truth = np.split(fields(160, (30, 40), seed=1) * np.exp(0.35 * roughness), [100])
    given = hide(truth, 0.98, clouds=True)
    assert 0.912 < coverage(ck.fit(archive).reconstruct(given), truth, given) < 0.98


def test_observed_cells_and_the_input_are_untouched(model):
    given, seen = GIVEN.copy(), np.isfinite(GIVEN)
    result = model.reconstruct(given)
    np.testing.assert_array_equal(given, GIVEN)
    for field in result.mean, *result.interval(), *result.sample(2):
        np.testing.assert_array_equal(field[seen], GIVEN[seen])
    np.testing.assert_array_equal(result.filled, ~seen)
    np.testing.assert_array_equal(result.std > 0, ~seen)


def test_a_signal_is_filled_alike_alone_and_in_a_batch(model):
    np.testing.assert_allclose(model.reconstruct(GIVEN[3]).mean, model.reconstruct(GIVEN).mean[3])


def test_samples_give_a_regional_mean_its_error_bar(model):
    result = model.reconstruct(GIVEN)
    samples = result.sample(120, seed=1)
    np.testing.assert_array_equal(result.sample(2, seed=1), result.sample(2, seed=1))
    gaps = np.isnan(GIVEN)
    assert np.mean(samples.std(axis=0)[gaps] / result.std[gaps]) == pytest.approx(1, abs=0.08)
    regions = [np.s_[..., :7, :9], np.s_[..., 7:, 9:], np.s_[..., 7:, :9]]
    scores = [
        (result.mean - TRUTH)[at].mean(axis=(1, 2)) / samples[at].mean(axis=(2, 3)).std(axis=0)
        for at in regions
    ]
    assert 0.7 < np.std(scores) < 1.4


def test_noise_per_cell_is_discounted_and_removed(model):
    noise = np.where(np.random.default_rng(0).random(TRUTH.shape) < 0.5, 1.0, 0.0)
    given = hide(TRUTH + noise * np.random.default_rng(1).normal(size=TRUTH.shape), 0.5)
    told = model.reconstruct(given, noise=noise, denoise=True)
    with pytest.warns(UserWarning, match="unlike the archive"):
        untold = model.reconstruct(given)
    assert rmse(told.mean, TRUTH, given) < 0.5 * rmse(untold.mean, TRUTH, given)
    assert np.std((told.mean - TRUTH)[np.isfinite(given) & (noise > 0)]) < 0.4
    assert 0.9 < coverage(told, TRUTH, given) < 0.985


@pytest.mark.filterwarnings("ignore:.*unlike the archive")
def test_support_vectors_shrug_off_outliers(model):
    truth, clean = TRUTH[:10], hide(TRUTH[:10], 0.5)
    given = clean + 15 * (np.random.default_rng(0).random(clean.shape) < 0.04)
    robust, ridge = (model.reconstruct(given, method=method) for method in ("svr", "ridge"))
    assert rmse(robust.mean, truth, given) < 0.2 * rmse(ridge.mean, truth, given)
    assert rmse(robust.mean, truth, given) < 2 * rmse(model.reconstruct(clean).mean, truth, given)
    assert 0.88 < coverage(robust, truth, given) < 0.995


def test_principal_components_choose_their_number(model):
    result = model.reconstruct(GIVEN, method="pca")
    assert rmse(result.mean, TRUTH, GIVEN) < 0.45 * rmse(model.mean, TRUTH, GIVEN)
    assert 0.88 < coverage(result, TRUTH, GIVEN) < 0.99


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e7, 0), (1, 273.15)])
def test_results_are_deterministic_and_follow_a_change_of_units(model, scale, offset):
    plain, moved = model.reconstruct(GIVEN), ck.fit(ARCHIVE * scale + offset)
    result = moved.reconstruct(GIVEN * scale + offset)
    np.testing.assert_allclose((result.mean - offset) / scale, plain.mean, atol=1e-6)
    np.testing.assert_allclose(result.std / scale, plain.std, atol=1e-6)


def test_column_order_that_means_nothing_does_no_harm():
    order = np.random.default_rng(0).permutation(14 * 18)[:40]
    archive, truth = (f.reshape(len(f), -1)[:, order] for f in (fields(400), TRUTH))
    given = hide(truth, 0.5)
    ours, paper = (
        ck.fit(archive, kernel=k).reconstruct(given) for k in ("localised", "correlation")
    )
    assert rmse(ours.mean, truth, given) < 1.02 * rmse(paper.mean, truth, given)


def test_labels_land_and_bounds():
    def labelled(values):
        coords = {"lat": np.arange(14.0), "lon": (170 + np.arange(18.0) + 180) % 360 - 180}
        array = xr.DataArray(values, dims=("case", "lat", "lon"), coords=coords, name="sst")
        return array.where((array.lat > 2) | (array.lon < 0)).assign_attrs(units="K")

    model = ck.fit(labelled(np.maximum(ARCHIVE, -1)), bounds=(-1, None))
    given = labelled(np.maximum(GIVEN, -1))
    result = model.reconstruct(given)
    turned = model.reconstruct(given[:, ::-1].transpose("lon", "case", "lat"))
    assert turned.mean.dims == ("lon", "case", "lat")
    assert turned.mean.attrs["units"] == "K"
    xr.testing.assert_allclose(turned.mean.transpose(*given.dims).sortby("lat"), result.mean)
    np.testing.assert_array_equal(result.mean[0].notnull(), model.mask)
    assert result.mean.min() == result.interval()[0].min() == result.sample(2).min() == -1
    peak = model.kernel_at({"lat": 8, "lon": 179})
    assert peak.sel(lat=8, lon=-180) > 0.7 * peak.sel(lat=8, lon=179)


def test_tables_are_matched_by_name():
    names = [f"s{site}" for site in range(18)]
    model = ck.fit(pd.DataFrame(ARCHIVE[:, 0], columns=names))
    given = pd.DataFrame(hide(TRUTH[:, 0], 0.4), columns=names)
    expected = model.reconstruct(given).mean[names[::-1]]
    pd.testing.assert_frame_equal(model.reconstruct(given[names[::-1]]).mean, expected)


@pytest.mark.parametrize("shape", [(2, 1), (2, 5), (3, 2), (5, 1, 7), (40, 2), (4, 3, 3, 3)])
@pytest.mark.parametrize("gappy", [False, True])
def test_tiny_archives_give_finite_results(shape, gappy):
    archive = np.random.default_rng(0).normal(size=shape)
    archive.flat[-1] = np.nan if gappy and archive.size > 2 else 0
    given = archive.copy()
    given.flat[0] = np.nan
    result = ck.fit(archive, times=np.arange(len(archive))).reconstruct(
        given, times=np.arange(len(given))
    )
    assert np.isfinite([result.mean, result.std, *result.interval(), *result.sample(1)]).all()
    assert result.std.flat[0] > 0


@pytest.mark.parametrize(
    ("archive", "options", "message"),
    [
        (ARCHIVE[:1].reshape(1, -1), {}, "one signal"),
        (np.full((5, 4), np.nan), {}, "no observed cell"),
        (np.ones((5, 4)), {}, "No site varies"),
        (np.where(ARCHIVE > 5, np.inf, ARCHIVE), {}, "infinit"),
        (ARCHIVE, {"kernel": "rbf"}, "'localised', 'correlation'"),
        (ARCHIVE, {"d": 0.5}, "kernel='correlation'"),
        (ARCHIVE, {"kernel": "correlation", "gamma": -1}, "gamma"),
        (ARCHIVE, {"rank": 0}, "rank"),
        (ARCHIVE, {"window": 3}, "times"),
        (ARCHIVE, {"bounds": (2, 1)}, "lower < upper"),
        (ARCHIVE, {"transform": "log"}, "positive"),
        (ARCHIVE, {"mask": np.zeros((14, 18), bool)}, "inside the mask"),
    ],
)
def test_bad_archives_are_refused(archive, options, message):
    with pytest.raises(ValueError, match=message):
        ck.fit(archive, **options)


@pytest.mark.parametrize(
    ("signals", "options", "message"),
    [
        (GIVEN[:, 1:], {}, "shape"),
        (GIVEN * np.nan, {}, "no observed cell"),
        (GIVEN, {"noise": -1}, "standard deviation"),
        (GIVEN, {"method": "magic"}, "'ridge', 'svr', 'pca'"),
    ],
)
def test_bad_signals_are_refused(model, signals, options, message):
    with pytest.raises(ValueError, match=message):
        model.reconstruct(signals, **options)


def test_a_sparse_signal_does_not_spoil_the_components_of_the_others():
    model, truth = ck.fit(fields(60, (6, 8))), fields(11, (6, 8), seed=1)
    given = hide(truth, 0.3)
    given[-1].flat[2:], given[-1].flat[:2] = np.nan, truth[-1].flat[:2]
    alone, together = (
        rmse(model.reconstruct(given[:count], method="pca").mean[:10], truth[:10], given[:10])
        for count in (10, 11)
    )
    assert together < 1.05 * alone


def test_the_kernel_takes_an_index_as_numpy_does():
    kernel = ck.fit(fields(20, (9,))).kernel
    whole, chosen = np.asarray(kernel), np.arange(9) % 4 == 0
    np.testing.assert_allclose(kernel.block([-1], chosen), whole[np.ix_([-1], chosen)])
    with pytest.raises(IndexError):
        kernel.block([9], [0])


def test_intervals_hold_in_records_of_a_few_dozen_readings():
    shares, gaps = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        truth = (rng.normal(size=(12, 2)) + rng.normal(size=(12, 1))).cumsum(axis=0)
        given = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
        shares.append(coverage(ck.fill(given, times=np.arange(12)), truth, given))
        gaps.append(np.isnan(given).sum())
    assert 0.9 < np.average(shares, weights=gaps) < 0.99
