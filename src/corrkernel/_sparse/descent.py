"""Greedy descent on pairs of coefficients, vectorised in float32.

Each step takes the worst violator, finds the partner with which it gains most, and moves the two
in opposite directions (sequential minimal optimisation with second-order selection). That keeps
Σa, and shifts weight between neighbours, which one coordinate at a time does slowly. Without an
intercept the partner may also be nobody: a padding point with a zero row and no penalty.

Only *changes* of the residual are held in float32, in units of the violation on entry, so
repeated calls reach any float64 accuracy at any scale.
"""

from typing import Any

import numpy as np

from corrkernel._base.arrays import Array, Floats
from corrkernel._base.parallel import compiled
from corrkernel._sparse.optimality import allowed, next_stop
from corrkernel._sparse.outcome import Status
from corrkernel._sparse.rows import LazyRows, gather

LANES = 64  # rows are padded to a multiple of this, so that no loop ends in scalar code
_FLAT = np.float32(1e-6)  # curvature below this share of the diagonal is rounding
_TINY = np.float32(1e-20)
_ZERO = np.float32(0)


@compiled
def descend(
    rows: LazyRows,
    diagonal: Array,
    residual: Floats,
    coef: Floats,
    epsilon: Floats,
    bound: Floats,
    balanced: bool,
    intercept: float,
    violation: float,
    target: float,
    steps: int,
) -> Status:
    """Improve `coef` and `residual` in place until no violation exceeds `target`, or for `steps`.

    `rows` and `diagonal` are float32 and scaled; `intercept` and `violation` are those on entry.
    """
    size, width, store, gathered = len(coef), len(diagonal), rows.store, rows.gathered
    unit, coef_unit = 1 / violation, violation * rows.scale
    # A point wants to rise where shift + rise > level, and to fall where shift + fall < level.
    shift = np.zeros(width, np.float32)
    edges = np.empty((2, width), np.float32)
    rise, fall = edges[0], edges[1]
    for i in range(size, width):
        rise[i], fall[i] = -np.inf, np.inf
    for i in range(size):
        low, high = allowed(coef[i], epsilon[i], bound[i])
        rise[i] = (residual[i] - intercept - high) * unit
        fall[i] = (residual[i] - intercept - low) * unit
    if not balanced:
        rise[size] = fall[size] = 0
    mask = np.int32(LANES - 1)
    while mask < width - 1:
        mask = np.int32(2 * mask + 1)

    status, level = Status.STALLED, _ZERO
    first = second = int(np.intp(0))
    gather(rows, first)
    move = _ZERO
    for step in range(steps + 1):
        key = np.int32(0)
        for k in range(width):
            shift[k] -= move * (store[first, k] - store[second, k])
            centred = shift[k] - level
            key = max(key, _key(_larger(centred + rise[k], -centred - fall[k]), k, mask))
        i, move = int(np.intp(key & mask)), _ZERO
        up, down = shift[i] + rise[i], shift[i] + fall[i]
        if not max(up - level, level - down) > target * unit:
            status = Status.CONVERGED
            break
        if step == steps:
            break

        rising = up - level > level - down
        sign, value = np.float32(1 if rising else -1), up if rising else down
        opposite, own = np.intp(rising), diagonal[i]
        # Testing first avoids a call, in which Numba would count references to every array.
        if not gathered[i]:
            gather(rows, i)
        first = second = i
        key = np.int32(0)
        for k in range(width):
            slope = _larger(sign * (value - shift[k] - edges[opposite, k]), _ZERO)
            both = own + diagonal[k]
            curvature = _larger(both - store[first, k] - store[first, k], _FLAT * both + _TINY)
            key = max(key, _key(slope * slope / curvature, k, mask))
        j = int(np.intp(key & mask))
        slope = sign * (value - shift[j] - edges[opposite, j])
        if not slope > 0:  # no partner can move the other way, so the intercept moves instead
            level = value
            continue

        both = own + diagonal[j]
        curvature = both - 2 * store[first, j]
        if curvature < -1e-3 * both - 1e-6:
            status = Status.INDEFINITE
            break
        length = slope / max(curvature, _FLAT * both + _TINY) * coef_unit
        length = min(length, abs(next_stop(coef[i], epsilon[i], bound[i], 1.0 * sign) - coef[i]))
        if j < size:
            stop = next_stop(coef[j], epsilon[j], bound[j], -1.0 * sign)
            length = min(length, abs(stop - coef[j]))
        for k, direction in ((i, 1.0 * sign), (j, -1.0 * sign)):
            if k < size:
                stop = next_stop(coef[k], epsilon[k], bound[k], direction)
                # Land exactly on a stop: a crumb left by rounding would count as support.
                reached = length >= abs(stop - coef[k]) * (1 - 1e-13)
                coef[k] = stop if reached else coef[k] + direction * length
                low, high = allowed(coef[k], epsilon[k], bound[k])
                rise[k] = (residual[k] - intercept - high) * unit
                fall[k] = (residual[k] - intercept - low) * unit
        move = np.float32(sign * length / coef_unit)
        if balanced:
            level = np.float32(value - 0.5 * (sign * slope + move * (own - diagonal[j])))
        if j < size:
            if not gathered[j]:
                gather(rows, j)
            second = j
        else:
            for k in range(width):
                shift[k] -= move * store[first, k]

    for i in range(size):
        residual[i] += shift[i] * violation
    return status


@compiled
def _larger(a: Any, b: Any) -> Any:
    return a if a > b else b


@compiled
def _key(score: Any, index: int, mask: Any) -> Any:
    """A score with its index in the low bits: an integer maximum vectorises, an argmax does not."""
    return np.int32((np.float32(score).view(np.int32) & ~mask) | np.int32(index))
