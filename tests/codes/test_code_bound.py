"""The error bound holds for any signal and any model, through a file."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide

import corrkernel as ck
from corrkernel._store.format1.frame import Frame
from corrkernel._store.format1.output import OutputRule

METHODS = ["reweighted", "svr", "bpdn", "kmp", "omp", "lp"]


def paper(archive, **options):
    return ck.fit(archive, kernel="correlation", **{"gamma": 0.01} | options)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_sparse_and_keeps_the_bound(sea_model, sea, round_trip, method):
    sea[1] = hide(sea.values, 0.4, clouds=True)[1]
    sea[2, 5:8] = np.nan
    sea[3] = np.nan
    code, restored = round_trip(sea_model, sea, epsilon=0.3, method=method)
    assert restored.coords.identical(sea.coords)
    assert (restored.name, restored.attrs) == ("sst", sea.attrs)
    off = (abs(sea - sea_model.mean) > 0.3).sum(["lat", "lon"]).values
    assert code.n_support[3] == 0
    assert 0 < code.n_support.sum() < 0.5 * off.sum()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("epsilon", [1e-17, 1.5e-6, 1e-3, 0.5, 1e6])
def test_noise_and_spikes_at_any_epsilon(sea_model, sea, round_trip, dtype, epsilon):
    rng = np.random.default_rng(0)
    sea[1] += 50 * rng.normal(size=sea[1].shape)
    sea[2, 5, 5] = 3e7
    sea[3] = sea[3] * 0
    code, restored = round_trip(sea_model, sea.astype(dtype), epsilon=epsilon)
    assert restored.dtype == dtype
    assert code.n_support.max() <= 108


@pytest.mark.parametrize(("d", "gamma"), [(1, 0.0), (0, 0.01), (-1, 0.0), (3, 1.0)])
def test_rank_deficient_models_encode_anything(round_trip, d, gamma):
    archive, signals = fields(30, (6, 7)), fields(2, (6, 7), seed=1)
    archive[:, 0, 0] = 1.0  # a constant site, and a pair of duplicates
    archive[:, 1, 1] = archive[:, 1, 2]
    model = paper(archive, rank=4, d=d, gamma=gamma)
    signals[1] = model.mean + 20 * model.components[0]
    for method in ("reweighted", "kmp", "bpdn", "lp"):
        code, _ = round_trip(model, signals, epsilon=0.05, method=method)
        assert code.n_support[0] <= 42
        assert code.n_support[1] <= (12 if d > 0 else 42)  # it lies in the span


@pytest.mark.parametrize("transform", ["log", "sqrt"])
def test_the_bound_is_in_the_users_units_under_a_transform(round_trip, transform):
    model = paper(np.exp(fields(80, (8, 9))), transform=transform)
    signals = np.exp(fields(3, (8, 9), seed=1))
    signals[0, 0, :3] = 0, -0.1, -5  # which the transform cannot take
    for method in ("reweighted", "kmp"):
        code, restored = round_trip(model, signals, epsilon=0.3, method=method)
        assert restored[1:].min() >= 0
        assert code.n_support.mean() < 0.7 * (abs(signals - model.mean) > 0.3).sum() / 3


def test_results_keep_the_models_bounds_where_the_signal_does(round_trip):
    archive, signals = (np.clip(fields(n, (8, 9), seed=n), -1, 1) for n in (60, 3))
    signals[0, 0, 0] = 7
    _, restored = round_trip(paper(archive, bounds=(-1, 1)), signals, epsilon=0.2)
    assert np.abs(restored[1:]).max() <= 1


def test_a_model_of_a_gappy_archive(round_trip):
    archive = hide(fields(30, (6, 7)), 0.3)
    code, _ = round_trip(ck.fit(archive), archive[:3], epsilon=0.3)
    assert 0 < code.n_support.mean() < 15


def test_values_outside_the_domain_pass_through(sea_model, sea, round_trip):
    bare = sea_model.encode(sea, 0.3)
    sea[:, 0, 0] = np.pi
    code, restored = round_trip(sea_model, sea, epsilon=0.3)
    assert (restored[:, 0, 0] == np.pi).all()
    np.testing.assert_array_equal(code.n_support, bare.n_support)


def test_codes_follow_a_change_of_units(round_trip):
    factor, offset = 1e-9, 273.15e-9
    archive, signals = fields(60, (8, 9)), fields(4, (8, 9), seed=1)
    plain = paper(archive)
    other = paper(archive * factor + offset, gamma=0.01 * factor**2)
    code, restored = round_trip(other, signals * factor + offset, epsilon=0.2 * factor)
    expected = plain.encode(signals, 0.2)
    np.testing.assert_array_equal(code.n_support, expected.n_support)
    np.testing.assert_allclose((restored - offset) / factor, plain.decode(expected), atol=1e-6)


def test_every_kind_of_input_comes_back(sea_model, sea, round_trip):
    round_trip(sea_model, np.ma.masked_invalid(sea.values), epsilon=0.3)
    assert round_trip(sea_model, sea[0], epsilon=0.3)[1].dims == ("lat", "lon")
    turned = sea.isel(lat=slice(None, None, -1)).transpose("lon", "time", "lat")
    restored = sea_model.decode(sea_model.encode(turned, 0.3))
    xr.testing.assert_allclose(restored, turned, rtol=0, atol=0.3)
    table = pd.DataFrame(fields(40, (9,)), columns=[*"abcdefgh", "=i"])
    some = table.iloc[:3, ::-1].copy()
    code, restored = round_trip(paper(table), some, epsilon=0.2)
    pd.testing.assert_frame_equal(restored, some, rtol=0, atol=0.2)
    pd.testing.assert_frame_equal(some, table.iloc[:3, ::-1])
    assert (code.support["site"] == table.columns[code.support["index"]]).all()


@pytest.mark.parametrize("centred", [True, False])
def test_the_margin_covers_another_machines_rounding(centred):
    x, rng = np.linspace(0, 1, 200), np.random.default_rng(0)
    centres = np.sort(rng.choice(200, 40, replace=False))
    rows = (np.exp(-(((x[:, None] - x) / 0.2) ** 2)) + 1e-9 * np.eye(200))[centres]
    frame = Frame(rows, centres if centred else None)
    levels = frame.levels(1e4 * rng.normal(size=40) @ rows, 1e-3)
    field = frame.field(levels, 1e-3)
    margin = frame.margin(levels, 1e-3)
    for _ in range(10):
        rounded = rows + 1e-15 * rng.normal(size=rows.shape)
        other = Frame(rounded, centres if centred else None).field(levels, 1e-3)
        assert 0 < np.abs(other - field).max() < margin / 5


def test_a_cell_within_the_margin_of_the_bound_does_not_count_as_held():
    output, fit = (
        OutputRule("none", -np.inf, np.inf, "float64", False),
        np.array([0.8, 0.95, -0.95]),
    )
    assert output.holds(np.zeros(3), fit, 0.0, 0, 1.0).all()
    assert output.holds(np.zeros(3), fit, 0.1, 0, 1.0).tolist() == [True, False, False]


@pytest.mark.parametrize("method", ["reweighted", "kmp"])
def test_a_budget_is_kept_and_used(sea_model, sea, round_trip, method):
    codes = [round_trip(sea_model, sea, max_support=n, method=method)[0] for n in (0, 10, 40, 999)]
    for budget, code in zip((0, 10, 40), codes, strict=False):
        assert code.n_support.max() <= budget
        assert code.n_support.mean() >= 0.85 * budget
    assert (np.diff([code.error for code in codes], axis=0) < 0).all()
    assert codes[-1].error.max() < 1e-6


def test_a_budget_for_the_mean_itself(sea_model, round_trip):
    code, _ = round_trip(sea_model, sea_model.mean, max_support=5)
    assert code.n_support.tolist() == [0]
