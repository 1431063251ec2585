"""Compact codes: the bound on any signal, their size, and their refusals."""

import pickle
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide
from numpy.testing import assert_array_equal

import corrkernel as ck
from corrkernel._api.code import encoded_of
from corrkernel._codes import compact
from corrkernel._run import blocks
from corrkernel._store.format2 import codec


def paper(archive, **options):
    return ck.fit(archive, kernel="correlation", **{"gamma": 0.01} | options)


def series(model, count, memory=0.0):
    values = 15 + fields(count, (10, 12), seed=2, memory=memory)
    return np.where(model.mask, values, np.nan)


@pytest.fixture
def there_and_back(tmp_path):
    """Check the bound and the gaps through a file and through bytes; return the code and result."""

    def run(model, signals, epsilon):
        made = model.encode(signals, epsilon, method="compact")
        made.save(tmp_path / "code.nc")
        code = ck.load_code(tmp_path / "code.nc", model)
        restored, sent = model.decode(code), ck.Code.from_bytes(made.to_bytes(), model)
        assert type(restored) is type(signals)
        given, found = (np.asarray(x, float).reshape(len(code), -1) for x in (signals, restored))
        assert_array_equal(np.isnan(found), np.isnan(given))
        errors = np.nan_to_num(np.abs(found - given)).max(axis=1)
        assert (errors <= code.error).all() and (code.error <= epsilon).all()
        assert (code.error - errors <= epsilon / 254).all()
        assert_array_equal(np.asarray(model.decode(sent)), np.asarray(restored), strict=True)
        assert_array_equal(sent.n_support, code.n_support)
        return code, restored

    return run


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("epsilon", [1e-299, 1e-17, 1e-12, 1.5e-6, 1e-3, 0.5, 1e6, 1e299])
def test_noise_spikes_and_gaps_at_any_epsilon(sea_model, sea, there_and_back, dtype, epsilon):
    sea = xr.concat([sea, sea], "time")
    sea[1] += 50 * np.random.default_rng(0).normal(size=sea[1].shape)
    sea[2, 5, 5], sea[2, 7, 7], sea[2, 0, 0] = 3e7, -7.3e14, np.pi
    sea[3], sea[4], sea[5] = sea[3] * 0, np.nan, hide(sea.values, 0.7)[5]
    _, restored = there_and_back(sea_model, sea.astype(dtype), epsilon)
    assert restored.dtype == dtype and restored.coords.identical(sea.coords)
    assert restored[2, 0, 0] == np.array(np.pi, dtype)  # outside the domain


@pytest.mark.parametrize("seed", range(12))
def test_any_model_and_any_signal(there_and_back, seed):
    rng, transform = np.random.default_rng(seed), ("none", "log", "sqrt")[seed % 3]
    shape = tuple(rng.integers(1 + seed % 2, 7, 2))
    archive = np.exp(fields(20, shape, seed))
    archive[:, 0, -1] = 1.0 if archive[0].size > 1 else archive[:, 0, -1]
    bounds = (0.5, 4) if seed % 4 == 0 else None
    options = {"d": rng.choice([0.5, 1]), "gamma": rng.choice([0, 0.1]), "bounds": bounds}
    model = paper(archive, transform=transform, rank=int(rng.integers(1, 9)), **options)
    signals = hide(np.exp(fields(35, shape, seed + 1)), rng.random())
    signals[0], signals[1] = rng.normal(size=shape), 0.0
    epsilon = 10 ** rng.uniform(-4, 0.5)
    _, restored = there_and_back(model, signals, epsilon)
    lower, upper = bounds or (-np.inf if transform == "none" else 0, np.inf)
    within = restored[(signals >= lower) & (signals <= upper)]
    assert lower <= within.min() and within.max() <= upper


