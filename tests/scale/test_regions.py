"""Large archives, region by region. The limits of size are lowered so that small ones count."""

import pickle

import dask.array
import netCDF4
import numpy as np
import pytest
import xarray as xr
from fields import coverage, fields, hide, rmse
from regional_archive import SHAPE, labelled, regional_sizes

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._io.rows import Rows
from corrkernel._learn.policy import sample_rows
from corrkernel._learn.pooling import pooled_scores
from corrkernel._prior.directions import wrapped
from corrkernel._run import regional, regional_learning, sample
from corrkernel._solve.fitted import GapScore
from corrkernel._solve.regions import cover

pytestmark = pytest.mark.usefixtures("in_regions")


def fitted_of(model):
    return parts_of(model).fitted


@pytest.mark.parametrize("seed", range(3))
def test_regions_cover_every_site_whatever_their_order(seed):
    rng = np.random.default_rng(seed)
    places = np.indices((40, 50)).reshape(2, -1).T[rng.random(2000) < 0.8].astype(float)
    positions = np.vstack([places, places[::3]])  # a second variable at some places
    informative, order = positions[:, 0] > 4, rng.permutation(len(positions))

    def weights(sites):
        out = np.zeros((6, len(sites)))
        for row, region in zip(
            out, cover(positions[sites], np.arange(2), informative[sites], 6), strict=True
        ):
            row[sites[region.sites]] = region.weights
        return out

    found = weights(np.arange(len(positions)))
    np.testing.assert_allclose(found.sum(axis=0), 1)
    np.testing.assert_allclose(weights(order), found)
    np.testing.assert_array_equal(found[:, len(places) :], found[:, : len(places) : 3])
    assert 0.02 < np.mean(found.max(axis=0) < 1) < 0.3


def test_regions_fill_as_well_as_one_model_and_show_no_seam(large, regional_fill, monkeypatch):
    truth, given = large
    regions = fitted_of(regional_fill.model).regions
    monkeypatch.setattr(regional_learning, "WHOLE_PLACES", 10**6)
    whole = ck.fill(given, window=1, correction="none")
    assert len(regions) == 2 and not isinstance(fitted_of(whole.model), regional.RegionalFitted)
    assert 0.9 < coverage(regional_fill, truth, given) < 0.99
    # In the step that hides a whole region, one model has the other region's readings too.
    usual = given.where(given.time != given.time[10], 0.0)
    assert rmse(regional_fill.mean, truth, usual) < 1.12 * rmse(whole.mean, truth, usual)
    border = np.zeros(SHAPE, bool)
    border.flat[np.intersect1d(regions[0].sites, regions[1].sites)] = True
    there = usual.where(border, 0.0)
    assert rmse(regional_fill.mean, truth, there) < 1.1 * rmse(whole.mean, truth, there)
    xr.testing.assert_equal(regional_fill.mean.where(given.notnull()), given)


def test_files_by_day_give_the_fill_in_memory_and_are_read_three_times(
    large, regional_fill, tmp_path, monkeypatch
):
    for day, step in enumerate(large[1]):
        step.to_netcdf(tmp_path / f"{day}.nc")
    read, reads = Rows.read, []
    monkeypatch.setattr(Rows, "read", lambda self, rows: reads.extend(rows) or read(self, rows))
    result = ck.fill(str(tmp_path / "*.nc"), correction="none")
    assert "3 blocks" in repr(result)
    mean, std = dask.compute(result.mean, result.std)
    xr.testing.assert_allclose(mean, regional_fill.mean, rtol=1e-9)
    xr.testing.assert_allclose(std, regional_fill.std, rtol=1e-9)
    assert np.median(np.bincount(reads)) == 3 and np.bincount(reads).max() == 4  # beside a block


