"""Nearest neighbours among points that already lie along a space-filling walk.

Stretches of such a walk are compact, so a tree of their bounding boxes needs no sorting. That
matters because every signal, with its own gaps, needs trees of its own.
"""

import math

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import compiled

_LEAF = 16
_THINNING = 4  # each ring of observations is this much sparser than the one inside it
_RING_SHARES = (0.62, 0.3, 0.16, 0.1)  # the last holds for all further rings


@compiled
def in_rings(
    positions: Floats, order: Ints, masks: Bools, centres: Floats, count: int
) -> NDArray[np.int32]:
    """For each of `centres`, about `count` sites in ever sparser rings. A site may come twice.

    `masks` has two rows: the sites that may be taken, and those that the first ring prefers.
    """
    out, ring = np.empty((len(centres), 0), np.int32), 0
    sites, among = _marked(order, masks[0]), _marked(order, masks[1])
    while len(sites):
        share = _RING_SHARES[min(ring, len(_RING_SHARES) - 1)]
        taken = min(len(sites), math.ceil(share * count))
        among = among if len(among) >= taken else sites
        out = np.concatenate((out, nearest(positions, among, centres, taken)), axis=1)
        if taken == len(sites):
            break
        ring, order = ring + 1, order[1::_THINNING].copy()
        sites = among = _marked(order, masks[0])
    return out


@compiled
def _marked(sites: Ints, mask: Bools) -> Ints:
    """Those of the `sites` at which the `mask` is true."""
    out, count = np.empty(len(sites), np.intp), 0
    for site in sites:
        out[count] = site
        count += mask[site]
    return out[:count]


@compiled
def nearest(positions: Floats, sites: Ints, centres: Floats, count: int) -> NDArray[np.int32]:
    """For each of `centres`, the `count` nearest of `sites`, in no order."""
    points = positions[sites]
    low, high = _boxes(points)
    leaves = len(low) // 2
    out = np.empty((len(centres), count), np.int32)
    apart, pending = np.empty(count), np.empty(128, np.intp)
    for row, centre in enumerate(centres):
        apart[:], pending[0], waiting = np.inf, 1, 1
        while waiting:
            waiting -= 1
            node = int(pending[waiting])
            if _gap(centre, low, high, node) >= apart[0]:
                continue
            if node < leaves:  # the nearer half goes on top
                right = _gap(centre, low, high, 2 * node + 1) < _gap(centre, low, high, 2 * node)
                pending[waiting], pending[waiting + 1] = 2 * node + 1 - right, 2 * node + right
                waiting += 2
                continue
            first = (node - leaves) * _LEAF
            for point in range(first, min(first + _LEAF, len(points))):
                distance = _gap(centre, points, points, point)
                if distance < apart[0]:
                    _replace_farthest(apart, out[row], distance, int(sites[point]))
    return out


@compiled
def _boxes(points: Floats) -> tuple[Floats, Floats]:
    """The corners of each node's box. Node n has the halves 2n and 2n + 1."""
    leaves = 1
    while leaves * _LEAF < len(points):
        leaves *= 2
    low = np.full((2 * leaves, points.shape[1]), np.inf)
    high = -low
    for axis in range(points.shape[1]):
        for point in range(len(points)):
            leaf = leaves + point // _LEAF
            low[leaf, axis] = min(low[leaf, axis], points[point, axis])
            high[leaf, axis] = max(high[leaf, axis], points[point, axis])
        for node in range(leaves - 1, 0, -1):
            low[node, axis] = min(low[2 * node, axis], low[2 * node + 1, axis])
            high[node, axis] = max(high[2 * node, axis], high[2 * node + 1, axis])
    return low, high


@compiled
def _gap(centre: Floats, low: Floats, high: Floats, box: int) -> float:
    """The squared distance to a box: infinite for an empty one."""
    total = 0.0
    for axis in range(len(centre)):
        total += max(low[box, axis] - centre[axis], centre[axis] - high[box, axis], 0.0) ** 2
    return total


@compiled
def _replace_farthest(apart: Floats, found: NDArray[np.int32], distance: float, site: int) -> None:
    """Put a site in the place of the top of a heap, and let it sink."""
    at = 0
    while 2 * at + 1 < len(apart):
        below = 2 * at + 1
        if below + 1 < len(apart) and apart[below + 1] > apart[below]:
            below += 1
        if apart[below] <= distance:
            break
        apart[at], found[at] = apart[below], found[below]
        at = below
    apart[at], found[at] = distance, site
