"""A patch's system straight from a kernel of low rank, as on grids too large for many signals.

There an entry costs less to compute than to look up in a block that patches share. Only the
entries that a solve reads are made, a few rows at a time, so that they stay in the cache.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._prior.kernel import Kernel
from corrkernel._prior.localised import LAYERS, LocalisedKernel
from corrkernel._prior.taper import Taper, distances_from, taper_at
from corrkernel._solve.patches import FEW_SITES, Patch

_MOST_RANK = 64
_PANEL = 24  # rows made at once
_ALONE = np.ones((LAYERS, 1, 1))


def is_thin(kernel: Kernel) -> bool:
    """Whether `thin_system` is the fastest way to this kernel's patches."""
    if not isinstance(kernel, LocalisedKernel) or kernel.nugget.any():
        return False
    return kernel.size > FEW_SITES and 0 < kernel.basis.shape[1] <= _MOST_RANK


def thin_system(
    kernel: Kernel, patch: Patch, times: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """What `gather` gives for a lone signal, or with `times` what `gather_series` gives."""
    assert isinstance(kernel, LocalisedKernel)
    slots, steps = _distinct(patch.steps)
    return _system(
        kernel.basis[patch.sites], kernel.roots, kernel.positions[patch.sites], kernel.amplitude,
        kernel.own, kernel.offset, kernel.tapers,
        _ALONE if times is None else kernel.lags(times[steps]), slots, patch.sites, patch.observed,
    )  # fmt: skip


@compiled
def _distinct(steps: Ints) -> tuple[Ints, Ints]:
    """Each cell's place among the distinct steps, and those steps."""
    slots, found, count = np.empty_like(steps), np.empty_like(steps), 0
    for cell, step in enumerate(steps):
        slot = 0
        while slot < count and found[slot] != step:
            slot += 1
        slots[cell], found[slot], count = slot, step, max(count, slot + 1)
    return slots, found[:count]


@compiled
def _system(
    basis: Floats,
    roots: Floats,
    points: Floats,
    amplitude: Floats,
    own: Floats,
    offset: float,
    tapers: tuple[Taper, Taper],
    lags: Floats,
    slots: Ints,
    sites: Ints,
    observed: int,
) -> tuple[Floats, Floats, Floats]:
    count, weights, (first, second) = len(sites), roots * roots, tapers
    # For a row in each step, the factor of each layer in every column.
    factors = np.empty((lags.shape[1], LAYERS, count))
    for slot in range(len(factors)):
        for j, site in enumerate(sites):
            for layer in range(LAYERS):
                factors[slot, layer, j] = lags[layer, slot, slots[j]]
            factors[slot, 2, j] *= amplitude[site]
    inner, cross = np.empty((observed, observed)), np.empty((observed, count - observed))
    left = np.zeros((2 * _PANEL, basis.shape[1]))
    for start in range(0, observed, _PANEL):
        rows, width, others = min(_PANEL, observed - start), count - start, sites[start:]
        for row in range(2 * rows):
            for k in range(basis.shape[1]):
                left[row, k] = basis[start + row // 2, k] * weights[row % 2, k]
        grams = left @ basis[start:].T
        by_axis, distance = np.ascontiguousarray(points[start:].T), np.empty(width)
        for i in range(start, start + rows):
            distances_from(points[i], by_axis, distance)
            line, local = grams[2 * (i - start)], grams[2 * (i - start) + 1]
            site, factor = sites[i], factors[slots[i]]
            a, b, c, d = factor[0, start:], factor[1, start:], factor[2, start:], factor[3, start:]
            height, same = amplitude[site], own[site]
            for j in range(width):
                distance[j] = (
                    a[j] * (offset + line[j])
                    + b[j] * local[j] * taper_at(distance[j], first)
                    + c[j] * height * taper_at(distance[j], second)
                    + d[j] * (same if others[j] == site else 0.0)
                )
            upper, across, rest = inner[i, start:], cross[i], distance[observed - start :]
            for j in range(len(upper)):
                upper[j] = distance[j]
            for j in range(len(across)):
                across[j] = rest[j]
    prior = np.empty(count - observed)
    for j, site in enumerate(sites[observed:]):
        prior[j] = offset + amplitude[site] ** 2 + own[site]
        for k in range(basis.shape[1]):
            prior[j] += basis[observed + j, k] ** 2 * (weights[0, k] + weights[1, k])
    return inner, cross, prior
