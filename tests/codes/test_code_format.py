"""The code file: its format against a decoder written from the manual, and its refusals."""

import json
import pickle
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields
from scipy.spatial.distance import cdist

import corrkernel as ck
from corrkernel._api.code import encoded_of
from corrkernel._api.model import parts_of
from corrkernel._io.container import read_container, write_container
from corrkernel._run import blocks, encoding
from corrkernel._run.coder import Coder
from corrkernel._run.signals import signals_on


def read_lists(data, signals):
    def numbers(count):
        nonlocal data
        width, data, total = data[0], data[1:], np.zeros(count, np.uint64)
        for plane in range(width):
            inflater = zlib.decompressobj(-15)
            digits = np.frombuffer(inflater.decompress(data), np.uint8).astype(np.uint64)
            total, data = total + (digits << np.uint64(8 * plane)), inflater.unused_data
        return total

    counts = [numbers(signals).astype(int) for _ in range(6)]
    epsilon, _ = numbers(signals).view(float), numbers(signals)
    lists = [
        np.split(numbers(counts[i].sum()), counts[i].cumsum()[:-1])
        for i in (0, 1, 1, 2, 2, 3, 3, 4, 4, 5)
    ]
    assert not data
    return zip(epsilon, *lists, strict=True)


def places(numbers):
    return np.cumsum(numbers.astype(int) + 1) - 1


def signed(numbers):
    return np.where(numbers % 2, -1.0 - numbers // 2, numbers // 2)


def plain_atoms(stored, recipe):
    """(atoms, sites) for one tile, from the variables of the model file."""
    basis, values = stored["components"].values, stored["eigenvalues"].values
    eye = np.eye(len(basis))
    if recipe["scales"]:
        layers = [basis * (values**d / (values**d).max()) @ basis.T for d in recipe["scales"]]
        layers = [R + (recipe["nugget"] + 1e-9 * R.diagonal().max()) * eye for R in layers]
        return np.stack(layers, axis=1).reshape(-1, len(basis))
    own, variance = recipe["localised"], json.loads(stored.attrs["parameters"])["variance"]
    ranks = np.log(np.arange(1, len(values) + 1))
    R = [
        basis * (values / variance * np.exp(np.interp(ranks, np.log(own["knots"]), t))) @ basis.T
        for t in own["tilts"]
    ]
    where = stored["positions"].values * recipe["stretch"]
    T = [
        (1 + a * u + b * u**2 / 3) * np.exp(-u)
        for length, a, b in own["tapers"]
        for u in [cdist(where, where) / length]
    ]
    power = R[2].diagonal() + own["base"]
    nugget = own["share"] * power + stored["extra_variance"].values / variance + own["floor"]
    K = (
        own["offset"]
        + R[0]
        + R[1] * T[0]
        + np.sqrt(np.outer(power, power)) * T[1]
        + np.diag(nugget)
    )
    return K + 1e-9 * K.diagonal().max() * eye


@pytest.mark.parametrize("options", [{}, {"method": "omp"}, {"scales": 1}, {"scales": [0, 1]}])
def test_format_1_as_the_manual_gives_it(sea_model, sea, tmp_path, options):
    sea[0, 6, 2:5], sea[1, 0, 0], sea[2, 7, 7] = np.nan, 1.5, 40
    sea[3] += np.random.default_rng(0).normal(size=sea[3].shape) * 100
    code = sea_model.encode(sea, 0.2, **options)
    code.save(tmp_path / "code.nc"), sea_model.save(tmp_path / "model.nc")
    file, stored = xr.load_dataset(tmp_path / "code.nc"), xr.load_dataset(tmp_path / "model.nc")
    assert (file.attrs["corrkernel_kind"], file.attrs["format_version"]) == ("code", 1)
    recipe = json.loads(file.attrs["parameters"])["recipe"]
    D, inside = plain_atoms(stored, recipe), stored["domain"].values == 1
    expected = sea_model.decode(code).values.reshape(4, -1)
    for row, parts in enumerate(read_lists(file["codes"].values.tobytes(), 4)):
        epsilon, steps, atoms, levels, sites, shifts, exact, values, cells, others, edges = parts
        rows, levels = D[places(atoms)], signed(levels) * steps.view(float)[0]
        if recipe["orthogonal"]:
            Q, R = np.linalg.qr(rows.T)
            fit = Q * np.sign(R.diagonal()) @ levels
        else:
            L = np.linalg.cholesky(rows[:, places(atoms)])
            fit = np.linalg.solve(L.T, levels / L.diagonal()) @ rows
        fit += stored["mean"].values
        fit[places(sites)] += signed(shifts) * 2 * epsilon * (1 - 2**-10)
        fit[places(exact)] = values.view(float)
        fit[np.searchsorted(places(edges), np.arange(len(fit)), "right") % 2 == 1] = np.nan
        signal = np.full(len(inside), np.nan)
        signal[inside], signal[places(cells)] = fit, others.view(float)
        np.testing.assert_allclose(signal, expected[row], rtol=0, atol=1e-6)


def test_tiles_are_cut_across_the_longest_axis(sea_model, sea):
    recipe = replace(encoded_of(sea_model.encode(sea, 9.0)).recipe, tile=4, stretch=[1.0, 3.5])
    tiles = recipe.tiles(np.argwhere(np.ones((5, 2))).astype(float))
    assert [tile.tolist() for tile in tiles] == [[0, 1, 2], [4, 6, 8], [3, 5, 7, 9]]


@pytest.mark.parametrize("tile", [10, 40])
@pytest.mark.parametrize("options", [{"epsilon": 0.2}, {"max_support": 50, "scales": [0.5, 1]}])
def test_tiles_and_blocks(sea_model, sea, tmp_path, monkeypatch, tile, options):
    sea[:, 6:, 6:] = np.nan
    parts = parts_of(sea_model)
    coder = Coder(parts)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 2 * parts.grid.size)
    held, lazy = (signals_on(parts.grid, data, None) for data in (sea, sea.chunk()))
    plan = encoding.plan(coder, held.layout, **options)
    codec = replace(plan.codec, recipe=replace(plan.codec.recipe, tile=tile))
    plan = pickle.loads(pickle.dumps(replace(plan, codec=codec)))
    assert len(lazy.spans()) > 1
    ck.Code(encoding.encode(coder, plan, lazy)).save(tmp_path / "code.nc")
    code = ck.load_code(tmp_path / "code.nc")
    whole = encoding.encode(coder, plan, held).signals.codes
    assert code.n_support.tolist() == [signal.terms for signal in whole]
    assert code.support["kind"].eq("kernel").mean() > 0.5
    assert code.error.max() <= options.get("epsilon", 0.5)
    part = sea_model.decode(code, signals=[1, 2]).values.reshape(2, -1)
    errors = np.nanmax(np.abs(part - held.stored[1:3]), axis=1)
    np.testing.assert_allclose(errors, code.error[1:3], rtol=1e-5)


