"""Files of format 2, one for each kind of model and code. `cases_2.py` says what they are."""

import numpy as np
import pytest
from formats.cases_2 import CODES, EPSILON, FOLDER, MAKERS, stored_input, summary
from numpy.testing import assert_allclose

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._solve.blend import BlendedPredictor


def expected(name, what):
    with np.load(FOLDER / f"{name}_expected.npz") as arrays:
        return arrays[what]


@pytest.mark.parametrize("name", MAKERS)
def test_a_model_fills_as_it_did(name):
    found = summary(ck.load(FOLDER / f"{name}_model.nc"), stored_input(name))
    assert_allclose(found, expected(name, "fill"), rtol=1e-5, atol=1e-5)


def test_the_models_hold_the_parts_that_they_stand_for():
    tower, network, regions = (
        parts_of(ck.load(FOLDER / f"{name}_model.nc")).fitted
        for name in ("tower", "network", "regions")
    )
    assert tower.timing.corrected
    assert tower.timing.folds.moments.mean.periods
    assert isinstance(network.timing.autoregressive.predictor, BlendedPredictor)
    assert len(regions.regions) == 2


@pytest.mark.parametrize("kind", CODES)
def test_a_code_decodes_as_it_did(kind):
    decoded = ck.load(FOLDER / "grid_model.nc").decode(ck.load_code(FOLDER / f"{kind}_code.nc"))
    assert_allclose(decoded, expected("grid", kind), atol=1e-6)
    assert_allclose(decoded, stored_input("grid")[:3], rtol=0, atol=EPSILON)
