"""Gradient boosting of regression trees on binned features.

scikit-learn's fast boosting keeps its trees in private fields, which a model file cannot rely on.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._learn import policy
from corrkernel._solve.forest import Forest

_BINS = 48  # the first holds NaN alone
_DEPTH = 6
_RATE = 0.07
_RIDGE = 40.0  # rows of average weight, whose target is zero, that every leaf is given
_ROW_SHARE, _FEATURE_SHARE = 0.5, 0.5  # that one tree sees
_HUBER = 2.5  # times the targets' usual size, beyond which an error counts in proportion


def boost(rows: Floats, targets: Floats, weights: Floats, stream: int = 0) -> Iterator[Forest]:
    """Yield one tree after another, each fitted to what those before it left."""
    rng, (count, width) = policy.generator(policy.Stream.TREES, stream), rows.shape
    edges = np.full((width, _BINS), np.inf)
    bins = np.zeros((count, width), np.uint8)
    for feature, column in enumerate(rows.T):
        if len(known := column[np.isfinite(column)]):
            # Cuts lie well between distinct values, so that rounding moves no row across one.
            marks = np.unique(
                np.quantile(known, np.linspace(0, 1, _BINS - 1), method="lower").round(7)
            )
            edges[feature, : len(marks)] = np.append(-np.inf, marks[:-1] + 0.49 * np.diff(marks))
            bins[:, feature] = np.searchsorted(edges[feature], np.fmax(column, -np.inf))
    weights, left = weights / weights.mean(), targets.copy()
    limit = _HUBER * np.sqrt(np.pi / 2) * np.average(np.abs(targets), weights=weights)
    while True:
        taken = np.flatnonzero(rng.random(count) < _ROW_SHARE)
        tried = np.sort(rng.permutation(width)[: max(1, round(_FEATURE_SHARE * width))])
        features, cuts, leaves = _grow(bins, left, weights, limit, taken, tried)
        yield Forest(features[None], edges[features, cuts][None], leaves[None])


@compiled
def _grow(
    bins: NDArray[np.uint8], left: Floats, weights: Floats, limit: float, rows: Ints, tried: Ints
) -> tuple[Ints, Ints, Floats]:
    """Fit a tree to `left` on some rows and features, level by level, and take it from `left`."""
    inner = 2**_DEPTH - 1
    features, cuts = np.zeros(inner, np.intp), np.full(inner, _BINS - 1)
    nodes = np.zeros(len(rows), np.intp)
    pulls, masses = np.clip(left[rows], -limit, limit) * weights[rows], weights[rows]
    sums = np.empty((0, len(tried), _BINS, 2))
    for depth in range(_DEPTH):
        first, parents = 2**depth - 1, sums
        sums = np.zeros((2**depth, len(tried), _BINS, 2))
        # Of two siblings only the smaller is summed. The larger has the rest of their parent.
        sizes, larger = np.bincount(nodes - first, minlength=2**depth), np.zeros(2**depth, np.bool_)
        for node in range(0, 2 * len(parents), 2):
            larger[node + (sizes[node + 1] > sizes[node])] = True
        for i, row in enumerate(rows):
            place = np.uintp(nodes[i] - first)
            for j in range(0 if larger[place] else len(tried)):
                at = bins[row, np.uintp(tried[j])]
                sums[place, j, at, 0] += pulls[i]
                sums[place, j, at, 1] += masses[i]
        for node in range(2**depth):
            if larger[node]:
                np.subtract(parents[node // 2], sums[node ^ 1], sums[node])
            j, cuts[first + node] = _best_cut(sums[node])
            features[first + node] = tried[j]
        for i, row in enumerate(rows):
            nodes[i] = 2 * nodes[i] + 1 + (bins[row, features[nodes[i]]] > cuts[nodes[i]])
    totals = np.bincount(nodes - inner, pulls, inner + 1)
    leaves = _RATE * totals / (np.bincount(nodes - inner, masses, inner + 1) + _RIDGE)
    for row in range(len(left)):
        node = 0
        for _ in range(_DEPTH):
            node = 2 * node + 1 + (bins[row, features[node]] > cuts[node])
        left[row] -= leaves[node - inner]
    return features, cuts, leaves


@compiled
def _best_cut(sums: Floats) -> tuple[int, int]:
    """The feature and the bin that lower the squared error most; the last bin if none does."""
    pull, mass = sums[0, :, 0].sum(), sums[0, :, 1].sum()
    best, most = (0, _BINS - 1), pull**2 / (mass + _RIDGE)
    for feature in range(len(sums)):
        below, weight = 0.0, 0.0
        for cut in range(_BINS - 1):
            below, weight = below + sums[feature, cut, 0], weight + sums[feature, cut, 1]
            gain = below**2 / (weight + _RIDGE) + (pull - below) ** 2 / (mass - weight + _RIDGE)
            if gain > most * (1 + 1e-9):  # so that rounding does not choose among equals
                best, most = (feature, cut), gain
    return best