@pytest.mark.parametrize("transform", ["none", "log", "sqrt"])
def test_size_is_near_the_entropy_of_the_source(there_and_back, transform):
    rng, x, epsilon = np.random.default_rng(0), np.arange(30), 1e-4
    lower = np.linalg.cholesky(0.04 * np.exp(-np.abs(x[:, None] - x) / 8))
    gaussian = 2 + rng.normal(size=(2064, 30)) @ lower.T
    values = {"none": gaussian, "log": np.exp(gaussian), "sqrt": gaussian**2}[transform]
    slope = {"none": np.ones_like(values), "log": values, "sqrt": 2 * gaussian}[transform]
    model = paper(values[64:], transform=transform, gamma=0)
    code, _ = there_and_back(model, values[:64], epsilon)
    spread = np.sqrt(2 * np.pi * np.e) * lower.diagonal() * slope[:64]
    assert code.nbytes == pytest.approx(np.log2(spread / (2 * epsilon)).sum() / 8, rel=0.015)


def test_whole_numbers_come_back_whole(there_and_back):
    counts = np.rint(30 * fields(60, (6, 7)))
    model = paper(counts[:50])
    assert_array_equal(there_and_back(model, counts[50:], 0.001)[1], counts[50:])
    code, restored = there_and_back(model, counts[50:], 1)
    assert_array_equal(restored, np.rint(restored))
    assert code.nbytes < 0.95 * there_and_back(model, counts[50:] + 0.01, 1)[0].nbytes


def test_they_are_smaller_than_sparse_codes(sea_model):
    signals = series(sea_model, 32)
    sizes = [sea_model.encode(signals, 0.1, method=name).nbytes for name in ("compact", None)]
    assert sizes[0] < 0.65 * sizes[1]


def test_the_previous_step_is_used_where_it_helps(sea_model, there_and_back):
    signals = series(sea_model, 32, memory=0.995)
    shuffled = series(sea_model, 32)
    sizes = [there_and_back(sea_model, x, 0.1)[0].nbytes for x in (signals, shuffled)]
    assert sizes[0] < 0.8 * sizes[1]
    still = there_and_back(sea_model, signals[[0] * 32], 0.1)[0]
    assert still.n_support[16:].mean() < 0.2 * still.n_support[0]


def test_bridging_scattered_gaps_saves_bytes(sea_model, monkeypatch):
    signals = hide(series(sea_model, 32), 0.1)
    bridged = sea_model.encode(signals, 0.1, method="compact").nbytes
    monkeypatch.setattr(compact.GapBridge, "filled", lambda self, values: values + 1e9)
    assert bridged < 0.97 * sea_model.encode(signals, 0.1, method="compact").nbytes


def test_one_step_decodes_without_the_other_groups(sea_model):
    code = sea_model.encode(series(sea_model, 70, memory=0.9), 0.1, method="compact")
    whole, encoded = sea_model.decode(code), encoded_of(code)
    for chosen in (slice(30, 66, 7), [69, 2, -1], np.array([33])):
        assert_array_equal(sea_model.decode(code, signals=chosen), whole[chosen])
    packed = bytearray(encoded.signals.packed)
    packed[20:40] = bytes(20)
    broken = ck.Code(replace(encoded, signals=replace(encoded.signals, packed=bytes(packed))))
    assert_array_equal(sea_model.decode(broken, signals=40), whole[40:41])
    with pytest.raises(ValueError, match="damaged"):
        sea_model.decode(broken, signals=31)
    for wrong, message in (70, "no signal 70"), ([], "none of"), ("1", "whole"), (0.5, "whole"):
        with pytest.raises(ValueError, match=message):
            sea_model.decode(code, signals=wrong)


def test_tiles_blocks_and_threads_give_one_code(sea_model, there_and_back, monkeypatch):
    import dask.array as da

    monkeypatch.setattr(codec, "_LARGEST_TILE", 30)
    monkeypatch.setattr(codec, "_KEPT_WEIGHTS", 800)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1000)
    signals = series(sea_model, 70, memory=0.9)
    signals[:32, 5:, 6:] = np.nan
    code, _ = there_and_back(sea_model, signals, 0.2)
    assert encoded_of(code).recipe.tile == 30
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    copy = pickle.loads(pickle.dumps(sea_model))
    lazy = copy.encode(da.from_array(signals, (5, 4, 12)), 0.2, method="compact")
    assert lazy.to_bytes() == code.to_bytes()


