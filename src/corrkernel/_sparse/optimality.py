"""The optimality conditions, in float64, and the choice of points to work on.

With r = y − K a, the coefficients are optimal when some intercept b puts every rᵢ − b in the
interval that `allowed` gives for aᵢ. A violation is the distance from that interval. An absent
point has C = 0, which allows any residual.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled

_FEWEST_CANDIDATES = 96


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
    above, below, finite = -np.inf, np.inf, True
    for i in range(len(coef)):
        low, high = allowed(coef[i], epsilon[i], bound[i])
        above = max(above, residual[i] - high)
        below = min(below, residual[i] - low)
        finite &= abs(residual[i]) < np.inf
    level = 0.5 * (above + below) if balanced and above > -np.inf and below < np.inf else 0.0
    return max(above - level, level - below, 0.0) if finite else np.nan, level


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
) -> tuple[Ints, float]:
    """A sorted working set: the free points, and candidates in proportion to their number.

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
    threshold, candidates = _threshold(score, wanted, epsilon)
    chosen = np.zeros(size, np.bool_)
    best, credit = -1, 0
    rising, falling, above, below = 0, 0, -np.inf, np.inf
    for i in range(size):
        if score[i] > threshold:
            if best < 0 or score[i] > score[best]:
                best = i
            credit += wanted
            if credit >= candidates:
                chosen[best] = True
                best, credit = -1, credit - candidates
            low, high = allowed(coef[i], epsilon[i], bound[i])
            if residual[i] - high > above:
                rising, above = i, residual[i] - high
            if residual[i] - low < below:
                falling, below = i, residual[i] - low
    if balanced:  # progress needs the worst of both directions, even from one run
        chosen[rising] = chosen[falling] = True

    points = np.empty(min(size, most + 3), np.intp)
    count = 0
    for i in range(size):
        if chosen[i] | (keep_free & is_free(coef[i], bound[i])):
            points[count] = i
            count += 1
    return points[:count], violators / (free + 1)


@compiled
def _threshold(score: Floats, wanted: int, epsilon: Floats) -> tuple[float, int]:
    """Zero, or a negative score that about `wanted` points exceed; and how many exceed it."""
    count = _count_above(score, 0.0)
    if count >= wanted:
        return 0.0, count
    low, high = -0.5 * epsilon.sum() / len(epsilon), 0.0
    for _ in range(6):
        middle = 0.5 * (low + high)
        if _count_above(score, middle) >= wanted:
            low = middle
        else:
            high = middle
    return low, _count_above(score, low)


@compiled
def _count_above(score: Floats, threshold: float) -> int:
    count = 0
    for i in range(len(score)):
        count += score[i] > threshold
    return count
