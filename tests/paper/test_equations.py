"""Each equation of the paper against its functional, minimised by other means."""

import itertools

import numpy as np
import pytest
from fields import fields, hide
from scipy.linalg import block_diag
from solver.problems import quadratic_program

import corrkernel as ck
from corrkernel import methods

ARCHIVE = fields(13, (4, 6)).reshape(13, -1)
VALUES, VECTORS = np.linalg.eigh(np.cov(ARCHIVE.T, bias=True))
LAMBDA, PHI = VALUES[:-9:-1], VECTORS[:, :-9:-1].T  # 8 components on 24 sites
WHOLE = fields(3, (4, 6), seed=1).reshape(3, -1) - ARCHIVE.mean(axis=0)
GAPPY = hide(WHOLE, 0.35)


def dense(d):
    return sum(value**d * np.outer(phi, phi) for value, phi in zip(LAMBDA, PHI, strict=True))


def kernel(d, form):
    return dense(d) if form == "matrix" else methods.correlation_kernel(LAMBDA, PHI, d)


def test_equation_16_contains_the_projection_and_the_iterated_kernel():
    P, R, R2, inverse = (np.asarray(kernel(d, "factor")) for d in (0, 1, 2, -1))
    np.testing.assert_allclose(R, dense(1), atol=1e-12)
    np.testing.assert_allclose(P, np.linalg.pinv(PHI) @ PHI, atol=1e-12)
    np.testing.assert_allclose(R2, R @ R, atol=1e-10)
    np.testing.assert_allclose(inverse @ R, P, atol=1e-10)


@pytest.mark.parametrize("form", ["matrix", "factor"])
@pytest.mark.parametrize(("d", "gamma"), [(1, 0.3), (0, 0.01), (-0.5, 2), (1, 0), (1, 1e-20)])
def test_equations_12_and_19_minimise_equation_10(d, gamma, form):
    coef = methods.network_coefficients(kernel(d, form), GAPPY, gamma)
    mapped = methods.network_to_components(coef, LAMBDA, PHI, d)
    for y, a, b in zip(GAPPY, coef, mapped, strict=True):
        seen = ~np.isnan(y)
        design = np.vstack([PHI.T[seen], np.diag(np.sqrt(gamma / LAMBDA**d))])
        expected = np.linalg.lstsq(design, np.r_[y[seen], np.zeros(8)])[0]
        np.testing.assert_allclose(b, expected, atol=1e-8)
        np.testing.assert_allclose(dense(d) @ a, expected @ PHI, atol=1e-8)
        assert not a[~seen].any()
        if gamma > 1e-9:
            np.testing.assert_allclose(gamma * a[seen], (y - expected @ PHI)[seen], atol=1e-8)


def test_the_network_of_a_model_with_land_is_its_reconstruction():
    archive, given = fields(20, (5, 6)), hide(fields(2, (5, 6), seed=3), 0.5)
    archive[:, :2, :2] = given[:, :2, :2] = np.nan
    model = ck.fit(archive, kernel="correlation", d=0.5, gamma=0.2)
    coef = methods.network_coefficients(model.kernel, (given - model.mean)[:, model.mask], 0.2)
    expected = (model.reconstruct(given, denoise=True).mean - model.mean)[:, model.mask]
    np.testing.assert_allclose(model.kernel.matvec(coef.T).T, expected, atol=1e-8)
    with pytest.raises(ValueError, match="model.mask"):
        methods.network_coefficients(model.kernel, given - model.mean, 0.2)

    spectrum = model.eigenvalues, model.components
    np.testing.assert_allclose(methods.correlation_kernel(*spectrum, 0.5), model.kernel, atol=1e-12)
    b = methods.network_to_components(coef, *spectrum, 0.5)
    fit = np.tensordot(b, model.components, 1)
    np.testing.assert_allclose(fit[:, model.mask], expected, atol=1e-8)
    np.testing.assert_allclose(methods.component_coefficients(fit, model.components), b, atol=1e-8)
    sites, filters = methods.local_feature_analysis(*spectrum, 4, d=0.5, orthonormal=False)
    np.testing.assert_allclose(filters, [model.kernel_at(site) for site in sites], atol=1e-12)


def test_equation_18_finds_planted_coefficients_and_needs_enough_sites():
    planted = np.random.default_rng(0).normal(size=(3, 8))
    y = np.ma.masked_array(planted @ PHI, np.isnan(GAPPY))
    np.testing.assert_allclose(methods.component_coefficients(y, PHI), planted, atol=1e-9)
    np.testing.assert_allclose(methods.component_coefficients(WHOLE[0], PHI), PHI @ WHOLE[0])
    with pytest.raises(ValueError, match="5 observed sites .* only 5 of 8"):
        methods.component_coefficients(np.where(np.arange(24) < 5, WHOLE[0], np.nan), PHI)


