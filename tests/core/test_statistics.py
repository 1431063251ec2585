"""The smoother, first fill, splits, calibration and baselines, against independent computations."""

import numpy as np
import pytest
from fields import fields, hide
from scipy import stats

from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.baselines import IN_TIME, INTERPOLATION, POD, POD_RANKS, baselines
from corrkernel._learn.calibrating import calibrate
from corrkernel._learn.distances import distances
from corrkernel._learn.first_fill import first_fill
from corrkernel._learn.held_out import HeldOut, Scorer
from corrkernel._learn.splits import Role, Split
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._learn.unseen import Extension, kriging_variance
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites
from corrkernel._prior.variables import Variables
from corrkernel._solve.kalman import Dynamics, smooth
from corrkernel._solve.predictor import CorrelationPredictor
from corrkernel._solve.task import Estimate, Problem, Task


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
    seen[4], noise[5:] = False, 0
    dynamics = Dynamics(np.hstack([first, second]), innovation)
    found = smooth(dynamics, Problem(values[None], seen, ~seen, noise), scale, causal)
    for step in range(steps):
        used = (seen & ~((np.arange(steps)[:, None] > step) & causal)).ravel()
        cross = matrix[used][:, 3 * step : 3 * step + 3]
        weights = np.linalg.solve(matrix[used][:, used] + np.diag(noise.ravel()[used]), cross)
        variance = np.diag(matrix)[3 * step : 3 * step + 3] - (weights * cross).sum(axis=0)
        np.testing.assert_allclose(found.mean[0, step], weights.T @ values.ravel()[used], atol=1e-8)
        np.testing.assert_allclose(found.variance[step], variance, atol=1e-8)
    if not causal:  # what the data say about the innovation of the sixth step
        shock = np.zeros((3, 3 * steps))
        shock[:, 9:18] = np.hstack([-second, -first, np.eye(3)])
        cross = matrix[used] @ shock.T
        weights = np.linalg.solve(matrix[used][:, used] + np.diag(noise.ravel()[used]), cross)
        estimate, precision = weights.T @ values.ravel()[used], np.linalg.inv(innovation)
        assert found.squares[5] == pytest.approx(estimate @ precision @ estimate)
        assert found.freedom[5] == pytest.approx(np.trace(precision @ weights.T @ cross) / scale[5])


def test_the_first_fill_recovers_a_matrix_of_low_rank():
    rng = np.random.default_rng(0)
    truth = 5 + rng.normal(size=(80, 3)) @ rng.normal(size=(3, 40)) + rng.normal(size=40)
    seen = rng.random(truth.shape) < 0.6
    filled = first_fill(np.where(seen, truth, np.nan), seen, 4)
    assert (filled - truth)[~seen].std() < 0.01 * truth.std()


def test_calibration_corrects_a_wrong_scale_and_heavy_tails():
    rng, count = np.random.default_rng(0), 40_000
    variance = np.exp(rng.uniform(-6, 0, count))
    estimate = Estimate(np.zeros(count), variance, np.ones(count), np.ones(count), np.zeros(count))
    scale = 3 * variance**0.35
    calibration = calibrate(
        estimate, scale * rng.standard_t(6, count), Variables.single(count), 1.0
    )
    np.testing.assert_allclose(calibration.std(estimate), scale * stats.t(6).std(), rtol=0.08)
    for level in 0.5, 0.9, 0.95, 0.99:
        reach = calibration.width(level) * calibration.std(estimate)
        assert np.mean(2 * stats.t(6).cdf(reach / scale) - 1) == pytest.approx(level, abs=0.01)


