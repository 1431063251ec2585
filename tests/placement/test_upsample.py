import numpy as np
import pytest
import xarray as xr
from fields import fields
from numpy.testing import assert_allclose

import corrkernel as ck
from corrkernel._solve import observation


def blocks(signals, factor=4, boundary="exact"):
    return signals.coarsen(lat=factor, lon=factor, boundary=boundary).mean()


def test_block_averages_give_the_dense_posterior(ocean):
    model, signals = ocean
    sea, kernel = model.mask.to_numpy(), np.asarray(model.kernel)
    row, column = np.nonzero(sea)
    operator = row // 4 * 4 + column // 4 == np.arange(12)[:, None]
    operator = operator / operator.sum(axis=1, keepdims=True)
    mean, truth = model.mean.to_numpy()[sea], signals.to_numpy()[:, sea]
    for noise in 0.0, 0.3:
        inner = operator @ kernel @ operator.T + noise**2 * np.eye(12)
        expected = mean + (truth - mean) @ operator.T @ np.linalg.solve(inner, operator @ kernel)
        result = model.upsample(blocks(signals), 4, noise=noise)
        assert_allclose(result.mean.to_numpy()[:, sea], expected, atol=1e-6)
    assert result.mean.isnull().equals(signals.isnull())


def test_intervals_hold_and_samples_keep_the_averages(ocean):
    model, signals = ocean
    result = model.upsample(blocks(signals), factor=4)
    lower, upper = result.interval(0.95)
    assert 0.9 < ((lower <= signals) & (signals <= upper)).sum() / signals.count() < 0.98
    one = model.upsample(blocks(signals[0]), 4)
    draws = one.sample(150)
    assert float((draws.std("sample") / one.std).mean()) == pytest.approx(1, abs=0.1)
    assert blocks(draws).std("sample").max() < 0.2 * one.std.mean()


def test_a_lattice_gives_what_reconstruct_gives(ocean):
    model, signals = ocean
    given = xr.full_like(signals, np.nan)
    given[:, 1::3, 1::3] = signals[:, 1::3, 1::3]
    result = model.upsample(signals[:, 1::3, 1::3], 3, kind="sample", offset=1)
    xr.testing.assert_allclose(result.mean, model.reconstruct(given).mean, atol=1e-6)


def test_coarse_input_is_matched_by_label_and_keeps_its_kind(ocean):
    model, signals = ocean
    coarse = blocks(signals[:3].assign_coords(member=list("abc")))
    expected = model.upsample(coarse, 4).mean
    turned = coarse.assign_coords(lon=(coarse.lon + 180) % 360 - 180).sortby(["lat", "lon"]).T
    xr.testing.assert_allclose(model.upsample(turned, 4).mean, expected.T)
    assert list(expected["member"]) == list("abc")
    plain = model.upsample(np.ma.masked_invalid(coarse.to_numpy().astype("f4")), 4).mean
    assert (type(plain), plain.dtype) == (np.ma.MaskedArray, np.float32)
    assert_allclose(plain.filled(np.nan), expected, atol=1e-5)


def test_a_table_of_spectra_comes_back_as_a_table():
    spectra = xr.DataArray(fields(40, (24,)), {"nm": np.arange(850.0, 898, 2)}, ("row", "nm"))
    model, coarse = (
        ck.fit(spectra[:30].to_pandas(), kernel="correlation"),
        spectra[30:].coarsen(nm=2).mean(),
    )
    fine = model.upsample(coarse.to_pandas(), 2).mean
    assert list(fine.columns) == list(spectra.nm)
    assert_allclose(fine.to_numpy().reshape(10, 12, 2).mean(axis=2), coarse, atol=1e-6)


@pytest.mark.parametrize("boundary", ["trim", "pad"])
def test_a_factor_need_not_divide_the_grid(ocean, boundary):
    model, signals = ocean
    coarse = blocks(signals[:2], 5, boundary)
    coarse[0, 1, 1] = np.nan
    fine = model.upsample(coarse, 5).mean
    assert fine.count() == signals[:2].count()
    assert_allclose(blocks(fine, 5, boundary).where(coarse.notnull()), coarse, atol=1e-6)


@pytest.mark.parametrize(("transform", "back"), [("log", np.exp), ("sqrt", np.square)])
def test_averages_are_in_the_users_units_under_a_transform(transform, back):
    signals = xr.DataArray(back(4 + 0.6 * fields(100, (8, 12))), dims=("member", "lat", "lon"))
    result = ck.fit(signals[:70], kernel="correlation", transform=transform).upsample(
        blocks(signals[70:]), 4
    )
    assert_allclose(blocks(result.mean), blocks(signals[70:]), rtol=1e-4)
    lower, upper = result.interval(0.95)
    assert 0.9 < ((lower <= signals[70:]) & (signals[70:] <= upper)).mean() < 0.99


@pytest.mark.parametrize("kind", ["average", "sample"])
def test_tiles_agree_with_the_exact_solve(ocean, monkeypatch, kind):
    model, signals = ocean
    coarse = blocks(signals, 2) if kind == "average" else signals[:, ::2, ::2]
    exact = model.upsample(coarse, 2, kind=kind)
    monkeypatch.setattr(observation, "_EXACT_READINGS", 10)
    monkeypatch.setattr(observation, "_TILE_READINGS", 36)
    tiled = model.upsample(coarse, 2, kind=kind)
    assert 0 < (tiled.mean - exact.mean).std() < 0.45 * (exact.mean - signals).std()
    assert float(tiled.std.mean() / exact.std.mean()) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factor": 2}, "Check the factor"),
        ({"factor": 4, "kind": "sample"}, "Check the factor, the kind"),
        ({"factor": 2.5}, "whole number"),
        ({"factor": (4, 4, 4)}, "one for each of the axes"),
        ({"factor": 40}, "at most its length"),
        ({"factor": 4, "offset": 1}, "belongs to samples"),
        ({"factor": 4, "noise": -1}, "not negative"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(ocean, arguments, message):
    with pytest.raises(ValueError, match=message):
        ocean[0].upsample(blocks(ocean[1]), **arguments)
