"""The arithmetic, laws and factor of compact codes, against independent references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist

from corrkernel._api.model import parts_of
from corrkernel._run.coder import Coder
from corrkernel._store.format2 import arithmetic, laws
from corrkernel._store.format2.factor import factor_tile


def test_exp_and_log():
    x = np.random.default_rng(0).uniform(-1, 1, 500) * np.geomspace(1e-9, 700, 500)
    assert_allclose([arithmetic.exp(one) for one in x], np.exp(x), rtol=2e-13)
    assert_allclose([arithmetic.log(one) for one in np.exp(x)], np.log(np.exp(x)), rtol=1e-14)


def test_the_gram_matrix_does_not_depend_on_the_order_of_its_sums():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(40, 300)) * np.geomspace(1e-6, 1e6, 40)[:, None]
    factor[0], factor[1:3] = 0, np.sign(factor[1])  # the largest sums that there can be
    found, lengths = arithmetic.gram(factor), np.linalg.norm(factor, axis=1)
    assert (np.abs(found - factor @ factor.T) <= 1e-6 * np.outer(lengths, lengths)).all()
    assert_array_equal(arithmetic.gram(factor[:, rng.permutation(300)]), found)


@pytest.mark.parametrize("scale", [0.2, 0.7, 3.9])
def test_laws_are_students_t(scale):
    law, shift = laws.law_of(scale)
    rung = laws.SMALLEST_SCALE * 2 ** (law // 8) * (1 + (law % 8 + 0.5) / 8)
    assert (rung, shift) == (pytest.approx(scale, rel=0.07), 0)
    assert laws.law_of(scale * 2**20)[0] % 8 == law % 8
    t, edges = stats.t(6, scale=rung), np.r_[0, np.arange(15) + 0.5, np.inf]
    assert_allclose(laws.PROBABILITIES[law], -2 * np.diff(t.sf(edges)), rtol=1e-5)
    for size in range(3):
        mean = t.expect(lb=edges[size], ub=edges[size + 1], conditional=True)
        assert laws.mean_size(-size, law, 0) == pytest.approx(mean)


@pytest.mark.parametrize("shift", [0, 1, 5, 47])
def test_levels_there_and_back(shift):
    for size in (*range(40), 2**20, 2**laws.LEVEL_BITS - 1):
        for level in size, -size:
            bits = np.zeros(laws.MOST_BITS, np.uint8)
            token, end = laws.write_level(level, shift, bits, 0)
            assert token <= laws.ESCAPE and end <= laws.MOST_BITS
            assert laws.read_level(token, shift, bits, 0) == (level, end)


def test_the_factor_is_a_pivoted_cholesky_of_the_models_kernel(sea_model):
    coder, epsilon = Coder(parts_of(sea_model)), 0.1
    arrays, recipe = coder.arrays, coder.recipe("compact", [])
    tile = factor_tile(arrays, recipe, np.arange(108), 0, 2 * epsilon)
    upper = np.eye(108)
    upper[np.triu_indices(108, 1)] = tile.weights
    found = arrays.variance * upper.T * tile.pivots @ upper
    expected = np.asarray(sea_model.kernel) + 0.2 * epsilon**2 * np.eye(108)
    expected = expected[np.ix_(tile.sites, tile.sites)]
    assert_allclose(found, expected, atol=1e-3 * expected.max())
    pivots = np.linalg.cholesky(expected).diagonal() ** 2
    assert_allclose(arrays.variance * tile.pivots, pivots, rtol=5e-3)
    assert (np.diff(tile.pivots) <= 0).all()

    places = (arrays.positions * recipe.stretch)[tile.sites]
    start = tile.waves[-2]
    apart = cdist(places[start:], places[:start])
    chosen = np.take_along_axis(apart, tile.neighbours[start:], axis=1)
    assert_allclose(chosen, np.sort(apart, axis=1)[:, :8])
    assert_allclose(tile.nearness[start:].sum(axis=1), 1)
