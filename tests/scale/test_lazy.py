"""Dask-backed data and names of files, in Python."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from fields import fields, hide

import corrkernel as ck
from corrkernel._api import learning
from corrkernel._api.reconstruction import fill_of
from corrkernel._base import extras
from corrkernel._learn import transform
from corrkernel._run import blocks, sample
from corrkernel._run.fill import FilledBlock, FillJob


def same(lazy, eager):
    assert lazy.chunks and lazy.dtype == eager.dtype
    assert (lazy.name, lazy.attrs) == (eager.name, eager.attrs)
    xr.testing.assert_allclose(lazy.compute(), eager, rtol=1e-5, atol=1e-5)


def never(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("together", [dask.compute, lambda *f: xr.merge(f).compute().values()])
def test_fields_are_lazy_share_one_solve_and_match(archive, model, expected, together, monkeypatch):
    solved, fill = [], FillJob.solve
    monkeypatch.setattr(FillJob, "solve", lambda *given: solved.append(given[1]) or fill(*given))
    with dask.config.set(scheduler=never):
        result = model.reconstruct(archive.chunk(time=5, lon=20))
        lazy = result.mean, result.std, result.filled, *result.interval(0.9)
    assert isinstance(result, ck.Reconstruction) and "6 blocks" in repr(result)
    eager = expected.mean, expected.std, expected.filled, *expected.interval(0.9)
    for found, field, wanted in zip(together(*lazy), lazy, eager, strict=True):
        same(field.copy(data=da.from_array(found.values)), wanted)
    assert sorted(solved) == list(range(6))


def test_any_order_of_steps_and_axes(archive, model, expected):
    def shuffled(field):
        steps = np.random.default_rng(0).permutation(22)
        return field.isel(time=steps, lat=slice(None, None, -1)).transpose("lon", "time", "lat")

    same(model.reconstruct(shuffled(archive).chunk(time=3)).mean, shuffled(expected.mean))


@pytest.mark.parametrize("kind", ["number", "site", "cell", "lazy"])
def test_noise_denoising_and_causality(archive, model, kind):
    part = archive[3:9]
    per_cell = part.copy(data=np.random.default_rng(0).random(part.shape))
    noise = {"number": 0.2, "site": per_cell[0].drop_vars("time")}.get(kind, per_cell)
    options = {"denoise": kind == "site", "causal": kind != "cell"}
    given = noise.chunk(time=2) if kind == "lazy" else noise
    lazy = model.reconstruct(part.chunk(), noise=given, **options)
    same(lazy.std, model.reconstruct(part, noise=noise, **options).std)


def test_plain_arrays_lone_signals_and_other_methods(archive, model):
    same(model.reconstruct(archive[0].chunk()).mean, model.reconstruct(archive[0]).mean)
    values = archive.values[4:12]  # the second block is empty
    lazy = model.reconstruct(da.from_array(values), method="pca").mean
    first = model.reconstruct(values[:4], method="pca").mean
    assert isinstance(lazy, da.Array)
    np.testing.assert_allclose(lazy, [*first, *[model.mean] * 4], atol=1e-5)


def test_the_valid_range_in_the_attributes_applies(archive, model):
    part = archive[:2].assign_attrs(valid_max=np.float32(2))
    with pytest.warns(UserWarning, match="valid range"):
        same(model.reconstruct(part.chunk()).mean, model.reconstruct(part).mean)


def test_samples_spread_like_the_error_bars(archive, model):
    result = model.reconstruct(archive[:5].chunk())
    draws, mean, std = dask.compute(result.sample(6), result.mean, result.std)
    assert draws.dims == ("sample", *archive.dims)
    assert ((draws - mean) / std.where(std > 0)).std() == pytest.approx(1, abs=0.2)


def test_a_block_can_be_fetched_for_a_picture(archive, model, expected):
    block, place = fill_of(model.reconstruct(archive.chunk())).excerpt(14)
    xr.testing.assert_allclose(block.field(FilledBlock.mean)[place], expected.mean[14], atol=1e-5)


@pytest.mark.parametrize("window", [6, 24])
def test_blocks_that_cut_through_runs_of_steps_change_nothing(monkeypatch, window):
    values, times = hide(fields(90, (5, 6), memory=0.9), 0.3), np.arange(90)
    values[[18, 19, 41, 58]] = np.nan
    model = ck.fit(values, times=times, window=window)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 30 * 20)
    eager = model.reconstruct(values, times=times)
    lazy = model.reconstruct(da.from_array(values), times=times)
    for ours, theirs in zip(
        dask.compute(lazy.mean, lazy.std), (eager.mean, eager.std), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_fill_from_a_glob_is_the_fill_in_memory(archive, model, expected, tmp_path):
    for step in range(22):  # the names are not in time order
        archive[step].to_netcdf(tmp_path / f"{step * 7 % 22}.nc")
    result = ck.fill(str(tmp_path / "*.nc"), window=2)
    np.testing.assert_allclose(result.model.eigenvalues, model.eigenvalues, rtol=1e-6)
    same(result.mean, expected.mean)


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
def test_packed_zarr_stores(archive, model, tmp_path, version):
    packing = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -30000}
    archive[:5].to_zarr(tmp_path / "store", zarr_format=version, encoding={"sst": packing})
    unpacked = xr.open_zarr(tmp_path / "store").sst.compute()
    same(model.reconstruct(tmp_path / "store").mean, model.reconstruct(unpacked).mean)


@pytest.fixture
def learned(monkeypatch):
    """Make `fit` return the sample and the domain that it would learn from."""
    monkeypatch.setattr(learning, "learn", lambda values, *_: values)
    monkeypatch.setattr(learning, "Model", lambda parts: (parts.fitted, parts.inside))
    monkeypatch.setattr(learning, "_warn_if_beaten", lambda *_: None)


@pytest.mark.usefixtures("learned")
@pytest.mark.parametrize("held", [np.asarray, da.from_array])
def test_the_sample_is_bounded_but_the_domain_and_the_signs_are_those_of_all(monkeypatch, held):
    monkeypatch.setattr(sample, "sample_size", lambda _: 288)
    monkeypatch.setattr(sample, "sample_rows", lambda count, most, *_: np.arange(count)[-most:])
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 2**18)
    values = 1 + np.random.default_rng(0).random((3000, 700))
    values[:, :2] = np.nan
    values[50, 1] = 0
    short, _ = ck.fit(held(values[:300]), transform="none")
    long, inside = ck.fit(held(values), transform="none")
    assert len(short) == 288 and len(long) == 289 and np.nanmin(long) == 0
    assert inside.tolist() == [False] + [True] * 699
    assert len(ck.fit(held(values), kernel="correlation")[0]) == 3000
    masked, inside = ck.fit(held(values), mask=np.arange(700) != 1)
    assert masked.shape == (288, 699) and inside[0]


@pytest.mark.usefixtures("learned")
@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinite"), (-999, "--missing -999")])
def test_a_bad_value_anywhere_is_refused(archive, value, message):
    spoiled = archive.copy()
    spoiled[20, 5, 5] = value
    with pytest.raises(ValueError, match=message):
        ck.fit(spoiled.chunk())


def test_names_that_cannot_be_streamed(archive, tmp_path, monkeypatch):
    xr.Dataset({"a": archive, "b": archive}).to_netcdf(tmp_path / "two.nc")
    np.save(tmp_path / "plain.npy", archive)
    archive.to_netcdf(tmp_path / "one.nc")
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    for name, message in [
        ("two.nc", "which variable is meant: 'a', 'b'"),
        ("plain.npy", "Only NetCDF files and Zarr stores"),
        ("none*.nc", "No file matches"),
        ("one.nc", r'pip install ".\[scale\]"'),
    ]:
        with pytest.raises(ValueError, match=message):
            ck.fit(tmp_path / name)


def test_encoding_in_blocks(archive, model):
    part = archive[2:8]
    code = model.encode(part.chunk(time=1), 0.5)
    xr.testing.assert_allclose(model.decode(code), part, rtol=0, atol=0.5)
    np.testing.assert_array_equal(code.n_support, model.encode(part, 0.5).n_support)


@pytest.mark.parametrize("held", [xr.DataArray.copy, xr.DataArray.chunk])
def test_memory_and_blocks_refuse_the_same_input(archive, model, held):
    empty = held(archive[7:13])
    with pytest.raises(ValueError, match="no observed cell"):
        model.reconstruct(empty).mean.compute()
    with pytest.raises(ValueError, match="no observed cell"):
        model.encode(empty, 0.5)
    with pytest.raises(ValueError, match="noise has no values"):
        model.reconstruct(held(archive[:2]), noise=held(xr.ones_like(archive[1:3])))
    with pytest.raises(ValueError, match="mask must hold"):
        ck.fit(held(archive), mask=np.full(archive.shape[1:], 2))


def test_an_empty_first_block_is_filled_like_the_same_steps_in_memory(archive, model):
    part = archive[7:15].drop_vars("time")
    same(model.reconstruct(part.chunk()).mean, model.reconstruct(part).mean)


def test_lazy_noise_is_matched_by_time(archive, model):
    part = archive[:3]
    noise = part.copy(data=np.random.default_rng(0).random(part.shape))[[1, 2, 0]]
    lazy = model.reconstruct(part.chunk(), noise=noise.chunk())
    same(lazy.std, model.reconstruct(part, noise=noise).std)


def test_a_zero_outside_the_sample_rules_out_the_log_in_memory_and_in_blocks(monkeypatch):
    monkeypatch.setattr(sample, "sample_rows", lambda count, *_: np.arange(30))
    monkeypatch.setattr(
        transform, "_candidates", lambda v, _: ["sqrt" if (v == 0).any() else "log"]
    )
    values = hide(np.exp(fields(40, (3, 4))), 0.1)
    assert ck.fit(values).transform == "log"
    values[35, 0, 0] = 0
    eager, lazy = ck.fill(values), ck.fill(da.from_array(values))
    assert eager.model.transform == lazy.model.transform != "log"
    assert type(eager) is type(lazy) and np.isfinite(eager.mean).all()
    np.testing.assert_allclose(lazy.mean, eager.mean)


def test_lazy_noise_is_matched_to_the_signals_by_their_labels(archive, model):
    members = archive[:6].rename(time="member").assign_coords(member=list("abcdef"))
    noise = xr.ones_like(members) * xr.DataArray(np.geomspace(0.01, 3, 6), dims="member")
    lazy = model.reconstruct(members.chunk(), noise=noise[::-1].chunk())
    same(lazy.mean, model.reconstruct(members, noise=noise).mean)
    dated = archive[:6].rename(time="step").assign_coords(step=np.arange(6))
    dated = dated.assign_coords(time=("step", archive.time.values[:6]))
    noise = dated.copy(data=noise.values)
    turned = noise[::-1].assign_coords(step=np.arange(6))
    lazy = model.reconstruct(dated.chunk(), noise=turned.chunk())
    same(lazy.mean, model.reconstruct(dated, noise=noise).mean)
    later = noise.assign_coords(time=noise.time + np.timedelta64(1, "D"))
    with pytest.raises(ValueError, match="no values for some of the input's times"):
        model.reconstruct(dated.chunk(), noise=later.chunk())


def test_components_ignore_the_cycles_in_an_empty_block_too(archive):
    cyclic = archive + 3 * np.sin(np.arange(22) * np.pi / 2)[:, None, None].astype("f4")
    model = ck.fit(cyclic, cycles=[4])
    lazy = model.reconstruct(cyclic.chunk(), method="pca").mean
    same(lazy[7:13], model.reconstruct(cyclic, method="pca").mean[7:13])
