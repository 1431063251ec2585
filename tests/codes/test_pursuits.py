"""Each way of choosing atoms, against an independent computation."""

from dataclasses import replace

import numpy as np
import pytest
from fields import fields
from scipy.optimize import linprog
from sklearn.linear_model import Lasso, orthogonal_mp

import corrkernel as ck
from corrkernel._sparse import SparseSolver, Status
from corrkernel._sparse.pursuits import METHODS, Atoms, Tube
from corrkernel.methods import sparse_scales

EPSILON = 0.15


@pytest.fixture
def problem():
    """A kernel, its unit atoms at the observed cells as columns, the signal there, and the tube."""
    x = np.sort(np.random.default_rng(0).uniform(size=80))
    K = np.exp(-np.abs(x[:, None] - x) / 0.2) * np.outer(1 + x, 1 + x)
    signal = 2 * np.sin(11 * x) + 3 * x**2
    signal[30:36] = np.nan
    seen, width = np.isfinite(signal), np.full(80, EPSILON)
    lengths = np.linalg.norm(K[seen], axis=0)

    def choose(method):
        return METHODS[method].choose(Atoms(K), Tube(signal, width, width)) * lengths

    return choose, K[seen] / lengths, signal[seen]


def test_orthogonal_matching_pursuit_is_scikit_learns_at_its_best_length(problem):
    choose, D, z = problem
    path = orthogonal_mp(D, z, n_nonzero_coefs=40, return_path=True)
    costs = np.arange(40) + (np.abs(D @ path - z[:, None]) > EPSILON).sum(axis=0)
    np.testing.assert_allclose(choose("omp"), path[:, costs.argmin()], atol=1e-7)


def test_kernel_matching_pursuit_adds_the_atom_that_leaves_least(problem):
    choose, D, z = problem
    coef, chosen = choose("kmp"), []

    def fit(atoms):
        return D[:, atoms] @ np.linalg.lstsq(D[:, atoms], z)[0]

    for _ in range(np.count_nonzero(coef)):
        chosen.append(min(range(80), key=lambda j: np.linalg.norm(z - fit([*chosen, j]))))
    assert len(chosen) > 3
    np.testing.assert_allclose(D @ coef, fit(chosen), atol=1e-7)


def test_basis_pursuit_denoising_is_a_lasso_solution(problem):
    choose, D, z = problem
    coef = choose("bpdn")
    slopes = D.T @ (z - D @ coef)
    assert np.count_nonzero(coef) > 3
    np.testing.assert_allclose(
        slopes[coef != 0], np.abs(slopes).max() * np.sign(coef[coef != 0]), rtol=0.03
    )


def test_the_linear_programming_machine_has_the_least_norm(problem):
    choose, D, z = problem
    coef, both = choose("lp"), np.hstack([D, -D])
    limits = np.concatenate([z, -z]) + EPSILON
    best = linprog(np.ones(160), np.vstack([both, -both]), limits, method="highs-ipm")
    assert np.abs(D @ coef - z).max() <= EPSILON + 1e-6
    assert np.abs(coef).sum() == pytest.approx(best.fun, rel=1e-6)


def test_reweighting_sheds_points(sea_model, sea):
    plain, default = (sea_model.encode(sea, 0.3, method=m) for m in ("svr", None))
    assert default.method == "reweighted"
    assert default.n_support.sum() < 0.95 * plain.n_support.sum()


def test_svr_codes_have_the_support_of_basis_pursuit_on_the_models_kernel(sea_model, sea):
    inside = sea_model.mask.values.ravel()
    anomalies = (sea - sea_model.mean).values.reshape(4, -1)[:, inside]
    free = ck.basis_pursuit(sea_model.kernel, anomalies, 0.3, tol=1e-8).coef
    dense = ck.basis_pursuit(np.asarray(sea_model.kernel), anomalies, 0.3, tol=1e-8).coef
    np.testing.assert_allclose(free, dense, atol=1e-4)
    support = sea_model.encode(sea, 0.3, method="svr").support
    expected = {(row, np.flatnonzero(inside)[site]) for row, site in np.argwhere(dense)}
    found = set(zip(support["signal"], support["index"], strict=True))
    assert len(found ^ expected) < 0.1 * len(expected)


def test_a_solver_that_stalls_warns_and_the_bound_holds(sea_model, sea, round_trip, monkeypatch):
    solve = SparseSolver.solve

    def stalling(self, *args, **options):
        outcome = solve(self, *args, **options)
        return replace(outcome, coef=outcome.coef / 2, status=Status.STALLED)

    monkeypatch.setattr(SparseSolver, "solve", stalling)
    with pytest.warns(UserWarning, match="did not converge"):
        round_trip(sea_model, sea, epsilon=0.05)


def test_sparse_scales_against_the_lasso():
    archive, signals = fields(25, (5, 6)), fields(2, (5, 6), seed=1)
    archive[:, 0, 0], signals[1, 2] = np.nan, np.nan
    model = ck.fit(archive, kernel="correlation", gamma=0.1)
    scales, inside, anomalies = (0, 0.5, 2), model.mask, signals - model.mean
    found = sparse_scales(anomalies, model.eigenvalues, model.components, scales, 0.1)
    basis = model.components[:, inside].T
    kernels = np.array([basis * model.eigenvalues**d @ basis.T for d in scales])
    D = np.hstack(kernels / np.linalg.norm(kernels, axis=1, keepdims=True))
    assert np.isnan(found.parts[..., 0, 0]).all()
    for z, coef, parts in zip(*(a[..., inside] for a in (anomalies, found.coef, found.parts))):  # noqa: B905
        seen = np.isfinite(z)
        lasso = Lasso(0.1 / seen.sum(), fit_intercept=False, tol=1e-12, max_iter=10**6)
        expected = D @ lasso.fit(D[seen], z[seen]).coef_
        np.testing.assert_allclose(parts.sum(axis=0), expected, atol=1e-3)
        np.testing.assert_allclose(parts, np.einsum("sij,sj->si", kernels, coef), atol=1e-9)
    lone = sparse_scales(anomalies[0], model.eigenvalues, model.components, scales, 0.1)
    np.testing.assert_array_equal(lone.parts, found.parts[0])
    with pytest.raises(ValueError, match="grid"):
        sparse_scales(signals[:, 1:], model.eigenvalues, model.components, scales, 0.1)
