"""The two kinds of kernel in format 1, on one tile of sites."""

from typing import Any

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._store.format1.arrays import ModelArrays

_RIDGE = 1e-9  # of a tile's largest variance, so that every block can be factored on any machine


def power_weights(eigenvalues: Floats, d: float) -> Floats:
    """λ^d divided by its largest value, computed so that it cannot overflow."""
    logs = d * np.log(eigenvalues)
    return np.asarray(np.exp(logs - logs.max()))


def power_rows(
    arrays: ModelArrays, sites: Ints, scales: list[float], nugget: float, atoms: Ints
) -> Floats:
    """Rows of R_d + `nugget` I on `sites`, numbered ``site * len(scales) + scale``."""
    basis = arrays.components[sites]
    centres, layers = np.divmod(atoms, len(scales))
    weights = np.array([power_weights(arrays.eigenvalues, d) for d in scales])
    peaks = (basis**2 @ weights.T).max(axis=0)
    rows = (basis[centres] * weights[layers]) @ basis.T
    ridges = _RIDGE * np.maximum(peaks, 1e-30)  # a whole tile may be constant
    rows[np.arange(len(rows)), centres] += nugget + ridges[layers]
    return np.asarray(rows)


def localised_rows(
    arrays: ModelArrays, sites: Ints, stretch: list[float], numbers: dict[str, Any], centres: Ints
) -> Floats:
    """Rows of offset + R₀ + R₁ T₁ + s s T₂ + δ (share s² + extra + floor) on `sites`.

    R₀, R₁ and s² − base weight the eigenvalues by exp(tilts), which are given at the ranks `knots`
    and are linear in log rank between them. Variances are in units of the archive's mean variance.
    """
    basis, eigenvalues = arrays.components[sites], arrays.eigenvalues
    ranks, knots = np.log(np.arange(1, len(eigenvalues) + 1)), np.log(numbers["knots"])
    tilts = np.array([np.interp(ranks, knots, tilt) for tilt in numbers["tilts"]])
    weights = eigenvalues / arrays.variance * np.exp(tilts)
    wide, local, power = weights @ (basis**2).T
    power += numbers["base"]
    own = numbers["share"] * power + arrays.extra_variance[sites] / arrays.variance
    own += numbers["floor"]
    own += _RIDGE * (numbers["offset"] + wide + local + power + own).max()

    if len(centres) == len(sites):  # BLAS halves the work for a product with its own transpose
        rows, gram = (factor @ factor.T for factor in basis * np.sqrt(weights[:2, None]))
    else:
        rows, gram = ((basis[centres] * weight) @ basis.T for weight in weights[:2])
    by_axis = np.ascontiguousarray((arrays.positions[sites] * stretch).T)
    first, second = (tuple(map(float, taper)) for taper in numbers["tapers"])
    offset = float(numbers["offset"])
    _add_tapered(rows, gram, centres, np.sqrt(power), by_axis, offset, first, second)
    rows[np.arange(len(rows)), centres] += own[centres]
    return np.asarray(rows)


@compiled
def _add_tapered(
    rows: Floats,
    gram: Floats,
    centres: Ints,
    amplitude: Floats,
    by_axis: Floats,
    offset: float,
    first: tuple[float, ...],
    second: tuple[float, ...],
) -> None:
    """Add offset + `gram` T₁ + s s T₂ to `rows`, in one pass over memory."""
    squares = np.empty(len(amplitude))
    for i, centre in enumerate(centres):
        squares[:] = 0.0
        for axis in range(len(by_axis)):
            here, there = by_axis[axis, centre], by_axis[axis]
            for j in range(len(squares)):
                squares[j] += (here - there[j]) ** 2
        out, local, height = rows[i], gram[i], amplitude[centre]
        for j in range(len(squares)):
            distance = np.sqrt(squares[j])
            stationary = height * amplitude[j] * _taper(distance, second)
            out[j] += offset + local[j] * _taper(distance, first) + stationary


@compiled
def _taper(distance: float, taper: tuple[float, ...]) -> float:
    """(1 + a u + b u² / 3) exp(−u) at u = distance / length, for a taper (length, a, b).

    exp(−u) is the 128th power of a polynomial, because that vectorises and exp does not.
    """
    u = min(distance * (1 / taper[0]), 50.0)
    x = u * (-1 / 128)
    square = x * x
    even = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320))))
    odd = 1 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880))))
    decay = even + x * odd
    for _ in range(7):
        decay *= decay
    return (1 + u * (taper[1] + u * (taper[2] / 3))) * decay
