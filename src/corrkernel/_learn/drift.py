"""How much the errors grow with the time since a site was last seen, and until it is seen again.

A site's relation to its peers changes slowly, as an instrument ages or a street gets busier.
Held-out gaps are too short to show that, and longer ones would each need a model learned without
them. A ridge regression on the peers is quick to learn again, so it stands in for the model. Its
errors on stretches far from those that taught it are compared with its errors right beside them.
"""

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, evenly
from corrkernel._learn import policy
from corrkernel._prior.variables import Variables
from corrkernel._solve.drift import Drift

_TESTED = 24  # sites of each variable
_RIDGE, _RIDGE_STEPS = 0.003, 1.0  # a share of a site's readings, and a number beyond that
_RADII = (0.03, 0.07, 0.13, 0.25, 0.4)  # of the archive's length, left out on either side
_LEAST_SHARE = 0.1  # of a site's readings, that must be left to learn from


def learn_drift(filled: Floats, seen: Bools, times: Floats, variables: Variables) -> Drift | None:
    """From the signals that have any readings. None if no target is ever far from its own."""
    if (count := policy.drift_stretches(len(filled))) < 4:
        return None
    edges = np.arange(count + 1) * len(filled) // count
    occupied = np.logical_or.reduceat(seen, edges[:-1])
    apart = _distances(occupied | ~variables.targets)
    shares = np.zeros(occupied.shape, np.float32)
    for number in np.unique(variables.of_site[(apart > 0.5).any(axis=0)]):
        own = np.flatnonzero(variables.of_site == number)
        readings = np.count_nonzero(seen[:, own], axis=0)
        long = own[readings >= np.median(readings)]
        grams = _grams(filled, seen, long[evenly(len(long), _TESTED)], edges)
        shares[:, own] = np.interp(apart[:, own], *_growth(grams))
    middles = (times[edges[:-1]] + times[edges[1:] - 1]) / 2
    return Drift(middles, shares) if shares.any() else None


def _distances(occupied: Bools) -> Floats:
    """How far each stretch is from the `occupied` ones of its column, which are zero.

    From a before and b after, it is ab / (a + b), as the variance of a random walk tied to both.
    """
    number = np.arange(len(occupied), dtype=float)[:, None]
    before = number - np.maximum.accumulate(np.where(occupied, number, -np.inf))
    after = np.minimum.accumulate(np.where(occupied, number, np.inf)[::-1])[::-1] - number
    with np.errstate(divide="ignore"):
        return np.asarray(1 / (1 / before + 1 / after))


def _grams(filled: Floats, seen: Bools, tested: Ints, edges: Ints) -> Floats:
    """The Gram matrix of a constant, the peers and the site: (tested, stretches, size, size).

    Its rows are the steps at which the site was seen, in units of each column's spread.
    """
    level, spread = filled.mean(axis=0), filled.std(axis=0)
    spread += 1e-9 * spread.max() + 1e-300
    likeness = np.abs((filled[:, tested] - level[tested]).T @ filled / spread)
    likeness[np.arange(len(tested)), tested] = -1
    peers = min(policy.drift_peers(int(seen[:, tested].sum(axis=0).min())), len(level) - 1)
    sites = np.column_stack([np.argsort(-likeness, axis=1, kind="stable")[:, :peers], tested])
    grams = []
    for rows in map(slice, edges[:-1], edges[1:]):
        values = (filled[rows, sites] - level[sites]) / spread[sites]
        design = np.insert(values, 0, 1, axis=2) * seen[rows, tested, None]
        grams.append(design.transpose(1, 2, 0) @ design.transpose(1, 0, 2))
    return np.stack(grams, axis=1)


def _growth(grams: Floats) -> tuple[Floats, Floats]:
    """Distances in stretches, and how far the mean squared error at each exceeds that beside data.

    Errors are in units of each site's variance. Their ratio is pooled over the sites, so that one
    that its peers predict badly does not decide for all.
    """
    readings, number = grams[..., 0, 0], np.arange(grams.shape[1])
    lags, totals = np.abs(number - number[:, None]), readings.sum(axis=1, keepdims=True)
    near = _squared_errors(grams, lags > 0)
    usual = near.sum(axis=1, keepdims=True) / totals + 1e-9
    distances, ratios = [0.5], [1.0]
    for radius in np.unique(np.ceil(np.array(_RADII) * len(number))):
        teaches = lags > radius
        weights = (readings @ teaches > _LEAST_SHARE * totals) / usual
        if before := np.sum(weights * near):
            ratios.append(np.sum(weights * _squared_errors(grams, teaches)) / before)
            distances.append(_distances(teaches).diagonal()[teaches.any(axis=0)].mean())
    return np.array(distances), np.median(usual) * (np.maximum.accumulate(ratios) - 1)


def _squared_errors(grams: Floats, teaches: Bools) -> Floats:
    """The sum in each stretch, of a regression on the stretches that its row of `teaches` marks."""
    taught = (teaches @ grams.reshape(*grams.shape[:2], -1)).reshape(grams.shape)
    ridges = np.diag(np.append(1e-6, np.ones(grams.shape[-1] - 2)))
    # The ridge is the same share of any sample, or its bias on a small one would pass for drift.
    share = _RIDGE + _RIDGE_STEPS / grams[..., :1, :1].sum(axis=1, keepdims=True)
    system = taught[..., :-1, :-1] + ridges * (share * taught[..., :1, :1] + 1e-6)
    weights = np.insert(np.linalg.solve(system, taught[..., :-1, -1:]), len(ridges), -1, axis=-2)
    return np.asarray(np.maximum(weights.swapaxes(-1, -2) @ grams @ weights, 0)[..., 0, 0])
