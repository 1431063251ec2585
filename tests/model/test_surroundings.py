"""What the correction sees around a cell, against the same figures worked out with NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from corrkernel._solve.surroundings import Surroundings, features
from corrkernel._solve.task import Task

STEPS, SITES, REACH = 90, 5, 30
# Columns of the features, where there is one period.
SUGGESTED, RECENT, REGRESSION, ANALOGUE, COURSE = 4, 9, 13, 28, slice(41, 47)


def network(seed):
    rng = np.random.default_rng(seed)
    peers = (np.arange(SITES)[:, None] + [1, 2, 3]) % SITES
    correlations, weights = rng.uniform(0.2, 0.9, (2, SITES, 3))
    none, period = np.empty((SITES, 0), np.intp), np.array([12.0])
    around = Surroundings(np.ones(SITES), peers, correlations, weights, none, period, REACH)
    return around, rng.normal(size=(STEPS, SITES)), rng


def seen_at(around, values, steps, sites):
    wanted, times = (np.array(steps), np.array(sites)), np.arange(STEPS, dtype=float)
    return features(around, values, np.zeros(SITES), times, wanted, np.zeros(len(steps)))[0]


def fading(u):
    return (1 + u / 4) ** -4.0


@pytest.mark.parametrize(("seed", "step"), [(0, 45), (1, 3), (2, 87)])
def test_the_features_are_the_stated_means_and_regression(seed, step):
    around, values, rng = network(seed)
    values[rng.random(STEPS) < 0.3, 0] = np.nan
    (found,) = seen_at(around, values, [step], [0])

    peers, lags = values[:, 1:4], np.abs(np.arange(STEPS) - step)
    suggested = peers @ around.weights[0]
    near = (lags > 0) & (lags <= REACH) & np.isfinite(values[:, 0])
    departures, lasting = (values[:, 0] - suggested)[near], fading(lags[near] / 150)
    assert_allclose(found[SUGGESTED], suggested[step])
    assert_allclose(found[RECENT], np.average(departures, weights=fading(lags[near] / 24)))

    design = np.column_stack([peers, np.ones(STEPS)])
    weighted = design[near].T * lasting
    slopes = np.linalg.solve(weighted @ design[near] + 3 * np.eye(4), weighted @ departures)
    assert_allclose(found[REGRESSION], design[step] @ slopes)

    apart = np.average((peers[near] - peers[step]) ** 2, 1, around.correlations[0] ** 2)
    alike = lasting * fading(apart / 0.15**2)
    assert_allclose(found[ANALOGUE], np.average(values[near, 0], weights=alike))

    before, after = suggested[:step], suggested[step + 1 :]
    means = [side.mean() for lag in (1, 4, 24) for side in (before[-lag:], after[:lag])]
    assert_allclose(found[COURSE], means - suggested[step])


def test_a_cell_sees_neither_its_own_reading_nor_which_other_cells_are_wanted():
    around, values, rng = network(0)
    values[rng.random(values.shape) < 0.2] = np.nan
    steps, sites = rng.integers(0, (STEPS, SITES), (2500, 2)).T
    together = seen_at(around, values, steps, sites)
    for cell in range(20):
        changed = values.copy()
        changed[steps[cell], sites[cell]] = 1e3
        alone = seen_at(around, changed, steps[[cell]], sites[[cell]])
        assert_allclose(alone[0], together[cell], atol=1e-12)


@pytest.mark.parametrize("window", [1, 4, 200])
def test_a_focused_task_has_the_nearest_steps_with_readings(window):
    rng = np.random.default_rng(window)
    seen, signals = rng.random((STEPS, 2)) < 0.3, np.array([0, 17, 18, 60, STEPS - 1])
    _, rows = Task(np.zeros(seen.shape), seen, ~seen, None).focused(signals, window)
    read, expected = np.flatnonzero(seen.any(axis=1)), set(signals)
    for signal in signals:
        expected |= {*read[read < signal][-window:], *read[read > signal][:window]}
    assert_array_equal(rows, sorted(expected))
