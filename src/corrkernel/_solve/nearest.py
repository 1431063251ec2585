"""Nearest neighbours among points that already lie along a space-filling walk.

Stretches of such a walk are compact, so a tree of their bounding boxes needs no sorting. That
matters because every signal, with its own gaps, needs trees of its own.
"""

import math

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints, plain
from corrkernel._base.lanes import lane_count, load, padded, store, zero_lanes
from corrkernel._base.parallel import compiled, inlined

_LEAF = 16  # points, which make whole lanes on every processor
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


def nearest_sites(
    positions: Floats, sites: Ints, targets: Ints, count: int
) -> tuple[Floats, NDArray[np.int32]]:
    """For each of the `targets`, the distances and numbers of the `count` nearest of `sites`."""
    centres = positions[targets]
    found = nearest(plain(positions, float), sites, centres, count)
    return np.linalg.norm(positions[found] - centres[:, None], axis=2), found


@compiled
def nearest(positions: Floats, sites: Ints, centres: Floats, count: int) -> NDArray[np.int32]:
    """For each of `centres`, the `count` nearest of `sites`, in no order."""
    by_axis, low, high = _tree(positions, sites)
    leaves = low.shape[1] // 2
    out = np.empty((len(centres), count), np.int32)
    # The heap of the nearest so far ends in one more entry, which never rises.
    apart, found, squares = (
        np.full(count + 1, -1.0),
        np.empty(count, np.int32),
        padded(1, _LEAF, low),
    )
    pending, gaps = np.empty(128, np.intp), np.empty(128)
    for row in range(len(centres)):
        apart[:count], pending[0], gaps[0], waiting = np.inf, 1, 0.0, 1
        while waiting:
            waiting -= 1
            node = int(pending[np.uintp(waiting)])
            if gaps[np.uintp(waiting)] >= apart[0]:
                continue
            if node < leaves:  # the nearer half goes on top
                left, right = (
                    _gap(centres, row, low, high, 2 * node),
                    _gap(centres, row, low, high, 2 * node + 1),
                )
                swap = right < left
                pending[waiting], pending[waiting + 1] = 2 * node + 1 - swap, 2 * node + swap
                gaps[waiting], gaps[waiting + 1] = max(left, right), min(left, right)
                waiting += 2
                continue
            first = (node - leaves) * _LEAF
            for at in range(0, _LEAF, lane_count(low)):
                total = zero_lanes(low)
                for axis in range(len(by_axis)):
                    along = load(by_axis, axis, first + at) - centres[row, axis]
                    total = total + along * along
                store(squares, 0, at, total)
            for point in range(min(_LEAF, len(sites) - first)):
                if squares[0, point] < apart[0]:
                    _replace_farthest(apart, found, squares[0, point], int(sites[first + point]))
        for at in range(count):
            out[row, at] = found[at]
    return out


@compiled
def _tree(positions: Floats, sites: Ints) -> tuple[Floats, Floats, Floats]:
    """The points, and the corners of each node's box, by axis. Node n has the halves 2n, 2n + 1."""
    leaves, axes = 1, positions.shape[1]
    while leaves * _LEAF < len(sites):
        leaves *= 2
    by_axis, low = np.zeros((axes, leaves * _LEAF)), np.full((axes, 2 * leaves), np.inf)
    high = -low
    for axis in range(axes):
        for first in range(0, len(sites), _LEAF):
            least, most = np.inf, -np.inf
            for point in range(np.uintp(first), np.uintp(min(first + _LEAF, len(sites)))):
                by_axis[axis, point] = at = positions[np.uintp(sites[point]), axis]
                least, most = min(least, at), max(most, at)
            low[axis, leaves + first // _LEAF], high[axis, leaves + first // _LEAF] = least, most
        for node in range(leaves - 1, 0, -1):
            low[axis, node] = min(low[axis, 2 * node], low[axis, 2 * node + 1])
            high[axis, node] = max(high[axis, 2 * node], high[axis, 2 * node + 1])
    return by_axis, low, high


@inlined
def _gap(centres: Floats, row: int, low: Floats, high: Floats, node: int) -> float:
    """The squared distance from one of `centres` to a node's box: infinite for an empty one."""
    total, box = 0.0, np.uintp(node)
    for axis in range(len(low)):
        at = centres[row, axis]
        total += max(low[axis, box] - at, at - high[axis, box], 0.0) ** 2
    return total


@inlined
def _replace_farthest(apart: Floats, found: NDArray[np.int32], distance: float, site: int) -> None:
    """Put a site in the place of the top of a heap, and let it sink."""
    at = 0
    while 2 * at + 1 < len(found):
        below = 2 * at + 1
        below += apart[np.uintp(below + 1)] > apart[np.uintp(below)]
        if apart[np.uintp(below)] <= distance:
            break
        apart[np.uintp(at)], found[np.uintp(at)] = apart[np.uintp(below)], found[np.uintp(below)]
        at = below
    apart[np.uintp(at)], found[np.uintp(at)] = distance, site
