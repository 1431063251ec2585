"""Learn a vector autoregression from a gappy series, by stochastic EM."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn import policy
from corrkernel._prior.moments import Moments
from corrkernel._solve.autoregression import TAILS, AutoregressivePredictor, lattice, one_tile
from corrkernel._solve.kalman import Dynamics
from corrkernel._solve.task import Task

_ORDER = 2
_SHRINKAGE = 100.0  # a prior standard deviation of 0.1 on each coefficient


def improved(start: Dynamics, moments: Moments, task: Task) -> Dynamics:
    """One round of EM: fill the gaps with a draw under `start`, and regress again."""
    gaps, series = replace(task, wanted=~task.seen), task.values.copy()
    if gaps.wanted.any():
        predictor = AutoregressivePredictor((one_tile(start),))
        error = predictor.errors(moments.spectrum, gaps, 2, policy.generator(8))[0]
        series[gaps.wanted] = predictor.estimate(moments, gaps).mean + error
    return regress(series - moments.mean(task.times), lattice(task.times))


def regress(series: Floats, slots: Ints) -> Dynamics:
    """Ridge regression of each step on those before, robust to storms, made stable."""
    sites, lags = series.shape[1], np.arange(1, _ORDER + 1)
    rows = _ORDER + np.flatnonzero(slots[_ORDER:] - slots[:-_ORDER] == _ORDER)
    now, past = series[rows], np.hstack([series[rows - lag] for lag in lags])
    persistence = np.vdot(now, past[:, :sites]) / np.vdot(series, series)
    prior = persistence * np.eye(_ORDER * sites, sites)
    error, weights = now - past @ prior, np.ones(len(now))
    level = np.mean(error**2) + 1e-12 * np.mean(series**2)
    penalty = _SHRINKAGE * level * np.repeat(lags, sites)
    for _ in range(3):
        weighted = past.T * weights
        solution = np.linalg.solve(
            weighted @ past + np.diag(penalty), weighted @ now + penalty[:, None] * prior
        )
        error = now - past @ solution
        innovation = (error.T * weights) @ error / weights.sum() + 1e-6 * level * np.eye(sites)
        squares = np.einsum("ij,ji->i", error, np.linalg.solve(innovation, error.T))
        weights = (TAILS + sites) / (TAILS + squares)
        weights /= weights.mean()
    radius = np.abs(np.linalg.eigvals(Dynamics(solution.T, innovation).transition)).max()
    damping = (0.999 / max(radius, 0.999)) ** np.repeat(lags, sites)
    return Dynamics(solution.T * damping, innovation)