def test_the_overview_has_the_components_of_the_filled_archive(regional_fill):
    model, signals = regional_fill.model, regional_fill.mean.values.reshape(30, -1)
    _, singular, vectors = np.linalg.svd(signals - signals.mean(axis=0), full_matrices=False)
    components = model.components.values.reshape(len(model.eigenvalues), -1)
    np.testing.assert_allclose(components @ components.T, np.eye(len(components)), atol=1e-8)
    np.testing.assert_allclose(model.eigenvalues[:3], singular[:3] ** 2 / 30, rtol=0.05)
    assert np.abs(np.sum(components[:2] * vectors[:2], axis=1)).min() > 0.99
    assert np.abs(model.mean.values.ravel() - signals.mean(axis=0)).max() < 0.15


def test_every_other_job_works_on_a_model_of_regions(large, regional_fill):
    (truth, given), model = large, regional_fill.model
    new = labelled(fields(6, SHAPE, seed=5))
    np.testing.assert_allclose(model.decode(model.encode(new[:1], 0.3)), new[:1], atol=0.3)
    plan = model.place(12)
    readings = {"index": plan.indices, "value": new.values[0].ravel()[plan.indices]}
    error = float(np.sqrt(((model.assimilate(readings).mean - new[0]) ** 2).mean()))
    assert error < 0.6 * (new[0] - model.mean).std()
    fine = model.upsample(new.coarsen(lat=2, lon=2).mean(), 2)
    assert coverage(fine, new.values, np.full(new.shape, np.nan)) > 0.85
    np.testing.assert_allclose(model.kernel_at(7).values.ravel(), np.asarray(model.kernel)[7])
    assert rmse(model.reconstruct(given[:3], method="pca").mean, truth[:3], given[:3]) < 0.8
    assert model.validation.rmse < model.validation.baselines["mean"]
    assert f"{int(given.isnull().sum()):,} missing cells" in str(model.validation)


def test_samples_spread_like_the_error_bars(large, regional_fill):
    result = regional_fill.model.reconstruct(large[1][:3])
    spread = (result.sample(8) - result.mean) / result.std.where(result.filled)
    assert spread.std() == pytest.approx(1, abs=0.15)


def test_the_model_outlives_its_file_and_pickles(large, regional_fill, tmp_path):
    path, part = tmp_path / "model.nc", large[1][:4]
    regional_fill.model.save(path)
    loaded = ck.load(path)
    loaded.save(path)
    again = ck.load(path)
    path.unlink()
    expected = regional_fill.model.reconstruct(part).std
    for model in loaded, again, pickle.loads(pickle.dumps(regional_fill.model)):
        xr.testing.assert_equal(model.reconstruct(part).std, expected)
    assert list(tmp_path.iterdir()) == []


def test_damaged_or_lost_regions_are_refused(regional_fill, tmp_path):
    regional_fill.model.save(tmp_path / "model.nc")
    xr.load_dataset(tmp_path / "model.nc", decode_cf=False).to_netcdf(tmp_path / "bare.nc")
    with netCDF4.Dataset(tmp_path / "model.nc", "a") as file:
        file["regions/models"][5000:5010] = 7
    for name in "model.nc", "bare.nc":
        with pytest.raises(ValueError, match="damaged"):
            ck.load(tmp_path / name)


@pytest.mark.parametrize("of_speed", ["none", "log"])
def test_several_variables_with_directions_and_a_frozen_sea(of_speed):
    truth = fields(18, (12, 30), memory=0.8)
    turned = (10 + 25 * truth + np.linspace(-60, 60, 30)) % 360  # north lies in both regions
    speed = (50 + 3 * truth) * np.linspace(1, 9, 30)
    speed[..., :8], turned[..., :8] = 2.0, 2.0
    data = xr.Dataset(
        {"speed": labelled(hide(speed, 0.3)), "angle": labelled(hide(turned, 0.3, 1))}
    )
    with regional_sizes(150):
        result = ck.fill(
            data, transform={"angle": "circular", "speed": of_speed}, correction="none"
        )
    assert len(fitted_of(result.model).regions) == 2
    errors = wrapped(result.mean.angle.values - turned, 360)[data.angle.isnull()]
    assert errors.std() < 8 and np.abs(errors).max() < 60
    assert rmse(result.mean.speed, speed, data.speed) < 0.3 * speed.std(axis=0).mean()


