"""Files of format 2, one for each kind of model and code. `cases_2.py` says what they are."""

import numpy as np
import pytest
from formats import bytes_cases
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
    tower, network, regions, traffic, stations, seasons = (
        parts_of(ck.load(FOLDER / f"{name}_model.nc")).fitted
        for name in ("tower", "network", "regions", "traffic", "stations", "seasons")
    )
    assert tower.timing.corrected
    assert tower.timing.folds.moments.mean.periods
    assert isinstance(network.timing.even.predictor, BlendedPredictor)
    assert len(regions.regions) == len(seasons.regions) == 2
    assert len(seasons.timing.folds.scores)
    parts = traffic.timing.folds.moments.mean.parts
    assert [getattr(part, "name", "trend") for part in parts] == ["day", "weekend", "week", "trend"]
    assert traffic.timing.layered.predictor.parameters.periods
    assert len(stations.timing.corrected.predictor.gaussian.tiles) == 2
    assert "seasonal day" in repr(ck.load(FOLDER / "sunshine_model.nc"))
    assert "folded time" in repr(ck.load(FOLDER / "holidays_model.nc"))
    assert "nonlinear response" in repr(ck.load(FOLDER / "meadow_model.nc"))
    commuters = ck.load(FOLDER / "commuters_model.nc")
    assert "summer time of Europe" in repr(commuters)
    assert parts_of(commuters).fitted.timing.layered.calibration.bend


@pytest.mark.parametrize("kind", CODES)
def test_a_code_decodes_as_it_did(kind):
    decoded = ck.load(FOLDER / "grid_model.nc").decode(ck.load_code(FOLDER / f"{kind}_code.nc"))
    assert_allclose(decoded, expected("grid", kind), atol=1e-6)
    assert_allclose(decoded, stored_input("grid")[:3], rtol=0, atol=EPSILON)


@pytest.mark.parametrize("case", bytes_cases.CASES)
def test_bytes_decode_as_they_did(case):
    *_, epsilon, options = bytes_cases.CASES[case]
    with np.load(bytes_cases.RECORD) as record:
        data, recorded = record[case].tobytes(), record[f"{case}_decoded"]
    decoded = bytes_cases.decoded(case, data)
    assert decoded.dtype == recorded.dtype
    assert_allclose(decoded, recorded, rtol=0 if options == bytes_cases.COMPACT else 1e-5)
    assert np.nanmax(np.abs(decoded - bytes_cases.signals_of(case).astype(float))) <= epsilon
