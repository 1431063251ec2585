"""A tile's sites in the order of coding, with the weights that predict each from those before.

Decoded values are the true ones plus rounding noise N, so their covariance is K + N. Its pivoted
Cholesky factorisation is Uᵀ D U, with ones on the diagonal of U. The surprise at site i has the
variance Dᵢ, and it moves the prediction at each later site j by Uᵢⱼ times itself.
"""

import math
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import reproducible
from corrkernel._store.format1.arrays import ModelArrays
from corrkernel._store.format1.recipe import Recipe
from corrkernel._store.format2.arithmetic import exp, gram, log
from corrkernel._store.format2.units import transformed_widths

# Rounding to ±ε has the variance ε² / 3. A level of zero is mostly nearer than that.
_NOISE = 0.2  # N / ε²
_UNEXPLAINED = 0.04  # of ε²: variance that any surprise may have, whatever the kernel says
_RIDGE = 1e-9  # of the largest variance: the least noise, so that the factor always exists
_NEIGHBOURS = 8  # earlier sites whose surprises tell how large the next one will be
_NEGLIGIBLE = 1e-12  # smaller weights are dropped, since processors differ on subnormal numbers


class TileFactor(NamedTuple):
    """All that coding needs of a tile, with its sites in the order of coding."""

    sites: Ints  # numbered within the tile
    mean: Floats
    weights: Array  # float32: the rows of U to the right of the diagonal, one after another
    pivots: Floats  # D, in units of the archive's variance
    deviations: Floats  # the standard deviation of each true surprise, in transformed units
    waves: Ints  # where each wave of sites begins, and then their end
    neighbours: Array  # (sites, neighbours): the nearest sites of earlier waves
    nearness: Floats  # (sites, neighbours): their shares, which sum to one


def factor_tile(
    arrays: ModelArrays, recipe: Recipe, sites: Ints, transform: int, step: float
) -> TileFactor:
    """Prepare the tile of `sites` for values that are rounded to `step`."""
    places = np.ascontiguousarray(arrays.positions[sites] * recipe.stretch)
    mean, spread = arrays.mean[sites], math.sqrt(arrays.variance)
    matrix = _kernel(arrays, recipe, sites, places)
    widths = transformed_widths(mean, step / 2, transform)
    relative = np.minimum(widths, 1e50 * spread) / spread
    noise = _NOISE * relative * relative + _RIDGE * matrix.diagonal().max(initial=1e-30)
    order, pivots, weights = _pivoted_cholesky(matrix, noise)
    variance = (pivots - noise[order]) + _UNEXPLAINED / _NOISE * noise[order]
    waves = wave_starts(len(sites))
    nearest = _nearest_earlier(places[order], waves)
    deviations = np.sqrt(variance) * spread
    return TileFactor(order, mean[order], weights, pivots, deviations, waves, *nearest)