def test_a_zero_in_another_region_rules_out_the_first_regions_log():
    values = hide(np.exp(1.2 * fields(18, (10, 24))), 0.2)
    values[:, :, 12:] = hide(values[:, :, 12:], 0.2, 1)  # so that the other half goes first
    with regional_sizes(120):
        assert ck.fit(values).transform == "log"
        values[3, 5, -1] = 0.0
        result = ck.fill(values)
    assert result.model.transform == "sqrt" and result.mean.min() == 0


def test_a_robust_fit_sets_aside_what_the_log_cannot_take():
    truth = np.exp(0.3 * fields(18, (10, 24)))
    given = hide(truth, 0.2)
    given[3, 4, 2] = given[5, 4, 20] = -5000
    with regional_sizes(120):
        result = ck.fill(given, robust=True, transform="log", denoise=True)
    assert result.suspect[given < 0].all()
    np.testing.assert_allclose(result.mean[given < 0], truth[given < 0], rtol=0.2)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_region_that_the_sample_misses_learns_from_its_own_steps(monkeypatch, lazy):
    monkeypatch.setattr(regional_learning, "_SIGNALS", 16)
    truth = fields(80, (10, 24))
    given = hide(truth, 0.2)
    given[sample_rows(80, 16), :, 8:] = np.nan
    with regional_sizes(120):
        result = ck.fill(dask.array.from_array(given) if lazy else given)
    usual = np.where(np.isnan(given[:, :, 8:]).all(axis=(1, 2), keepdims=True), 0.0, given)
    assert rmse(np.asarray(result.mean), truth, usual) < 0.3 * truth.std(axis=0).mean()


def test_a_variable_that_the_sample_misses_keeps_its_units(monkeypatch):
    monkeypatch.setattr(sample, "sample_rows", lambda count, *_: np.arange(min(count, 20)))
    truth = fields(40, (4, 5))
    late = hide(1000 + 50 * truth, 0.2)
    late[:20] = np.nan
    data = xr.Dataset({"early": labelled(hide(truth, 0.2, 1)), "late": labelled(late)})
    filled = ck.fill(data, window=0).mean.late
    assert rmse(filled, 1000 + 50 * truth, late) < 25 * truth.std(axis=0).mean()


def test_a_mask_cannot_ask_a_region_for_a_variable_that_it_never_saw():
    values = hide(fields(18, (10, 24)), 0.2)
    west = np.where(np.arange(24) < 8, 1000 + values, np.nan)
    data = xr.Dataset({"all": labelled(values), "west": labelled(west)})
    with regional_sizes(120), pytest.raises(ValueError, match="'west' was never observed"):
        ck.fit(data, mask=np.ones((10, 24), bool))


def test_scores_pool_by_their_cells():
    first = GapScore("gaps", True, 100, 1.0, 1.0, 0.9, {"mean": 2.0, "cycle": 1.0})
    second = GapScore("gaps", True, 300, 3.0, 2.0, 1.0, {"mean": 2.0})
    (pooled,) = pooled_scores([first, second])
    assert pooled[2:6] == pytest.approx((400, 7**0.5, 1.75, 0.975))
    assert pooled.baselines == pytest.approx({"mean": 2.0})


def test_a_stated_transform_is_refused_before_any_region_learns(monkeypatch):
    monkeypatch.setattr(regional_learning, "learn", lambda *_: pytest.fail("It learned."))
    values = hide(np.exp(fields(18, (10, 24))), 0.2)
    values[3, 5, -1] = 0.0
    with regional_sizes(120), pytest.raises(ValueError, match="log transform needs positive"):
        ck.fit(values, transform="log")


def test_the_overview_keeps_its_variance_at_a_rank_too_small_for_members():
    truth = fields(70, (6, 16))
    with regional_sizes(50):
        model = ck.fit(hide(truth, 0.5), rank=3)
    exact = np.linalg.eigvalsh(np.cov(truth.reshape(70, -1).T))[-3:]
    assert model.eigenvalues.sum() == pytest.approx(exact.sum(), rel=0.15)
