"""The loops on SIMD lanes, at every size around a tile's edges, against SciPy and plain NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

from corrkernel._base.lanes import padded
from corrkernel._base.tiles import TILE_ROWS, eliminate
from corrkernel._prior.memory import Lags
from corrkernel._prior.taper import EVERYWHERE, SAME_SITE, Taper
from corrkernel._prior.terms import Term, write_covariances

PRECISIONS = pytest.mark.parametrize(
    ("real", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-10)], ids=["single", "double"]
)


def system_of(matrix, beside):
    count, real = len(matrix), matrix.dtype
    system = padded(count, count + max(beside.shape[1], TILE_ROWS), np.empty((0, 0), real))
    system[:, : count + beside.shape[1]] = np.hstack([np.triu(matrix), beside])
    return system


@PRECISIONS
def test_elimination_agrees_with_scipy(real, tolerance):
    rng = np.random.default_rng(0)
    for count in [*range(1, 70), 257]:
        root, beside = rng.normal(size=(count, 3 * count)), rng.normal(size=(count, count % 37))
        matrix = root @ root.T / count + np.eye(count)
        system, upper = system_of(matrix.astype(real), beside), scipy.linalg.cholesky(matrix)
        assert eliminate(system)
        white = scipy.linalg.solve_triangular(upper, beside, "T")
        found = np.triu(system[:, : count + beside.shape[1]])
        np.testing.assert_allclose(found, np.hstack([upper, white]), atol=tolerance)


@pytest.mark.parametrize("pivot", [0.0, -1.0, np.nan])
def test_elimination_refuses_a_matrix_that_is_not_positive_definite(pivot):
    for at in range(20):
        matrix = np.eye(20)
        matrix[at, at] = pivot
        assert not eliminate(system_of(matrix, np.empty((20, 0))))


@PRECISIONS
@pytest.mark.parametrize("sums", [1, 3])
def test_covariances_follow_the_formula_and_stay_in_their_array(real, tolerance, sums):
    rng = np.random.default_rng(1)
    positions, basis = rng.normal(size=(40, 2)).astype(real), rng.normal(size=(40, 7)).astype(real)
    positions[1] = positions[0]
    terms = tuple(
        Term(own, rng.random(own.shape[1]).astype(real), taper, rng.random())
        for own, taper in [(basis, EVERYWHERE), (basis, Taper(0.7, 0.8, 0.3)), (-basis, SAME_SITE)]
    )
    u = cdist(positions, positions) / 0.7
    tapers = 1, (1 + 0.8 * u + 0.1 * u**2) * np.exp(-u), np.eye(40)
    parts = np.array(
        [
            (term.constant + term.basis * term.weights @ term.basis.T) * taper
            for term, taper in zip(terms, tapers, strict=True)
        ]
    )
    for width in range(1, 70):
        height = rng.integers(1, width + 1)
        sites, times = rng.integers(40, size=width), rng.integers(4, size=width).astype(float)
        lags, lengths = Lags.of(times), np.array([[1.0], [2.0], [5.0]])
        in_time = np.exp(-lags.values / lengths).astype(real)
        room = np.full(sums * height * width + 64, -7, real)
        out = room[:-64].reshape(sums, height, width)
        write_covariances(terms, positions, sites[:height], sites, in_time, lags, False, out)
        decay = np.exp(-np.abs(times[:height, None] - times) / lengths[..., None])
        expected = parts[:, sites[:height, None], sites] * decay
        expected = expected.reshape(sums, -1, height, width).sum(axis=1)
        np.testing.assert_allclose(out, expected, atol=tolerance)
        assert (room[-64:] == -7).all()


def test_single_precision_tells_sites_apart_beyond_its_whole_numbers():
    sites, real = 2**24 + np.arange(2), np.float32
    positions = np.zeros((sites[-1] + 1, 1), real)
    term = Term(positions, np.ones(1, real), SAME_SITE, 1.0)
    out, in_time = np.empty((1, 2, 2), real), np.ones((1, 1), real)
    write_covariances(
        (term,) * 3, positions, sites, sites, in_time.repeat(3, 0), Lags.none(2), False, out
    )
    np.testing.assert_array_equal(out[0], 3 * np.eye(2))


def test_the_narrowest_registers_give_the_same(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(
        [*command, "-k", "double"], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
