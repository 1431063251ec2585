"""The smoother, EM, calibration and baselines, against independent computations."""

import numpy as np
import pytest
from scipy import stats

from corrkernel._learn import em
from corrkernel._learn.baselines import IN_TIME, INTERPOLATION, POD, POD_RANKS, baselines
from corrkernel._learn.trials import hide_like_gaps
from corrkernel._learn.unseen import Extension, doubt
from corrkernel._prior.spectrum import from_signals
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.kalman import Dynamics, smooth
from corrkernel._solve.posterior import Problem
from corrkernel._solve.predictor import Estimate, Task


@pytest.mark.parametrize("causal", [False, True])
def test_kalman_smoother_equals_dense_conditioning(causal):
    rng, steps, burn = np.random.default_rng(0), 9, 150
    first, second, root = 0.25 * rng.normal(size=(3, 3, 3))
    innovation, scale = root @ root.T + 0.1 * np.eye(3), np.r_[1, rng.uniform(0.5, 3, steps - 1)]
    total = steps + burn
    whitening = np.eye(3 * total) - np.kron(np.eye(total, k=-1), first)
    response = np.linalg.inv(whitening - np.kron(np.eye(total, k=-2), second))[3 * burn :]
    matrix = response @ np.kron(np.diag(np.r_[np.ones(burn), scale]), innovation) @ response.T
    values, seen, noise = (
        rng.normal(size=(steps, 3)),
        rng.random((steps, 3)) < 0.6,
        rng.random((steps, 3)),
    )
    seen[4] = False
    dynamics = Dynamics(np.hstack([first, second]), innovation)
    found = smooth(dynamics, Problem(values[None], seen, ~seen, noise), scale, causal)
    for step in range(steps):
        used = (seen & ~((np.arange(steps)[:, None] > step) & causal)).ravel()
        cross = matrix[used][:, 3 * step : 3 * step + 3]
        weights = np.linalg.solve(matrix[used][:, used] + np.diag(noise.ravel()[used]), cross)
        variance = np.diag(matrix)[3 * step : 3 * step + 3] - (weights * cross).sum(axis=0)
        np.testing.assert_allclose(found.mean[0, step], weights.T @ values.ravel()[used], atol=1e-8)
        np.testing.assert_allclose(found.variance[step], variance, atol=1e-8)


def test_em_reaches_the_closed_form_estimate_for_a_monotone_pattern():
    full = np.random.default_rng(0).multivariate_normal([1, -2], [[2, 1.2], [1.2, 1.5]], 200)
    seen = np.ones(full.shape, bool)
    seen[120:, 1] = False
    mean, covariance = em.iterate(
        np.where(seen, full, np.nan), seen, np.zeros(2), np.eye(2), 0.0, 80
    )
    slope, intercept = np.polyfit(*full[:120].T, 1)
    spread, rest = full[:, 0].var(), np.var(full[:120, 1] - slope * full[:120, 0])
    np.testing.assert_allclose(mean, [full[:, 0].mean(), intercept + slope * full[:, 0].mean()])
    expected = [[spread, slope * spread], [slope * spread, rest + slope**2 * spread]]
    np.testing.assert_allclose(covariance, expected)


def test_calibration_corrects_a_wrong_scale_and_heavy_tails():
    rng, count = np.random.default_rng(0), 40_000
    variance = np.exp(rng.uniform(-6, 0, count))
    estimate = Estimate(np.zeros(count), variance, np.ones(count), np.ones(count))
    scale = 3 * variance**0.35
    calibration = Calibration.learn(estimate, scale * rng.standard_t(6, count), 1.0)
    np.testing.assert_allclose(calibration.std(estimate), scale * stats.t(6).std(), rtol=0.08)
    for level in 0.5, 0.9, 0.95, 0.99:
        reach = calibration.width(level) * calibration.std(estimate)
        assert np.mean(2 * stats.t(6).cdf(reach / scale) - 1) == pytest.approx(level, abs=0.01)


def test_baselines_are_what_they_are_called():
    rng = np.random.default_rng(0)
    spectrum, values = from_signals(rng.normal(size=(9, 12))), rng.normal(size=(5, 12))
    times, seen = np.array([0, 1, 4, 5, 6.0]), np.ones((5, 12), bool)
    seen[2, 4:8] = False
    found = baselines(spectrum, np.arange(12.0)[:, None], Task(values, seen, ~seen, times))
    anomaly, mean = (values[2] - spectrum.mean)[seen[2]], spectrum.mean[4:8]
    weights = 1.0 / np.subtract.outer(np.arange(4, 8), np.flatnonzero(seen[2])) ** 2
    fit = np.linalg.lstsq(spectrum.basis[seen[2], :4], anomaly)[0]
    np.testing.assert_allclose(found[INTERPOLATION], mean + weights @ anomaly / weights.sum(axis=1))
    np.testing.assert_allclose(
        found[POD][:, POD_RANKS.index(4)], mean + spectrum.basis[4:8, :4] @ fit
    )
    np.testing.assert_allclose(found[IN_TIME], (values[1, 4:8] + 3 * values[3, 4:8]) / 4)


def test_kriging_on_a_line_is_linear_and_less_sure_far_from_data():
    seen = np.ones(60, bool)
    seen[20:31] = False
    walk = np.random.default_rng(0).normal(size=(60, 200)).cumsum(axis=0)
    extend = Extension.build(np.arange(60.0)[:, None], seen)
    np.testing.assert_allclose(extend(walk[seen])[25], (walk[19] + walk[31]) / 2, atol=0.15)
    # A Brownian bridge over 12 unit steps has variance 3 in its middle.
    variance = doubt(np.arange(60.0)[:, None], 9 * seen, walk[seen])
    assert variance[25] / 200 == pytest.approx(3, rel=0.25)
    assert not variance[seen].any()


def test_held_out_cells_keep_the_length_of_real_outages():
    seen = np.ones((3000, 10), bool)
    for start, site in np.random.default_rng(0).integers([3000, 10], size=(300, 2)):
        seen[start : start + 20, site] = False
    hidden, _ = hide_like_gaps(seen, np.arange(10.0)[:, None])
    assert not (hidden & ~seen).any()
    assert 0.05 < hidden.sum() / seen.sum() < 0.15
    assert hidden.sum() / (hidden[1:] & ~hidden[:-1]).sum() > 10
