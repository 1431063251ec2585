"""The taper T(u) = (1 + a u + b u²/3) exp(−u), at u = distance / length.

For 0 ≤ b ≤ a ≤ 1 it is a mixture of the Matérn correlations of order 1/2, 3/2 and 5/2, with
weights 1 − a, a − b and b, and so positive definite in any dimension.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import compiled


class Taper(NamedTuple):
    """The length and the two smoothness coefficients of a taper."""

    length: float
    a: float
    b: float


@compiled
def _decay(u: float) -> float:
    """exp(−u) for 0 ≤ u ≤ 50, as a power of a polynomial, which unlike exp vectorises."""
    x = u * (-1 / 128)
    square = x * x
    even = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320))))
    odd = 1 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880))))
    value = even + x * odd
    for _ in range(7):
        value *= value
    return value


@compiled
def taper_at(distance: float, taper: Taper) -> float:
    """The taper at one distance."""
    u = min(distance * (1 / taper.length), 50.0)
    return (1 + u * (taper.a + u * (taper.b / 3))) * _decay(u)


@compiled
def distances_from(point: Floats, by_axis: Floats, out: Floats) -> None:
    """Write the distances from `point` to the columns of `by_axis` into `out`."""
    out[:] = 0.0
    for axis in range(len(point)):
        here, there = point[axis], by_axis[axis]
        for j in range(len(out)):
            out[j] += (here - there[j]) ** 2
    for j in range(len(out)):
        out[j] = np.sqrt(out[j])


@compiled
def distances(points: Floats) -> Floats:
    """Euclidean distances among points of shape (n, axes)."""
    out, by_axis = np.empty((len(points), len(points))), np.ascontiguousarray(points.T)
    for i in range(len(points)):
        distances_from(points[i], by_axis, out[i])
    return out


@compiled
def tapered(gram: Floats, distance: Floats, taper: Taper) -> Floats:
    """gram ∘ T."""
    out = np.empty_like(gram)
    products, values, apart = out.ravel(), gram.ravel(), distance.ravel()
    for i in range(len(values)):
        products[i] = values[i] * taper_at(apart[i], taper)
    return out


@compiled
def taper_gradient(
    slope: Floats, gram: Floats, distance: Floats, taper: Taper
) -> tuple[Floats, Floats, Floats]:
    """Carry the gradient `slope` of a loss in gram ∘ T back to its inputs.

    Returns the gradient in `gram`; the gradient in `distance`, divided by the distance; and the
    gradient in (log length, a, b).
    """
    length, a, b = taper
    in_gram, in_distance = np.empty_like(gram), np.empty_like(gram)
    out_gram, out_distance = in_gram.ravel(), in_distance.ravel()
    slopes, grams, apart = slope.ravel(), gram.ravel(), distance.ravel()
    in_length = in_a = in_b = 0.0
    for i in range(len(slopes)):
        u = min(apart[i] * (1 / length), 50.0)
        decayed = slopes[i] * _decay(u)
        out_gram[i] = decayed * (1 + u * (a + u * (b / 3)))
        weight = decayed * grams[i] * u
        in_log_u = weight * (a - 1 + u * (2 * b / 3 - a - u * (b / 3)))
        out_distance[i] = in_log_u / (apart[i] * apart[i] + 1e-300)
        in_length -= in_log_u
        in_a += weight
        in_b += weight * u
    return in_gram, in_distance, np.array([in_length, in_a, in_b / 3])
