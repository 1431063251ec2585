"""The dynamics of a complete series: each step regressed on those before it.

Both the coefficients and the innovations' covariance have far more numbers than a short series can
teach, so each is shrunk by as much as predicts stretches of it that are left out.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn.ridge_folds import RidgeFold
from corrkernel._solve.autoregression import TAILS
from corrkernel._solve.kalman import Dynamics

_FOLDS = 4
_RIDGES = 10.0 ** np.arange(0, 7.1, 0.5)  # one over the prior variance of a coefficient
_LEAST_NOISE = 1e-6  # of the mean innovation, for sites that are copies of others
# Of a stormy step. Without it, a site that moves only in storms, as a rain gauge does, seems to
# stand still, and its next shower is taken for a vast signal of all that correlates with it.
_LEAST_WEIGHT = 0.2
_SLOWEST = 0.999  # the largest factor by which any pattern may last from one step to the next


def regress(series: Floats, slots: Ints, order: int) -> Dynamics:
    """From anomalies (steps, sites) at whole `slots`. It is robust to storms, and stable."""
    sites, lags = series.shape[1], np.arange(1, order + 1)
    spread = np.sqrt(np.mean(series**2, axis=0) + 1e-4 * np.mean(series**2) + 1e-300)
    series, rows = series / spread, with_whole_past(slots, order)
    now, past = series[rows], np.hstack([series[rows - lag] for lag in lags])
    own = _own_dynamics(now, past)
    change, lengths = now - past @ own.T, np.sqrt(np.repeat(lags, sites))
    past, level = past / lengths, np.mean(change**2) + 1e-12
    fold = np.arange(len(rows)) * 3 * _FOLDS // len(rows) % _FOLDS
    error, weights = change, np.ones((len(rows), 1))
    # On very few sites a large innovation is seldom a storm, and most often an ordinary change.
    tails = TAILS * (1 + 4 / sites**2)
    for _ in range(3):
        innovation = _covariance(error * weights, fold) + _LEAST_NOISE * level * np.eye(sites)
        whitening = np.linalg.inv(np.linalg.cholesky(innovation)).T
        squares = ((error @ whitening) ** 2).sum(axis=1, keepdims=True)
        weights = np.sqrt(np.maximum((tails + sites) / (tails + squares), _LEAST_WEIGHT))
        weights /= np.sqrt(np.mean(weights**2))
        solution = _ridge(past * weights, change * weights, whitening, level, fold)
        error = change - past @ solution
    innovation = _covariance(error * weights, fold) + _LEAST_NOISE * level * np.eye(sites)
    coefficients = solution.T / lengths + own
    radius = np.abs(np.linalg.eigvals(Dynamics(coefficients, innovation).transition)).max()
    coefficients *= (_SLOWEST / max(radius, _SLOWEST)) ** np.repeat(lags, sites)
    units = spread[:, None] / np.tile(spread, order)
    return Dynamics(coefficients * units, innovation * np.outer(spread, spread))


def with_whole_past(slots: Ints, order: int) -> Ints:
    """The steps that follow `order` others with no slot skipped."""
    return order + np.flatnonzero(slots[order:] - slots[:-order] == order)


def _own_dynamics(now: Floats, past: Floats) -> Floats:
    """The prior of the coefficients: each site follows its own last two values."""
    sites = now.shape[1]
    lasts = past[:, : 2 * sites].reshape(-1, 2, sites)
    grams = np.einsum("tis,tjs->sij", lasts, lasts) + 1e-6 * np.eye(2)
    weights = np.linalg.solve(grams, np.einsum("tis,ts->si", lasts, now)[..., None])[..., 0]
    return np.pad(
        np.hstack([np.diag(w) for w in weights.T]), ((0, 0), (0, past.shape[1] - 2 * sites))
    )


def _ridge(design: Floats, answers: Floats, whitening: Floats, level: float, fold: Ints) -> Floats:
    """The ridge regression whose whitened errors are least on the folds left out."""
    gram, product, ridges = design.T @ design, design.T @ answers, _RIDGES * level
    whole, gains = product @ whitening, np.zeros(len(ridges))
    for number in range(_FOLDS):
        left_out = RidgeFold(design, fold == number, gram)
        own = left_out.design.T @ answers[left_out.members] @ whitening
        gains += left_out.gains(own, whole, ridges).sum(axis=1)
    return np.linalg.solve(gram + ridges[gains.argmax()] * np.eye(len(gram)), product)


def _covariance(errors: Floats, fold: Ints) -> Floats:
    """Directions from some folds with variances from the other, averaged over the folds."""
    whole, out = errors.T @ errors, np.zeros((errors.shape[1],) * 2)
    for number in range(_FOLDS):
        own = errors[fold == number].T @ errors[fold == number]
        vectors = np.linalg.eigh(whole - own)[1]
        out += (vectors * (vectors * (own @ vectors)).sum(axis=0).clip(0)) @ vectors.T
    return out / len(errors)
