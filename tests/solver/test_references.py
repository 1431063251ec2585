"""Agreement with independent solvers: LIBSVM, and Clarabel on the problems as first written."""

import numpy as np
import pytest
from sklearn.svm import SVR
from solver.problems import KINDS, clarabel_coef, draw, make_kernel, objective, quadratic_program

import corrkernel as ck


def libsvm(K, y, epsilon, C, weights=None):
    model = SVR(kernel="precomputed", epsilon=epsilon, C=C, tol=1e-8).fit(K, y, weights)
    coef = np.zeros(len(y))
    coef[model.support_] = model.dual_coef_[0]
    return coef, model.intercept_[0]


def rounded_problem(seed, n=80):
    """LIBSVM caches its kernel in float32, so both sides get a kernel that survives that."""
    rng = np.random.default_rng(seed)
    K = make_kernel("rough", n, rng).astype(np.float32).astype(float)
    return K, draw(K, rng), rng


def vapnik_fit(K, y, epsilon, C):
    """The primal: minimise ½‖w‖² + C Σ ξᵢ with |y − L w| ≤ ε + ξ, ξ ≥ 0 and K = L Lᵀ."""
    n = len(y)
    L, eye, zero = np.linalg.cholesky(K), np.eye(n), np.zeros((n, n))
    x = quadratic_program(
        np.block([[eye, zero], [zero, zero]]),
        np.r_[np.zeros(n), np.full(n, C)],
        np.block([[L, -eye], [-L, -eye], [zero, -eye]]),
        np.r_[epsilon + y, epsilon - y, np.zeros(n)],
    )
    return L @ x[:n], 0.5 * x[:n] @ x[:n] + C * x[n:].sum()


@pytest.mark.parametrize("C", [0.05, 1.0, 1e4])
@pytest.mark.parametrize("seed", range(3))
def test_matches_libsvm(seed, C):
    K, y, _ = rounded_problem(seed)
    coef, intercept = libsvm(K, y + 3, 0.2, C)
    ours = ck.solve_svr(K, y + 3, 0.2, C, fit_intercept=True, tol=1e-9)
    np.testing.assert_allclose(ours.coef, coef, atol=1e-5)
    assert ours.intercept == pytest.approx(intercept, abs=1e-5)
    np.testing.assert_array_equal(ours.coef != 0, coef != 0)


def test_bounds_per_point_are_libsvms_sample_weights():
    K, y, rng = rounded_problem(3)
    weights = rng.uniform(0.1, 2, len(y))
    ours = ck.solve_svr(K, y, 0.1, 0.5 * weights, fit_intercept=True, tol=1e-9)
    np.testing.assert_allclose(ours.coef, libsvm(K, y, 0.1, 0.5, weights)[0], atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_matches_clarabel_with_settings_per_point(kind, fit_intercept):
    rng = np.random.default_rng(4)
    K = make_kernel(kind, 50, rng)
    y, epsilon = draw(K, rng), rng.uniform(0, 0.2, 50)
    C = np.where(rng.random(50) < 0.5, np.inf, rng.uniform(0.05, 1, 50))
    reference = clarabel_coef(K, y, epsilon, C, fit_intercept)
    ours = ck.solve_svr(K, y, epsilon, C, fit_intercept, tol=1e-9).coef
    assert objective(K, y, epsilon, ours) == pytest.approx(objective(K, y, epsilon, reference))
    np.testing.assert_allclose(K @ ours, K @ reference, atol=1e-4)


def test_basis_pursuit_finds_the_support_vectors_of_the_primal():
    """Girosi's equivalence, without an intercept."""
    K, y, _ = rounded_problem(5)
    fit, _ = vapnik_fit(K, y, 0.2, C=1e3)
    sparse = ck.basis_pursuit(K, y, 0.2, tol=1e-9).coef
    np.testing.assert_allclose(K @ sparse, fit, atol=1e-5)
    np.testing.assert_array_equal(sparse != 0, np.abs(y - fit) > 0.2 - 1e-5)
    assert 5 < np.count_nonzero(sparse) < 60


def test_equivalence_with_an_intercept_needs_the_constraint():
    K, y, _ = rounded_problem(6)
    coef, _ = libsvm(K, y + 2, 0.2, C=1e4)
    np.testing.assert_allclose(clarabel_coef(K, y + 2, 0.2, np.inf, True), coef, atol=1e-4)
    balanced = ck.solve_svr(K, y + 2, 0.2, fit_intercept=True, tol=1e-9)
    np.testing.assert_allclose(balanced.coef, coef, atol=1e-5)
    assert np.abs(ck.basis_pursuit(K, y + 2, 0.2).coef - coef).max() > 0.05


def test_equivalence_fails_at_finite_c():
    K, y, _ = rounded_problem(7)
    sparse = ck.basis_pursuit(K, y, 0.2, tol=1e-9).coef
    C = 0.2 * np.abs(sparse).max()
    fit, _ = vapnik_fit(K, y, 0.2, C)
    assert np.abs(y - K @ sparse).max() <= 0.2 + 1e-8
    assert np.abs(y - fit).max() > 0.3
    np.testing.assert_allclose(K @ ck.solve_svr(K, y, 0.2, C, tol=1e-9).coef, fit, atol=1e-5)


@pytest.mark.parametrize("tol", [0.1, 1e-3, 1e-8])
def test_gap_is_primal_minus_dual_and_brackets_the_optimum(tol):
    K, y, _ = rounded_problem(8)
    _, optimum = vapnik_fit(K, y, 0.1, C=1.0)
    ours = ck.solve_svr(K, y, 0.1, 1.0, tol=tol)
    fit = K @ ours.coef
    primal = 0.5 * ours.coef @ fit + np.maximum(np.abs(y - fit) - 0.1, 0).sum()
    dual = -objective(K, y, 0.1, ours.coef)
    assert ours.gap == pytest.approx(primal - dual, abs=1e-11)
    assert dual - 1e-8 <= optimum <= dual + ours.gap + 1e-8


def test_gap_at_infinite_c_is_that_of_the_widened_tube():
    K, y, _ = rounded_problem(9)
    ours = ck.basis_pursuit(K, y, 0.1, tol=0.05)
    fit = K @ ours.coef
    widened = np.maximum(0.1, np.abs(y - fit))
    assert ours.gap == pytest.approx(0.5 * ours.coef @ fit + objective(K, y, widened, ours.coef))
