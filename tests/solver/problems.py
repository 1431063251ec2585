"""Seeded problems, and plain dense statements of what solves them."""

import clarabel
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

KINDS = ("rough", "smooth", "low rank", "duplicates", "uneven", "dead sites")


def make_kernel(kind, n, rng):
    places = rng.uniform(size=(n, 2))
    if kind == "duplicates":
        places = places[rng.integers(max(1, n // 2), size=n)]
    distance = cdist(places, places)
    if kind == "smooth":
        return np.exp(-((distance / 0.3) ** 2)) + 1e-6 * np.eye(n)
    if kind == "low rank":
        factor = rng.normal(size=(n, max(1, n // 8)))
        return factor @ factor.T / factor.shape[1]
    scale = np.ones(n)
    if kind == "uneven":
        scale = 10 ** rng.uniform(-2, 1, n)
    if kind == "dead sites":
        scale[1::5] = 0
    return np.exp(-distance / 0.5) * np.outer(scale, scale)


def draw(K, rng, *signals):
    """Signals in the span of K, with K as their covariance."""
    values, vectors = np.linalg.eigh(K)
    values[values < 1e-12 * values[-1]] = 0
    return rng.normal(size=(*signals, len(K))) @ (vectors * np.sqrt(values)).T


def objective(K, y, epsilon, coef):
    return 0.5 * coef @ K @ coef - np.nansum(y * coef) + np.sum(epsilon * np.abs(coef))


def assert_optimal(K, y, epsilon, C, fit_intercept, coef, intercept, tol):
    """The Karush-Kuhn-Tucker conditions, one at a time."""
    seen = ~np.isnan(y)
    assert not coef[~seen].any()
    residual = (y - K @ coef - intercept)[seen]
    epsilon, C = (np.broadcast_to(value, y.shape)[seen] for value in (epsilon, C))
    coef, slack = coef[seen], 1.01 * tol
    assert (np.abs(coef) <= C).all()
    assert (np.abs(residual) <= epsilon + slack)[np.abs(coef) < C].all()
    assert (np.sign(coef) * residual >= epsilon - slack)[coef != 0].all()
    if fit_intercept:
        assert abs(coef.sum()) <= 1e-9 * np.abs(coef).sum()
    else:
        assert intercept == 0


def quadratic_program(P, q, A, b, equalities=0):
    """Minimise ½ xᵀP x + qᵀx subject to A x ≤ b, of which the first rows hold with equality."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(b) - equalities)]
    P, A = sparse.csc_matrix(np.triu(P)), sparse.csc_matrix(A)
    solution = clarabel.DefaultSolver(P, q, A, b, cones, settings).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x)


def clarabel_coef(K, y, epsilon, C, fit_intercept):
    """The sparse problem in the variables (a, t), with |a| ≤ t ≤ C."""
    n = len(y)
    eye, zero, C = np.eye(n), np.zeros((n, n)), np.broadcast_to(C, n)
    balance = np.r_[np.ones(n), np.zeros(n)][None][: int(fit_intercept)]
    capped = np.isfinite(C)
    A = np.vstack([balance, np.block([[eye, -eye], [-eye, -eye]]), np.c_[zero, eye][capped]])
    b = np.r_[np.zeros(len(balance) + 2 * n), C[capped]]
    q = np.r_[-y, np.broadcast_to(epsilon, n)]
    return quadratic_program(np.block([[K, zero], [zero, zero]]), q, A, b, len(balance))[:n]
