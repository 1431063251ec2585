"""The limits that a variable keeps without being asked, and the signals that are exempt from them.

A variable that was never negative has a floor at zero, and a share has a ceiling at the whole. Any
value at which the readings pile up is a limit too, as the freezing point is of sea water.
"""

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._prior.variables import Variables

_BEYOND_CHANCE = 3.0  # standard errors by which a pile must outnumber the value next to it
_LEAST_SPAN = 0.1  # of the archive, over which it is reached. Less may be the plateau of one event
_ROUNDING = 1e-6  # of a limit, by which a reading at it may differ in another precision


def natural_range(lows: Floats, highs: Floats, whole: float) -> tuple[float, float]:
    """A variable's floor and ceiling, from the extremes of its signals in time order.

    `whole` is the most that it can be if it is a share, and else infinite. Learning drops that
    ceiling, and the floor at zero, if a trusted reading lies beyond.
    """
    floor, ceiling = _pile(-lows), _pile(highs)
    return 0.0 if floor is None else 0.0 - floor, whole if ceiling is None else ceiling


def _pile(peaks: Floats) -> float | None:
    """The highest of the signals' `peaks`, which are in time order, if they pile up at it.

    In the tail of a variable that is free to go on, each value is rarer than the one below it.
    """
    peaks = peaks[np.isfinite(peaks)]
    values, counts = np.unique(peaks, return_counts=True)
    if not len(values):
        return None
    highest, second, reached = counts[-1], counts[-2:-1].sum(), np.flatnonzero(peaks == values[-1])
    clear = highest - second > _BEYOND_CHANCE * np.sqrt(highest + second)
    return float(values[-1]) if clear and np.ptp(reached) > _LEAST_SPAN * len(peaks) else None


def breaches(variables: Variables, lows: Floats, highs: Floats) -> Bools:
    """Whether readings lie below the floor, below zero and above the ceiling.

    `lows` and `highs` are (signals, variables), and the result is (signals, variables, 3).
    """
    least, most = _ranges(variables)
    below, above = lows < least - _ROUNDING * abs(least), highs > most + _ROUNDING * abs(most)
    return np.stack([below, lows < 0, above], axis=-1)


def breaches_in_series(variables: Variables, readings: Floats, before: int, after: int) -> Bools:
    """The `breaches` of (signals, sites) in time order.

    A step with no reading of a variable goes by the steps with data that inform it, of which there
    are so many `before` and `after` it.
    """
    members = [variables.of_site == number for number in range(len(variables.each))]
    lows, highs = (
        np.column_stack([pick.reduce(readings, 1, where=own, initial=np.nan) for own in members])
        for pick in (np.fmin, np.fmax)
    )
    found, seen = breaches(variables, lows, highs), np.isfinite(lows)
    informative = seen.any(axis=1)
    totals = np.insert(found[informative].cumsum(axis=0), 0, 0, axis=0)
    so_far = informative.cumsum()
    first = np.maximum(so_far - informative - before, 0)
    last = np.minimum(so_far + after, informative.sum())
    return np.where(seen[..., None], found, totals[last] > totals[first])


def limits(
    variables: Variables, bounds: tuple[tuple[float, float], ...], breached: Bools
) -> Floats:
    """The lower and the upper limit of each variable in each signal: (signals, variables, 2).

    The user's `bounds` replace the natural limits, and so does a reading that has `breached` one.
    """
    lower, upper = np.array(bounds).T
    least, most = _ranges(variables)
    below, negative, above = np.moveaxis(breached, -1, 0)
    floor = np.where(below, np.where(negative, -np.inf, 0.0), least)
    floor = np.where(np.isfinite(lower) | (upper <= floor), lower, floor)
    ceiling = np.where(above | np.isfinite(upper) | (most <= lower), upper, most)
    return np.stack([floor, ceiling], axis=-1)


def _ranges(variables: Variables) -> Floats:
    """The floors, and then the ceilings. A direction has neither."""
    return np.array([(-np.inf, np.inf) if v.turn else (v.least, v.most) for v in variables.each]).T