def test_reporting_cells_are_scored_before_they_join_the_calibration():
    """They err twice as much as those that calibrate, so each use of them shows."""
    count, rng = 20_000, np.random.default_rng(0)
    roles = np.repeat(np.int8([Role.CALIBRATE, Role.REPORT]), count // 2)
    truth = rng.normal(size=count) * np.where(roles == Role.REPORT, 2.0, 1.0)
    zeros, ones = np.zeros(count), np.ones(count)
    estimate = Estimate(zeros, ones, 4 * ones, ones, zeros)
    regimes, apart = np.full(count, "gaps", object), np.ones((2, count))
    held = HeldOut(regimes, roles, Variables.single(count), truth, estimate, {}, apart, 0 * truth)

    method, (score,) = Scorer(None, None).calibrated(CorrelationPredictor(1.0, 1.0), held)

    assert score.cells == count // 2
    assert score.coverage == pytest.approx(2 * stats.norm.cdf(1.96 / 2) - 1, abs=0.02)
    assert method.calibration.std(estimate) == pytest.approx(np.sqrt((1 + 4) / 2), rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_distances_to_the_data_are_those_of_a_full_search(seed):
    rng = np.random.default_rng(seed)
    positions, variables = rng.random((90, 2)), np.append(rng.integers(2, size=89), 2)
    seen = rng.random((4, 90)) < 0.5
    seen[1, variables == 0] = False
    seen[:, 89] = True, False, True, False  # a variable at one site has no spacing
    found = distances(positions, rng.permutation(90), variables, Task(0.0 * seen, seen, ~seen))
    apart = np.linalg.norm(positions[:, None] - positions, axis=2)
    apart[(variables[:, None] != variables) | np.eye(90, dtype=bool)] = np.inf
    expected = np.where(seen[:, None], apart, np.inf).min(axis=2)
    for variable in 0, 1:
        own = variables == variable
        expected[:, own] /= np.median(apart.min(axis=1)[own & ~seen.all(axis=0)])
    np.testing.assert_allclose(found[0], expected[~seen])


def test_baselines_are_what_they_are_called():
    rng = np.random.default_rng(0)
    moments, values = Moments.by_svd(rng.normal(size=(9, 12))), rng.normal(size=(5, 12))
    times, seen = np.array([0, 1, 4, 5, 6.0]), np.ones((5, 12), bool)
    seen[2, 4:8] = False
    task = Task(values, seen, ~seen, times)
    found = baselines(moments, np.arange(12.0)[:, None], rng.permutation(12), task)
    anomaly, mean = (values[2] - moments.mean.level)[seen[2]], moments.mean.level[4:8]
    weights = 1.0 / np.subtract.outer(np.arange(4, 8), np.flatnonzero(seen[2])) ** 2
    fit = np.linalg.lstsq(moments.spectrum.basis[seen[2], :4], anomaly)[0]
    np.testing.assert_allclose(found[INTERPOLATION], mean + weights @ anomaly / weights.sum(axis=1))
    np.testing.assert_allclose(
        found[POD][:, POD_RANKS.index(4)], mean + moments.spectrum.basis[4:8, :4] @ fit
    )
    np.testing.assert_allclose(found[IN_TIME], (values[1, 4:8] + 3 * values[3, 4:8]) / 4)


def test_kriging_on_a_line_is_linear_and_less_sure_far_from_data():
    seen = np.ones(60, bool)
    seen[20:31] = False
    walk = np.random.default_rng(0).normal(size=(60, 200)).cumsum(axis=0)
    extend = Extension.build(np.arange(60.0)[:, None], seen)
    np.testing.assert_allclose(extend(walk[seen])[25], (walk[19] + walk[31]) / 2, atol=0.15)
    # A Brownian bridge over 12 unit steps has variance 3 in its middle.
    variance = kriging_variance(np.arange(60.0)[:, None], 9 * seen, ~seen, walk[seen], np.zeros(60))
    assert variance[25] / 200 == pytest.approx(3, rel=0.25)
    assert not variance[seen].any()


def test_held_out_cells_keep_the_length_of_real_outages():
    seen = np.ones((3000, 10), bool)
    for start, site in np.random.default_rng(0).integers([3000, 10], size=(300, 2)):
        seen[start : start + 20, site] = False
    hidden = Split.of(seen, np.arange(10.0)[:, None], Variables.single(10), seen).hidden > 0
    assert not (hidden & ~seen).any()
    assert 0.05 < hidden.sum() / seen.sum() < 0.2
    assert hidden.sum() / (hidden[1:] & ~hidden[:-1]).sum() > 10


@pytest.mark.parametrize("missing", [0, 0.008, 0.3])
def test_no_cell_is_asked_about_in_two_roles(missing):
    values = hide(fields(40, (8, 9)), missing).reshape(40, -1)
    positions = np.indices((8, 9)).reshape(2, -1).T.astype(float)
    archive = Archive(
        Task(values, np.isfinite(values), np.isnan(values), np.arange(40.0)),
        Sites.in_order(positions, np.arange(2)),
        Variables.single(72),
        None,
    )
    asked = {role: set() for role in Role}
    for trials in (*trial_sets(archive), *trial_sets(archive, 2)):
        for role, answers in asked.items():
            for trial, _ in trials.shares(10**4, [role], np.random.default_rng(0)):
                answers.update(trial.task.values[trial.task.wanted])
    assert all(asked.values())
    assert sum(map(len, asked.values())) == len(set.union(*asked.values()))
    assert set.union(*asked.values()) <= set(values[np.isfinite(values)])


@pytest.mark.parametrize("years", [2, 5, 12, 23, 24])
def test_a_sample_of_a_long_archive_is_even_over_the_seasons(years):
    days = np.arange(365 * years + 4)
    rows = policy.sample_rows(len(days), 96, 86400.0 * days)
    assert len(rows) == len(set(rows)) == 96
    assert np.bincount((days[rows] % 365.25 // 91.4).astype(int), minlength=4).min() >= 12
