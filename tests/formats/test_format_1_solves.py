"""More files of format 1, one for each way of solving. Never write those in `1/` again.

Commit 636cb1c made them all. It fitted each model to smoothed white noise that follows an AR(1)
in time, saved it, loaded it again, and recorded in `expected_more.npz` what `cases_1.py` asks:

- layered: time layers on 20 sites, with a window of 4; new signals, one of them empty
- autoregressive: 884 gappy steps of 4 sites that each drive the next; one step is empty
- members: 12 gappy signals. Two are refilled as they were and one with more gaps; one is new
- many_members: 66 gappy signals, so that members 2 and 62, which are refilled, share a fold
- tiled: time layers on 4,160 sites, so that lone signals and series use tiles and rings of
  neighbours. Its two codes, under its own kernel and on three scales, have two tiles each

That commit cut its tiles as the processor broke ties, so its fills differ between machines by a few
hundredths of their error bars. `tiled_cuts.npz` holds the cuts that it made for the recorded ones,
with AVX2: the tile of each site, for lone signals and then for series.
"""

from pathlib import Path

import numpy as np
import pytest
from formats.cases_1 import fills, summary, thinned
from numpy.testing import assert_allclose, assert_array_equal

import corrkernel as ck
from corrkernel._solve import tiling

FOLDER = Path(__file__).parent / "1"
EXPECTED = dict(np.load(FOLDER / "expected_more.npz"))


@pytest.mark.parametrize("name", ["layered", "autoregressive", "members", "many_members"])
def test_a_model_fills_as_it_did(name):
    _assert_fills_as_recorded(name)


def test_a_tiled_model_fills_as_it_did_on_the_same_tiles(monkeypatch):
    cuts = iter(np.load(FOLDER / "tiled_cuts.npz")["tile"])

    def recorded_parts(positions, parts):
        tile = next(cuts)
        return [np.flatnonzero(tile == number) for number in range(parts)]

    monkeypatch.setattr(tiling, "compact_parts", recorded_parts)
    _assert_fills_as_recorded("tiled")


def test_a_tiled_model_on_its_own_tiles_differs_as_little_as_machines_did():
    model = ck.load(FOLDER / "tiled_model.nc")
    for way, result in fills(model, EXPECTED["tiled_given"].astype(float)).items():
        expected = EXPECTED[f"tiled_{way}"]
        differences = np.linalg.norm(summary("tiled", result) - expected, axis=1)
        assert (differences < 0.04 * np.linalg.norm(expected[1])).all(), way


def _assert_fills_as_recorded(name):
    model = ck.load(FOLDER / f"{name}_model.nc")
    results = fills(model, EXPECTED[f"{name}_given"].astype(float))
    assert ("series" in results) == (f"{name}_series" in EXPECTED)
    for way, result in results.items():
        assert_allclose(summary(name, result), EXPECTED[f"{name}_{way}"], atol=1e-5, err_msg=way)


@pytest.mark.parametrize(("name", "epsilon"), [("tiled", 0.25), ("tiled_scales", 1.0)])
def test_a_code_of_several_tiles_decodes_as_it_did(name, epsilon):
    code = ck.load_code(FOLDER / f"{name}_code.nc")
    decoded = ck.load(FOLDER / "tiled_model.nc").decode(code)
    assert_array_equal(code.n_support, EXPECTED[f"{name}_n_support"])
    assert_allclose(thinned("tiled", decoded), EXPECTED[f"{name}_decoded"], atol=1e-6)
    assert_allclose(decoded, EXPECTED["tiled_given"][1::2], rtol=0, atol=epsilon)
