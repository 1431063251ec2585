"""Files of format 1, which every release must open. Never write those in `1/` again.

They were made from synthetic signals:

- grid: gappy fields with land, a site never seen, time, a transform and bounds
- stations: a long table with coordinates, filled by an autoregression
- paper: a plain array under R_d, with a code on two scales
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import corrkernel as ck

FOLDER = Path(__file__).parent / "1"
pytestmark = pytest.mark.parametrize("name", ["grid", "stations", "paper"])


def labelled(name, values):
    days = pd.date_range("2020-01-01", periods=len(values), name="time")
    if name == "grid":
        coords = {"time": days, "lat": np.arange(6.0), "lon": 177 + np.arange(8.0)}
        return xr.DataArray(values, coords, name="chl", attrs={"units": "mg m-3"})
    if name == "stations":
        return pd.DataFrame(values, days, ["001", "Zürich", *"abcdef"])
    return values


def expected(name, what):
    with np.load(FOLDER / "expected.npz") as arrays:
        return arrays[f"{name}_{what}"]


def test_a_model_fills_as_it_did(name):
    model = ck.load(FOLDER / f"{name}_model.nc")
    assert_array_equal(model.eigenvalues, expected(name, "eigenvalues"))
    assert model.validation.rmse == pytest.approx(expected(name, "rmse"))
    result = model.reconstruct(labelled(name, expected(name, "given")))
    for what, found in ("mean", result.mean), ("std", result.std), ("upper", result.interval()[1]):
        assert_allclose(found, expected(name, what), atol=1e-6)


def test_a_code_decodes_as_it_did(name):
    code = ck.load_code(FOLDER / f"{name}_code.nc")
    decoded = ck.load(FOLDER / f"{name}_model.nc").decode(code)
    assert_array_equal(code.n_support, expected(name, "n_support"))
    assert_allclose(decoded, expected(name, "decoded"), atol=1e-6)
    assert_allclose(decoded, expected(name, "given"), rtol=0, atol=0.2)
    like = labelled(name, np.asarray(decoded))
    if name == "grid":
        xr.testing.assert_equal(decoded, like)
        assert (decoded.name, decoded.units) == ("chl", "mg m-3")
    if name == "stations":
        assert [*decoded.index, *decoded.columns] == [*like.index, *like.columns]
