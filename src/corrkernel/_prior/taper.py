"""The taper T(u) = (1 + a u + b u²/3) exp(−u), at u = distance / length.

For 0 ≤ b ≤ a ≤ 1 it is a mixture of the Matérn correlations of order 1/2, 3/2 and 5/2, with
weights 1 − a, a − b and b, and so positive definite in any dimension.
"""

from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.lanes import is_single
from corrkernel._base.parallel import compiled, inlined


class Taper(NamedTuple):
    """The length and the two smoothness coefficients of a taper."""

    length: float
    a: float = 0.0
    b: float = 0.0


EVERYWHERE = Taper(np.inf)  # leaves a term as it is
SAME_SITE = Taper(0.0)  # joins a site to itself alone, even if another shares its position
_FAR = 50.0  # lengths, beyond which a taper is as good as zero


@inlined
def _single_decay(u: Any) -> Any:
    """exp(−u) in single precision. Its excess over one is squared, which keeps the last digits."""
    x = u * (-1 / 128)
    excess = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(7):
        excess = excess * (excess + 2)
    return excess + 1


@inlined
def _decay(u: Any) -> Any:
    """exp(−u) for 0 ≤ u ≤ 50, as a power of a polynomial, which unlike exp vectorises."""
    if is_single(u):
        return _single_decay(u)
    x = u * (-1 / 128)
    square = x * x
    even = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320))))
    odd = 1 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880))))
    value = even + x * odd
    for _ in range(7):
        value = value * value
    return value


@inlined
def taper_at(distance: Any, taper: Taper) -> Any:
    """The taper at one distance, or at lanes of distances and in their precision."""
    u = min(distance * (1 / taper.length), _FAR)
    return (1 + u * (taper.a + u * (taper.b / 3))) * _decay(u)


@compiled
def log_taper_gradient(distance: float, taper: Taper) -> tuple[float, float, float]:
    """The derivatives of log T in log distance, in a and in b."""
    _, a, b = taper
    u = min(distance * (1 / taper.length), _FAR)
    ratio = u / (1 + u * (a + u * (b / 3)))
    return ratio * (a + u * (2 * b / 3)) - u, ratio, ratio * u / 3


@compiled
def distances(here: Floats, there: Floats) -> Floats:
    """Euclidean distances between two lists of points, for loops that cannot call SciPy."""
    out, by_axis = np.zeros((len(here), len(there)), here.dtype), there.T.copy()
    for i in range(len(here)):
        for axis in range(len(by_axis)):
            point = here[i, axis]
            for j in range(len(there)):
                apart = point - by_axis[axis, j]
                out[i, j] += apart * apart
        for j in range(len(there)):
            out[i, j] = np.sqrt(out[i, j])
    return out
