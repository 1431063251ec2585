"""The checks of section 4.1, and binary signals, on classes whose law is known."""

import numpy as np
import pytest
import xarray as xr
from fields import fields, hide
from scipy.ndimage import gaussian_filter

from corrkernel import methods

RNG = np.random.default_rng(0)
PHI, LAMBDA = np.linalg.qr(RNG.normal(size=(20, 6)))[0].T, 2.0 ** -np.arange(6)


def test_mahalanobis_splits_a_planted_signal():
    rest = RNG.normal(size=20)
    rest -= rest @ PHI.T @ PHI
    found = methods.mahalanobis(3 * PHI[0] + 2 * PHI[2] + rest, LAMBDA, PHI)
    assert found == pytest.approx((5, np.linalg.norm(rest), 6))


@pytest.mark.parametrize("share", [0.3, 0.75])
def test_mahalanobis_with_gaps_uses_the_marginal_on_the_observed_sites(share):
    signals, R = hide(np.random.default_rng(1).normal(size=(4, 20)), share), PHI.T * LAMBDA @ PHI
    for y, *found in zip(signals, *methods.mahalanobis(signals, LAMBDA, PHI), strict=True):
        seen = ~np.isnan(y)
        y, block = y[seen], R[np.ix_(seen, seen)]
        weights = np.linalg.pinv(block, 1e-12) @ y
        expected = np.sqrt(y @ weights), np.linalg.norm(y - block @ weights), min(6, seen.sum())
        assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("count", [20, 60, 1000])
def test_gaussian_archives_pass_in_any_units(count):
    archives = [fields(count, (6, 8), seed) for seed in range(8)]
    assert all(methods.gaussianity(archive).near_gaussian for archive in archives)
    moved = archives[0] * 1e-9 + 1e-7
    np.testing.assert_allclose(
        methods.gaussianity(moved).kurtosis, methods.gaussianity(archives[0]).kurtosis, atol=1e-6
    )


def test_moments_are_those_of_the_principal_components():
    archive = np.exp(fields(200, (6, 8)) / 2).reshape(200, -1)
    scores = np.linalg.svd(archive - archive.mean(axis=0))[0][:, :4] * np.sqrt(200)
    with_land = np.c_[archive, np.full(200, np.nan), np.ones(200)]
    found = methods.gaussianity(with_land, rank=4)
    np.testing.assert_allclose(np.abs(found.skewness), np.abs((scores**3).mean(axis=0)))
    np.testing.assert_allclose(found.kurtosis, (scores**4).mean(axis=0) - 3)
    assert not np.isnan(with_land[:, -1]).any() and (with_land[:, :-2] == archive).all()


@pytest.mark.parametrize(
    ("spoil", "word"),
    [
        (np.exp, "skewed"),
        (lambda x: x + 8 * (np.arange(300) % 2)[:, None, None], "two peaks"),
        (lambda x: x + np.r_[30, -30, np.zeros(298)][:, None, None], "outliers"),
        (lambda x: np.random.default_rng(0).exponential(size=(300, 2000)), "100% of the sites"),
    ],
)
def test_each_kind_of_departure_is_found_and_named(spoil, word):
    found = methods.gaussianity(spoil(fields(300, (6, 8))))
    assert not found.near_gaussian
    assert word in str(found)


@pytest.mark.parametrize(
    ("archive", "message"),
    [(fields(10), "at least 20"), (hide(fields(30), 0.1), "gaps"), (np.ones((30, 4)), "varies")],
)
def test_archives_that_cannot_be_judged(archive, message):
    with pytest.raises(ValueError, match=message):
        methods.gaussianity(archive)


def blobs(count, seed):
    noise = np.random.default_rng(seed).normal(size=(count, 6, 12))
    return (gaussian_filter(noise, (0, 2, 2), mode="wrap") > np.linspace(-0.1, 0.1, 12)) * 1.0


def test_binary_probabilities_are_calibrated_and_beat_the_nearest_pixels():
    archive, truth = blobs(60, 0), blobs(300, 1)
    archive[:, 0, 0] = truth[:, 0, 0] = np.nan
    given = hide(truth, 0.7)
    found = methods.binary_probabilities(xr.DataArray(archive), xr.DataArray(given))
    assert isinstance(found, xr.DataArray)
    gaps = np.isnan(given) & ~np.isnan(truth)
    np.testing.assert_array_equal(found.values[~gaps], given[~gaps])
    p, answers = found.values[gaps], truth[gaps]
    assert 0 < p.min() < 0.02 and 0.98 < p.max() < 1
    bins = (5 * p).astype(int)
    bias = np.abs(np.bincount(bins, p - answers))
    assert bias.sum() / len(p) < 0.02
    assert (bias / np.bincount(bins) < 0.12).all()  # the middle bins rest on few pixels
    ones, seen = (gaussian_filter(1.0 * x, (0, 1, 1)) for x in (given == 1, ~np.isnan(given)))
    assert np.mean((p - answers) ** 2) < np.mean(((ones / (seen + 1e-9))[gaps] - answers) ** 2)


def test_a_rare_pattern_keeps_its_frequency_when_nothing_is_observed():
    archive = np.zeros((12, 3, 3))
    archive[0, 1:], archive[5, 0, 0] = 1, np.nan
    found = methods.binary_probabilities(archive, np.full((3, 3), np.nan))
    np.testing.assert_allclose(found[1:], 1 / 12, atol=0.06)


@pytest.mark.parametrize(
    ("archive", "message"),
    [(255 * blobs(20, 0), "has 255"), (blobs(5, 0), "at least 10"), (0 * blobs(20, 0), "differ")],
)
def test_binary_archives_that_are_refused(archive, message):
    with pytest.raises(ValueError, match=message):
        methods.binary_probabilities(archive, hide(blobs(1, 1), 0.5))