def wave_starts(size: int) -> Ints:
    """Cut the sites into waves, each of which the range decoder reads in one call.

    Probabilities adapt only between waves. So these are short at first, when least is known, and
    grow by a quarter of the sites so far, up to a sixteenth of the tile.
    """
    starts = [0]
    while starts[-1] < size:
        length = min(max(4, starts[-1] // 4), max(24, size // 16))
        starts.append(min(size, starts[-1] + length))
    return np.array(starts, np.intp)


def _kernel(arrays: ModelArrays, recipe: Recipe, sites: Ints, places: Floats) -> Floats:
    """The localised kernel of format 1, without its ridge."""
    numbers, basis = recipe.localised, arrays.components[sites]
    knots, tilts = np.array(numbers["knots"], float), np.array(numbers["tilts"], float)
    roots = np.sqrt(arrays.eigenvalues / arrays.variance * _tilted(knots, tilts, basis.shape[1]))
    matrix, local = gram(basis * roots[0]), gram(basis * roots[1])
    power = _squared_lengths(np.ascontiguousarray(basis * roots[2])) + numbers["base"]
    tapers = np.array(numbers["tapers"], float)
    _add_tapered(matrix, local, np.sqrt(power), places, float(numbers["offset"]), tapers)
    own = numbers["share"] * power + arrays.extra_variance[sites] / arrays.variance
    matrix[np.diag_indices_from(matrix)] += own + numbers["floor"]
    return matrix


@reproducible
def _tilted(knots: Floats, tilts: Floats, rank: int) -> Floats:
    """exp of each row of `tilts`, interpolated in log rank between the `knots`."""
    out, left = np.empty((len(tilts), rank)), 0
    for k in range(rank):
        while left + 1 < len(knots) and knots[left + 1] <= k + 1:
            left += 1
        right = min(left + 1, len(knots) - 1)
        share = log((k + 1) / knots[left]) / log(knots[right] / knots[left]) if left < right else 0
        for row in range(len(tilts)):
            out[row, k] = exp(tilts[row, left] + share * (tilts[row, right] - tilts[row, left]))
    return out


@reproducible
def _squared_lengths(rows: Floats) -> Floats:
    out = np.zeros(len(rows))
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            out[i] += rows[i, k] * rows[i, k]
    return out


@reproducible
def _add_tapered(
    matrix: Floats, local: Floats, amplitude: Floats, places: Floats, offset: float, tapers: Floats
) -> None:
    """Add offset + `local` T₁ + s s T₂ to `matrix`."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            distance, total = _distance(places, i, j), matrix[i, j] + offset
            for which in range(2):
                u = min(distance / tapers[which, 0], 50.0)
                taper = (1 + u * (tapers[which, 1] + u * (tapers[which, 2] / 3))) * exp(-u)
                total += taper * (amplitude[i] * amplitude[j] if which else local[i, j])
            matrix[i, j] = matrix[j, i] = total


@reproducible
def _distance(places: Floats, i: int, j: int) -> float:
    total = 0.0
    for axis in range(places.shape[1]):
        apart = places[i, axis] - places[j, axis]
        total += apart * apart
    return math.sqrt(total)


@reproducible
def _pivoted_cholesky(kernel: Floats, noise: Floats) -> tuple[Ints, Floats, Array]:
    """The order of the sites, D, and the packed rows of U.

    The next site is always the one whose remaining variance is largest beside its noise.
    """
    size = len(kernel)
    order, pivots, upper = np.arange(size), np.empty(size), np.zeros((size, size))
    remaining = np.diag(kernel) + 0.0
    for i in range(size):
        best = i
        for j in range(i + 1, size):
            if remaining[j] * noise[order[best]] > remaining[best] * noise[order[j]]:
                best = j
        order[i], order[best] = order[best], order[i]
        remaining[i], remaining[best] = remaining[best], remaining[i]
        for k in range(i):
            upper[k, i], upper[k, best] = upper[k, best], upper[k, i]
        pivots[i] = max(remaining[i], 0.0) + noise[order[i]]
        row = upper[i, i + 1 :]
        for j in range(len(row)):
            row[j] = kernel[order[i], order[i + 1 + j]]
        _subtract_earlier(row, upper, pivots, i)
        for j in range(len(row)):
            weight = row[j] / pivots[i]
            remaining[i + 1 + j] -= weight * row[j]
            row[j] = weight if abs(weight) > _NEGLIGIBLE else 0.0

    packed, at = np.empty(size * (size - 1) // 2, np.float32), 0
    for i in range(size):
        for j in range(i + 1, size):
            packed[at], at = upper[i, j], at + 1
    return order, pivots, packed


@reproducible
def _subtract_earlier(row: Floats, upper: Floats, pivots: Floats, i: int) -> None:
    """Subtract from row i what the rows above explain, four at a time to spare memory traffic."""
    for k in range(0, i - 3, 4):
        a, b = upper[k, i + 1 :], upper[k + 1, i + 1 :]
        c, d = upper[k + 2, i + 1 :], upper[k + 3, i + 1 :]
        p, q = upper[k, i] * pivots[k], upper[k + 1, i] * pivots[k + 1]
        r, s = upper[k + 2, i] * pivots[k + 2], upper[k + 3, i] * pivots[k + 3]
        for j in range(len(row)):
            row[j] -= (p * a[j] + q * b[j]) + (r * c[j] + s * d[j])
    for k in range(i - i % 4, i):
        a, p = upper[k, i + 1 :], upper[k, i] * pivots[k]
        for j in range(len(row)):
            row[j] -= p * a[j]


@reproducible
def _nearest_earlier(places: Floats, waves: Ints) -> tuple[Array, Floats]:
    """Each site's nearest sites in earlier waves, and their shares by inverse distance."""
    found = np.zeros((len(places), _NEIGHBOURS), np.int32)
    shares = np.zeros((len(places), _NEIGHBOURS))
    for wave in range(1, len(waves) - 1):
        for i in range(waves[wave], waves[wave + 1]):
            for j in range(waves[wave]):
                nearness, at = 1 / (_distance(places, i, j) + 1e-100), _NEIGHBOURS
                while at > 0 and shares[i, at - 1] < nearness:
                    at -= 1
                    if at + 1 < _NEIGHBOURS:
                        shares[i, at + 1], found[i, at + 1] = shares[i, at], found[i, at]
                    shares[i, at], found[i, at] = nearness, j
            total = 0.0
            for k in range(_NEIGHBOURS):
                total += shares[i, k]
            for k in range(_NEIGHBOURS):
                shares[i, k] /= total
    return found, shares
