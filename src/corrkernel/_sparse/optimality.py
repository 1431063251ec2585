"""The optimality conditions, in float64, and the choice of points to work on.

With r = y − K a, the coefficients are optimal when some intercept b puts every rᵢ − b in the
interval that `allowed` gives for aᵢ. A violation is the distance from that interval. An absent
point has C = 0, which allows any residual.
"""

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.parallel import compiled

_FEWEST_CANDIDATES = 96
_MAGNITUDE = np.int64(2**63 - 1)  # all the bits of a float64 but its sign


@compiled
def allowed(coef: float, epsilon: float, bound: float) -> tuple[float, float]:
    """The lowest and highest residual at which a coefficient has no reason to move."""
    low = epsilon if coef > 0 else -epsilon
    high = -epsilon if coef < 0 else epsilon
    return (-np.inf if coef <= -bound else low), (np.inf if coef >= bound else high)


@compiled
def is_free(coef: float, bound: float) -> bool:
    """Whether a coefficient is neither zero nor at its bound."""
    return (coef != 0) & (abs(coef) < bound)


@compiled
def next_stop(coef: float, epsilon: float, bound: float, direction: float | np.float32) -> float:
    """Where a moving coefficient first meets its bound, or the kink of ε|a|."""
    if coef * direction < 0 and epsilon > 0:
        return 0.0
    return bound if direction > 0 else -bound


@compiled
def worst_violation(
    residual: Floats, coef: Floats, epsilon: Floats, bound: Floats, balanced: bool
) -> tuple[float, float]:
    """The worst violation, NaN if a residual is not finite, and the intercept that minimises it."""
    highest, lowest, finite = _ordered(-np.inf), _ordered(np.inf), True
    for i in range(len(coef)):
        low, high = allowed(coef[i], epsilon[i], bound[i])
        highest = max(highest, _ordered(residual[i] - high))
        lowest = min(lowest, _ordered(residual[i] - low))
        finite &= abs(residual[i]) < np.inf
    above, below = _number(highest), _number(lowest)
    level = 0.5 * (above + below) if balanced and above > -np.inf and below < np.inf else 0.0
    return max(above - level, level - below, 0.0) if finite else np.nan, level


@compiled
def _ordered(number: float) -> np.int64:
    """A float as an integer in the same order: a maximum of integers vectorises, of floats not."""
    bits = np.float64(number).view(np.int64)
    return np.int64(bits ^ _MAGNITUDE if bits < 0 else bits)


@compiled
def _number(ordered: np.int64) -> float:
    return float(np.int64(ordered ^ _MAGNITUDE if ordered < 0 else ordered).view(np.float64))


@compiled
def duality_gap(
    residual: Floats, level: float, coef: Floats, epsilon: Floats, bound: Floats
) -> float:
    """Σ εᵢ|aᵢ| − aᵢrᵢ + Cᵢ max(|rᵢ| − εᵢ, 0), where r is the residual less the intercept.

    An infinite Cᵢ would make any violation an infinite gap. There εᵢ is widened to hold the
    residual, which is the same as putting |aᵢ| for Cᵢ.
    """
    gap = 0.0
    for i in range(len(coef)):
        error = residual[i] - level
        price = bound[i] if bound[i] < np.inf else abs(coef[i])
        gap += epsilon[i] * abs(coef[i]) - coef[i] * error + price * max(abs(error) - epsilon[i], 0)
    return max(gap, 0.0)


@compiled
def choose_points(
    residual: Floats,
    level: float,
    coef: Floats,
    epsilon: Floats,
    bound: Floats,
    balanced: bool,
    most: int,
) -> tuple[Bools, float]:
    """The points of a working set: the free points, and candidates in proportion to their number.

    The worst violators tend to be neighbours, of which one would do. So the candidates are cut
    into runs, and each run sends its worst. When violators are scarce, points close to violating
    make up the number, since they are the next to enter. Also returned is the number of violators
    per free point, which says how far the support is from settled.
    """
    size = len(coef)
    score = np.empty(size)
    free = support = 0
    for i in range(size):
        free += is_free(coef[i], bound[i])
        support += coef[i] != 0
    keep_free = 4 * free <= 3 * most
    # Coefficients at their bound are left out of the set. Where they are many, many more points
    # will reach the bound too, so more candidates are taken.
    wanted = max(_FEWEST_CANDIDATES, free, min(support // 8, 4 * _FEWEST_CANDIDATES))
    wanted = min(wanted, most - free) if keep_free else most
    for i in range(size):
        low, high = allowed(coef[i], epsilon[i], bound[i])
        excess = max(residual[i] - level - high, low + level - residual[i])
        score[i] = -np.inf if keep_free & is_free(coef[i], bound[i]) else excess

    violators = _count_above(score, 0.0)
    wanted = min(wanted, violators + free // 2 + 16)
    threshold = 0.0 if violators >= wanted else _threshold(score, wanted, epsilon)
    chosen, listed, candidates = np.empty(size, np.bool_), np.empty(size + 1, np.uintp), 0
    for i in range(size):
        chosen[i] = keep_free & is_free(coef[i], bound[i])
    for i in range(size):  # without a branch, which could not be predicted
        listed[np.uintp(candidates)] = i
        candidates += score[i] > threshold
    runs = min(wanted, candidates)
    for run in range(runs):
        best = listed[run * candidates // runs]
        top = score[best]
        for at in range(run * candidates // runs + 1, (run + 1) * candidates // runs):
            point = listed[np.uintp(at)]
            best, top = (point, score[point]) if score[point] > top else (best, top)
        chosen[best] = True
    if balanced:  # progress needs the worst of both directions, even from one run
        rising, falling, above, below = np.uintp(0), np.uintp(0), -np.inf, np.inf
        for point in listed[:candidates]:
            low, high = allowed(coef[point], epsilon[point], bound[point])
            if residual[point] - high > above:
                rising, above = point, residual[point] - high
            if residual[point] - low < below:
                falling, below = point, residual[point] - low
        chosen[rising] = chosen[falling] = True
    return chosen, violators / (free + 1)


@compiled
def _threshold(score: Floats, wanted: int, epsilon: Floats) -> float:
    """A negative score that about `wanted` points exceed, no lower than half the mean ε."""
    low = high = 0.0
    for i in range(len(epsilon)):
        low -= epsilon[i] * (0.5 / len(epsilon))
    for _ in range(6):
        middle = 0.5 * (low + high)
        if _count_above(score, middle) >= wanted:
            low = middle
        else:
            high = middle
    return low


@compiled
def _count_above(score: Floats, threshold: float) -> int:
    count = 0
    for i in range(len(score)):
        count += score[i] > threshold
    return count