def test_equation_29_minimises_equation_28():
    found = methods.regularized_components(WHOLE @ PHI.T, LAMBDA, 0.7)
    expected = np.linalg.solve(np.eye(24) + 0.7 * np.linalg.pinv(dense(1), 1e-10), WHOLE.T)
    np.testing.assert_allclose(found, expected.T @ PHI.T, atol=1e-9)


def test_equation_31_minimises_equation_30():
    projections, eye = PHI @ WHOLE[0], np.eye(8)
    found = methods.sparse_components(projections, LAMBDA, 0.6)
    expected = quadratic_program(
        block_diag(np.diag(1 / LAMBDA), 0 * eye),
        np.r_[-projections / LAMBDA, np.full(8, 0.6)],
        np.block([[eye, -eye], [-eye, -eye]]),
        np.zeros(16),
    )[:8]
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert 0 < np.count_nonzero(found) < 8


def test_the_selection_minimises_equation_32_over_all_subsets():
    anomalies, epsilon = ARCHIVE - ARCHIVE.mean(axis=0), 0.35 * LAMBDA[3]

    def functional(kept):
        errors = anomalies - (anomalies @ PHI.T * kept) @ PHI
        return 0.5 * (errors**2).sum(axis=1).mean() + epsilon * sum(kept)

    best = min(itertools.product([False, True], repeat=8), key=functional)
    assert 0 < sum(best) < 8
    assert methods.select_components(LAMBDA, 2 * epsilon).tolist() == list(best)


def test_equation_25_against_a_general_solver():
    atoms, eye = np.hstack([dense(1), dense(0)]), np.eye(48)
    atoms /= np.linalg.norm(atoms, axis=0)
    b = quadratic_program(
        block_diag(atoms.T @ atoms, 0 * eye),
        np.r_[-WHOLE[0] @ atoms, np.full(48, 0.2)],
        np.block([[eye, -eye], [-eye, -eye]]),
        np.zeros(96),
    )
    found = methods.sparse_scales(WHOLE[0], LAMBDA, PHI, [1, 0], 0.2)
    np.testing.assert_allclose(found.parts.sum(axis=0), atoms @ b[:48], atol=1e-4)
    np.testing.assert_allclose(found.parts[0], dense(1) @ found.coef[0], atol=1e-9)


SCALES = [
    ((1, 0), (0.5, 0.02), (0.3,), (0.5, 0.1)),
    ((2, 0.5, -0.5), (3, 0.2, 0.05), (0.5, 2), (0.8, 0.3, 0)),
]


def primal(ds, y):
    """With fₖ = Fₖ wₖ: the factors, and the matrix from all w to every partial sum's samples."""
    factors = [PHI.T * LAMBDA ** (d / 2) for d in ds]
    seen = ~np.isnan(y)
    design = np.block([[f[seen] * (j <= k) for j, f in enumerate(factors)] for k in range(len(ds))])
    return factors, design, np.tile(y[seen], len(ds)), seen.sum()


def assert_parts(fit, row, ds, factors, w, atol):
    for k, d in enumerate(ds):
        np.testing.assert_allclose(fit.parts[row, k], factors[k] @ w[8 * k : 8 * k + 8], atol=atol)
        np.testing.assert_allclose(fit.parts[row, k], dense(d) @ fit.coef[row, k], atol=1e-8)


@pytest.mark.parametrize("form", ["matrix", "factor"])
@pytest.mark.parametrize(("ds", "gamma", "eta", "epsilon"), SCALES)
def test_appendix_a1_against_least_squares(ds, gamma, eta, epsilon, form):
    fit = methods.joint_regularization([kernel(d, form) for d in ds], GAPPY, gamma=gamma, eta=eta)
    for row, y in enumerate(GAPPY):
        factors, design, data, count = primal(ds, y)
        weighted = design.T * np.repeat([1, *eta], count)
        w = np.linalg.solve(weighted @ design + np.diag(np.repeat(gamma, 8)), weighted @ data)
        assert_parts(fit, row, ds, factors, w, 1e-8)


@pytest.mark.parametrize("form", ["matrix", "factor"])
@pytest.mark.parametrize(("ds", "gamma", "eta", "epsilon"), SCALES)
def test_appendix_a2_against_its_primal(ds, gamma, eta, epsilon, form):
    kernels = [kernel(d, form) for d in ds]
    fit = methods.joint_svr(kernels, GAPPY, epsilon=epsilon, gamma=gamma, eta=eta, tol=1e-9)
    for row, y in enumerate(GAPPY):
        factors, design, data, count = primal(ds, y)
        slack, tube = -np.eye(len(data)), np.repeat(epsilon, count)
        w = quadratic_program(
            block_diag(np.diag(2.0 * np.repeat(gamma, 8)), 0 * slack),
            np.r_[np.zeros(8 * len(ds)), np.repeat([1, *eta], count)],
            np.block([[design, slack], [-design, slack], [0 * design, slack]]),
            np.r_[data + tube, tube - data, 0 * data],
        )
        assert_parts(fit, row, ds, factors, w, 1e-5)


