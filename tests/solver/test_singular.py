"""Singular, indefinite and unbounded problems: solved where they can be, refused where not."""

import numpy as np
import pytest
from solver.problems import assert_optimal, draw, make_kernel

import corrkernel as ck

SINGULAR = ("low rank", "duplicates", "dead sites")


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("epsilon", [0, 0.1])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", SINGULAR)
def test_far_from_the_span_needs_a_finite_c(kind, seed, epsilon, fit_intercept):
    rng = np.random.default_rng(seed)
    K, y = make_kernel(kind, 120, rng), rng.normal(size=120)
    with pytest.raises(ValueError, match="unbounded.*finite C"):
        ck.solve_svr(K, y, epsilon, fit_intercept=fit_intercept, strict=False)
    found = ck.solve_svr(K, y, epsilon, 1e3, fit_intercept, tol=1e-6)
    assert_optimal(K, y, epsilon, 1e3, fit_intercept, found.coef, found.intercept, 1e-6)


@pytest.mark.parametrize("kind", SINGULAR)
def test_within_epsilon_of_the_span_is_solved(kind):
    rng = np.random.default_rng(1)
    K = make_kernel(kind, 200, rng)
    y = draw(K, rng) + rng.uniform(-0.1, 0.1, 200)
    assert_optimal(K, y, 0.1, np.inf, False, ck.basis_pursuit(K, y, 0.1, tol=1e-8).coef, 0, 1e-8)


def test_twins_may_differ_by_twice_epsilon_and_no_more():
    K = np.ones((2, 2))
    assert ck.basis_pursuit(K, [1, 1.199], 0.1, tol=1e-9).coef == pytest.approx([0, 1.099])
    with pytest.raises(ValueError, match="unbounded"):
        ck.basis_pursuit(K, [1, 1.201], 0.1)


def test_a_zero_kernel_leaves_the_median():
    found = ck.solve_svr(np.zeros((5, 5)), [1, 2, 3, 10, 50], 0, 1, fit_intercept=True)
    assert found.intercept == pytest.approx(3)
    np.testing.assert_allclose(found.coef, [-1, -1, 0, 1, 1], atol=1e-12)


def test_a_singular_kernel_rounded_to_float32_is_accepted():
    rng = np.random.default_rng(2)
    K = make_kernel("low rank", 200, rng).astype(np.float32)
    assert np.linalg.eigvalsh(K.astype(float))[0] < -1e-8
    y = rng.normal(size=200)
    found = ck.solve_svr(K, y, 0.1, 1.0, tol=1e-4)
    assert_optimal(K, y, 0.1, 1.0, False, found.coef, 0, 1e-4)


@pytest.mark.parametrize("K", [[[1, 2], [2, 1]], [[1, 0], [0, -1]]])
@pytest.mark.parametrize("C", [1, np.inf])
def test_plainly_indefinite_kernels_are_refused(K, C):
    with pytest.raises(ValueError, match="not positive semi-definite"):
        ck.solve_svr(K, [1, -1], C=C)


@pytest.mark.parametrize("seed", range(5))
def test_indefiniteness_that_no_pair_shows_is_refused(seed):
    rng = np.random.default_rng(seed)
    K = make_kernel("rough", 100, rng) + np.eye(100)
    direction = rng.choice([-0.1, 0.1], 100)
    K -= (direction @ K @ direction + 0.5) * np.outer(direction, direction)
    with pytest.raises(ValueError, match="not positive semi-definite"):
        ck.solve_svr(K, rng.normal(size=100))


def test_an_unreachable_tolerance_is_an_error_unless_waived():
    rng = np.random.default_rng(3)
    K = make_kernel("smooth", 100, rng)
    Y = np.stack([np.zeros(100), draw(K, rng)])
    with pytest.raises(ValueError, match="Signal 1: .*did not converge.*Raise tol"):
        ck.solve_svr(K, Y, 0.01, tol=1e-30)
    found = ck.solve_svr(K, Y, 0.01, tol=1e-30, strict=False)
    assert found.converged.tolist() == [True, False]
    assert "not converged" in repr(found)
    assert_optimal(K, Y[1], 0.01, np.inf, False, found.coef[1], 0, 1e-10)