def test_support_points_are_where_the_prediction_missed(sea_model, tmp_path):
    signals = np.stack([sea_model.mean] * 2)
    signals[1, 6, 5] = 7.3e14
    code = sea_model.encode(signals, 0.1, method="compact")
    assert code.support.to_dict("records") == [
        {"signal": 1, "index": 77, "lat": 3.0, "lon": 180.0, "kind": "correction"}
    ]
    code.save(tmp_path / "code.nc")
    loaded = ck.load_code(tmp_path / "code.nc")
    assert loaded.n_support.tolist() == [0, 1]
    with pytest.raises(ValueError, match="Pass the model"):
        _ = loaded.support


@pytest.mark.parametrize(
    "options", [{"method": "compact"}, {}, {"method": "omp"}, {"scales": 1}, {"scales": 0.5}]
)
def test_bytes_there_and_back(sea_model, sea, options):
    table = pd.DataFrame(fields(30, (7,)), columns=[*"abcdefg"])
    for model, signals in (sea_model, sea), (paper(table), table[:3].astype("float32")):
        lone = signals.iloc[0] if isinstance(signals, pd.DataFrame) else signals[0]
        for given in signals, lone:
            code = model.encode(given, 0.2, **options)
            data = code.to_bytes()
            assert 0 < len(data) - code.nbytes <= 24
            back = ck.Code.from_bytes(memoryview(data), model)
            assert (back.method, back.to_bytes()) == (code.method, data)
            assert type(model.decode(back)) is type(given)
            found, expected = (np.asarray(model.decode(one)) for one in (back, code))
            assert_array_equal(found, expected, strict=True)
    assert sea_model.decode(ck.Code.from_bytes(
        sea_model.encode(sea, 0.2, **options).to_bytes(), sea_model
    )).dims == ("signal", "lat", "lon")  # fmt: skip


def test_damage_and_the_wrong_model_are_refused(sea_model, sea):
    code = sea_model.encode(sea[:2], 0.2, method="compact")
    data = code.to_bytes()
    flipped = [data[:n] + bytes([data[n] ^ 1 << n % 8]) + data[n + 1 :] for n in range(len(data))]
    for wrong in (*flipped, *(data[:n] for n in range(len(data))), data + b"\0"):
        with pytest.raises(ValueError, match="damaged"):
            ck.Code.from_bytes(wrong, sea_model)
    newer = b"\3" + data[1:-4]
    other = paper(sea)
    for call, message in [
        (
            lambda: ck.Code.from_bytes(newer + zlib.crc32(newer).to_bytes(4, "little"), other),
            "newer",
        ),
        (lambda: ck.Code.from_bytes(data, other), "another model"),
        (lambda: other.decode(code), "another model"),
        (lambda: ck.Code.from_bytes(data.hex(), sea_model), "not str"),
        (lambda: ck.Code.from_bytes(data, "model.nc"), "must be a Model"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_damage_inside_the_envelope_never_gives_a_wrong_field(sea_model, sea):
    sea[1, 5:7], sea[2, 8, 8] = np.nan, 7.3e14
    code, rng = sea_model.encode(sea, 0.01, method="compact"), np.random.default_rng(0)
    encoded, right, refused = encoded_of(code), sea_model.decode(code), 0
    for trial in range(300):
        packed = bytearray(encoded.signals.packed)
        packed[rng.integers(len(packed))] ^= int(rng.integers(1, 256))
        packed = packed[: rng.integers(len(packed))] if trial % 5 == 0 else packed
        broken = ck.Code(replace(encoded, signals=replace(encoded.signals, packed=bytes(packed))))
        try:
            assert_array_equal(sea_model.decode(broken), right)
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > 285


@pytest.mark.parametrize("options", [{"max_support": 5}, {"epsilon": 1, "scales": 1}])
def test_it_takes_epsilon_alone(sea_model, sea, options):
    with pytest.raises(ValueError, match="epsilon alone"):
        sea_model.encode(sea, method="compact", **options)


def test_an_input_with_nothing_in_the_domain(sea_model, sea):
    sea[:] = np.nan
    sea[:, 0, 0] = 1
    with pytest.raises(ValueError, match="no observed cell"):
        sea_model.encode(sea, 0.1, method="compact")