def test_joint_fits_take_one_signal_and_follow_its_units():
    def fit(unit, epsilon=(0.5, 0.1)):
        kernels = [unit**2 * dense(1), methods.correlation_kernel(unit**2 * LAMBDA, PHI, 0)]
        return methods.joint_svr(
            kernels,
            unit * GAPPY[0],
            epsilon=unit * np.array(epsilon),
            gamma=(unit, 0.1 / unit),
            eta=0.5,
            tol=1e-9 * unit,
        )

    assert fit(1).parts.shape == (2, 24)
    np.testing.assert_allclose(fit(1e-9).parts * 1e9, fit(1).parts, atol=1e-6)
    assert not fit(1, (99, 99)).parts.any()


@pytest.mark.parametrize("n", [3, 8])
def test_local_features_follow_the_greedy_rule_of_penev_and_atick(n):
    sites, filters = methods.local_feature_analysis(LAMBDA, PHI, n, d=-0.5, orthonormal=False)
    left = dense(0)
    for site in sites:
        assert site == left.diagonal().argmax()
        left = left - np.outer(left[site], left[site]) / left[site, site]
    np.testing.assert_allclose(filters, dense(-0.5)[sites], atol=1e-10)
    outputs = (ARCHIVE - ARCHIVE.mean(axis=0)) @ filters.T
    np.testing.assert_allclose(outputs.T @ outputs / 13, dense(0)[np.ix_(sites, sites)], atol=1e-9)
    values, vectors = np.linalg.eigh(filters @ filters.T)
    nearest = vectors / np.sqrt(values) @ vectors.T @ filters
    found = methods.local_feature_analysis(LAMBDA, PHI, n, d=-0.5).filters
    np.testing.assert_allclose(found, nearest, atol=1e-9)


def test_equation_15_holds_at_the_chosen_sites_alone():
    sites, signal = methods.local_feature_analysis(LAMBDA, PHI, 8).sites, dense(0) @ WHOLE[0]
    samples = np.where(np.isin(np.arange(24), sites), signal, np.nan)
    coef = methods.network_coefficients(kernel(0, "factor"), samples, 0)
    np.testing.assert_allclose(dense(0) @ coef, signal, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: methods.network_coefficients(dense(1), WHOLE[:, :5], 1), r"shape \(24,\)"),
        (lambda: methods.network_coefficients(dense(1), WHOLE * np.inf, 1), "infinity"),
        (lambda: methods.network_coefficients(dense(1), WHOLE * np.nan, 1), "no observed"),
        (lambda: methods.network_coefficients(dense(1), WHOLE, -1), "at least 0"),
        (lambda: methods.network_coefficients(-dense(1), WHOLE, 0.1), "semi-definite"),
        (lambda: methods.network_coefficients(-dense(1), WHOLE, 0), "semi-definite"),
        (lambda: methods.network_coefficients(np.triu(dense(1)), WHOLE, 1), "symmetric"),
        (lambda: methods.correlation_kernel(LAMBDA[:3], PHI), "one for each component"),
        (lambda: methods.correlation_kernel(-LAMBDA, PHI), "positive"),
        (lambda: methods.correlation_kernel(LAMBDA, PHI, 1e4), "out of range"),
        (lambda: methods.sparse_components(LAMBDA, LAMBDA, "much"), "finite number"),
        (lambda: methods.component_coefficients(WHOLE.T, PHI), "components' grid"),
        (lambda: methods.component_coefficients(WHOLE, PHI.T), "at least as many sites"),
        (lambda: methods.local_feature_analysis(LAMBDA, PHI, 9), "at most 8"),
        (lambda: methods.joint_regularization([dense(1)], WHOLE, gamma=1, eta=1), "two or more"),
        (lambda: methods.joint_regularization([dense(1)] * 2, WHOLE, gamma=0, eta=1), "positive"),
        (lambda: methods.joint_regularization([dense(1)] * 2, WHOLE, gamma=1, eta=[1, 1]), "of 1"),
        (lambda: methods.joint_regularization([dense(1), [[1]]], WHOLE, gamma=1, eta=1), "same"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_sparse_scales_take_components_that_are_not_orthonormal():
    found = methods.sparse_scales([3.0, 0.5], [4.0, 1.0], 2 * np.eye(2), [0], epsilon=1.0)
    np.testing.assert_allclose(found.parts, [[2.0, 0.0]], atol=1e-4)
