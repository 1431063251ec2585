"""The paper's kernel through the public interface, against its equations."""

import numpy as np
import pytest
from fields import coverage, fields, hide

import corrkernel as ck

ARCHIVE = fields(15, (5, 8)).reshape(15, -1)
GIVEN = hide(fields(4, (5, 8), 1), 0.5).reshape(4, -1)


def correlation(d, rank=14):
    eigenvalues, vectors = np.linalg.eigh(np.cov(ARCHIVE.T, bias=True))
    return (vectors[:, -rank:] * eigenvalues[-rank:] ** d) @ vectors[:, -rank:].T


@pytest.mark.parametrize(("d", "rank"), [(1, None), (0, None), (-0.7, None), (0.5, 6), (2, 99)])
def test_kernel_and_network_follow_equations_12_and_16(d, rank):
    model = ck.fit(ARCHIVE, kernel="correlation", d=d, rank=rank, gamma=0.1)
    matrix, mean = correlation(d, min(rank or 14, 14)), ARCHIVE.mean(axis=0)
    np.testing.assert_allclose(np.asarray(model.kernel), matrix, atol=1e-8)
    np.testing.assert_allclose(model.kernel_at(7), matrix[7], atol=1e-8)
    noise = np.linspace(0, 1, 40)
    found = model.reconstruct(GIVEN, denoise=True, noise=noise).mean
    for signal, estimate in zip(GIVEN, found, strict=True):
        seen = np.isfinite(signal)
        unit = np.trace(correlation(1, min(rank or 14, 14))) / np.trace(matrix)
        system = matrix[seen][:, seen] + np.diag(0.1 + noise[seen] ** 2 / unit)
        expected = mean + matrix[:, seen] @ np.linalg.solve(system, (signal - mean)[seen])
        np.testing.assert_allclose(estimate, expected, atol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_spectrum_stops_at_the_numerical_rank(offset):
    model = ck.fit(np.vstack([ARCHIVE, ARCHIVE]) + offset, kernel="correlation", gamma=1)
    expected = np.linalg.eigvalsh(np.cov(ARCHIVE.T, bias=True))[::-1][:14]
    np.testing.assert_allclose(model.eigenvalues, expected, rtol=1e-6)
    np.testing.assert_allclose(model.components @ model.components.T, np.eye(14), atol=1e-10)


def test_components_by_least_squares_equal_the_network_without_gamma():
    model = ck.fit(ARCHIVE, kernel="correlation", rank=5, gamma=0)
    seen, basis = np.isfinite(GIVEN[0]), model.components.T
    fit = np.linalg.lstsq(basis[seen], (GIVEN[0] - model.mean)[seen])[0]
    for method in "pca", "ridge":
        found = model.reconstruct(GIVEN[0], method=method, denoise=True).mean
        np.testing.assert_allclose(found, model.mean + basis @ fit, atol=1e-8)


@pytest.mark.parametrize("d", [0, 1])
def test_error_bars_hold_although_the_kernel_is_rank_deficient(d):
    truth = fields(30, seed=1)
    given = hide(truth, 0.8)
    result = ck.fit(fields(40), kernel="correlation", d=d, rank=10).reconstruct(given)
    assert 0.9 < coverage(result, truth, given) < 0.985
