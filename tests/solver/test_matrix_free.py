"""Kernels that are never formed give the dense answer, from few and shared columns."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from solver.problems import assert_optimal

import corrkernel as ck
from corrkernel._prior.kernel import FactorKernel, Kernel
from corrkernel._sparse import SparseSolver


class Exponential(Kernel):
    """exp(−distance) on the unit square, which records the blocks asked of it."""

    def __init__(self, size):
        self.places = np.random.default_rng(0).uniform(size=(size, 2))
        self.requests = []

    @property
    def size(self):
        return len(self.places)

    def diagonal(self):
        return np.ones(self.size)

    def block(self, rows, columns):
        self.requests.append((rows, columns))
        return np.exp(-cdist(self.places[rows], self.places[columns]))

    def waves(self, *frequencies):
        return np.array([np.sin(f * self.places).prod(axis=1) for f in frequencies])


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("columns", [0, 40, 200, 500])
def test_any_memory_budget_gives_the_dense_answer(columns, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    kernel = Exponential(500)
    Y = kernel.waves(4, 6, 8, 10, 12)
    dense = ck.solve_svr(np.asarray(kernel), Y, 0.1, fit_intercept=True, tol=1e-9)
    prepared = SparseSolver(kernel, memory=8 * 500 * columns)
    found = [o.require().coef for o in prepared.solve_batch(Y, 0.1, fit_intercept=True, tol=1e-9)]
    np.testing.assert_allclose(found, dense.coef, atol=1e-6)


def test_a_large_kernel_is_read_in_few_columns_each_once():
    kernel = Exponential(20_000)
    Y = kernel.waves(5, 5, 5.01)
    found = ck.basis_pursuit(kernel, Y, 0.3, tol=1e-6)
    groups = [rows for rows, columns in kernel.requests if len(columns) == kernel.size]
    fetched = np.concatenate(groups)
    assert len(np.unique(fetched)) == len(fetched) < kernel.size / 5
    assert len(groups) < len(fetched) / 3
    for y, coef in zip(Y, found.coef, strict=True):
        support = np.flatnonzero(coef)
        assert np.abs(y - kernel.matvec(coef[support], support)).max() <= 0.3 + 1e-6


def test_a_factor_with_most_coefficients_at_their_bound():
    rng = np.random.default_rng(1)
    factor = rng.normal(size=(1500, 12))
    y = factor @ rng.normal(size=12) + rng.standard_t(2, 1500)
    found = ck.solve_svr(FactorKernel(factor), y, 0.1, 0.5, True, tol=1e-7)
    assert np.count_nonzero(np.abs(found.coef) == 0.5) > 1200
    assert_optimal(factor @ factor.T, y, 0.1, 0.5, True, found.coef, found.intercept, 1e-7)