def test_support_points_read_as_coordinates(sea_model):
    spot = {"lat": 3.0, "lon": 180.0}
    bump = sea_model.kernel_at(spot)
    code = sea_model.encode(sea_model.mean + 5 * bump / bump.max(), 0.01, method="omp")
    assert code.support.to_dict("records") == [
        {"signal": 0, "index": 77, **spot, "kind": "kernel"},
    ]
    assert repr(code).startswith("<Code of 1 signal on 108 sites: 1.0 support points")


def test_only_its_own_model_decodes_a_code(tmp_path):
    archive = fields(30, (6, 7))
    model = ck.fit(archive, kernel="correlation", gamma=0.1)
    code = model.encode(archive[0], 0.2)
    model.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(ck.load(tmp_path / "model.nc").decode(code), model.decode(code))
    for data, options in [(archive[1:], {}), (archive, {"d": 0.5})]:
        with pytest.raises(ValueError, match="another model"):
            ck.fit(data, kernel="correlation", gamma=0.1, **options).decode(code)
    with pytest.raises(ValueError, match="load_code"):
        model.decode("code.nc")
    with pytest.raises(ValueError, match="a code file is needed"):
        ck.load_code(tmp_path / "model.nc")


def test_a_cut_stream_is_called_damaged(sea_model, sea, tmp_path):
    sea_model.encode(sea, 0.2).save(tmp_path / "code.nc")
    dataset = read_container(tmp_path / "code.nc", "code").drop_encoding()
    for length in (1, dataset.sizes["byte"] // 2, dataset.sizes["byte"] - 1):
        write_container(tmp_path / "cut.nc", "code", dataset.isel(byte=slice(length)), 1)
        with pytest.raises(ValueError, match="is damaged"):
            ck.load_code(tmp_path / "cut.nc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either epsilon"),
        ({"epsilon": 1, "max_support": 3}, "not both"),
        ({"epsilon": 0}, "positive"),
        ({"epsilon": -1}, "positive"),
        ({"epsilon": np.nan}, "finite"),
        ({"max_support": 2.5}, "whole number"),
        ({"epsilon": 1, "method": "zip"}, "one of"),
        ({"epsilon": 1, "scales": []}, "1 to 16"),
        ({"epsilon": 1, "scales": "big"}, "finite number"),
        ({"epsilon": 1, "scales": [0, 1], "method": "svr"}, "one scale"),
        ({"epsilon": 1, "scales": range(12), "method": "lp"}, "at most 1,200"),
    ],
)
def test_bad_arguments(sea_model, sea, options, message):
    with pytest.raises(ValueError, match=message):
        sea_model.encode(sea, **options)


def test_an_input_with_nothing_in_it(sea_model, sea):
    with pytest.raises(ValueError, match="no observed cell"):
        sea_model.encode(sea * np.nan, 0.1)


@pytest.mark.parametrize(
    "clock", [{"freq": pd.DateOffset(months=1)}, {"freq": "D", "tz": "dateutil/Europe/Oslo"}]
)
def test_dates_whose_frequency_or_zone_has_no_name_come_back(clock, tmp_path):
    index = pd.date_range("2020-01-15", periods=20, **clock)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), index, list("abcd"))
    model = ck.fit(table, kernel="correlation")
    model.encode(table, 0.1).save(tmp_path / "code.nc")
    assert list(model.decode(ck.load_code(tmp_path / "code.nc")).index) == list(index)


def test_the_code_of_a_lone_series_lists_and_draws_its_support():
    series = pd.Series(np.sin(np.arange(60) / 3), pd.date_range("2020-01-01", periods=60))
    model = ck.fit(series, window=0)
    code = model.encode(series, 0.1)
    assert len(code.support) == code.n_support.sum() > 0
    assert len(model.place(1).sites) == 1
    assert code.plot(model=model).axes
