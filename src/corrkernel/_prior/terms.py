"""A kernel as a sum of terms, each a spatial part times a correlation in time.

    K(x, t; y, t') = Σ (constant + Σₖ wₖ φₖ(x) φₖ(y)) · T(|x − y|) · C(t − t')

The formula stands in `write_covariances`, and tuning, solving and placing all come here for it.
`gradient.py` has its derivatives, and `draws.py` the random fields that have it as their
covariance. `_solve/systems.py` takes the sum over terms itself where steps share their sites.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lanes import lane_count, load, padded, square_root, store, zero_lanes
from corrkernel._base.parallel import compiled, inlined
from corrkernel._base.tiles import TILE_ROWS, multiply_tile, write_tile
from corrkernel._prior.kernel import Kernel, weighted_squares
from corrkernel._prior.memory import Lags, correlations
from corrkernel._prior.taper import Taper, taper_at


class Term(NamedTuple):
    """The spatial part of one term."""

    basis: Floats  # φ: (sites, k), C-ordered and writable, as compiled loops need
    weights: Floats  # w: (k,)
    taper: Taper  # T
    constant: float = 0.0


Terms = tuple[Term, ...]


@dataclass(frozen=True, eq=False, repr=False)
class SumKernel(Kernel):
    """The kernel of this module's formula. Its blocks are those within one signal."""

    terms: Terms
    positions: Floats  # (sites, axes), in the metric of the tapers
    mixtures: Floats  # (terms, components): C, as shares of the correlations in `memory.py`
    periods: tuple[float, ...]  # of the cycles that echo in C

    @property
    def size(self) -> int:
        return len(self.positions)

    def diagonal(self) -> Floats:
        return self._diagonal.copy()

    @cached_property
    def _diagonal(self) -> Floats:
        variances = [weighted_squares(t.basis, t.weights) for t in self.terms]
        return np.asarray(sum(variances) + sum(term.constant for term in self.terms))

    def block(self, rows: Ints, columns: Ints) -> Floats:
        symmetric = rows is columns
        rows, columns = self.checked(rows), self.checked(columns)
        out, ones = np.empty((1, len(rows), len(columns))), np.ones((len(self.terms), 1))
        lags = Lags.none(max(len(rows), len(columns)))
        write_covariances(self.terms, self.positions, rows, columns, ones, lags, symmetric, out)
        if symmetric:
            _mirror(out)
        return np.asarray(out[0])

    def parts(self, sites: Ints) -> Floats:
        """Each term's spatial part among `sites`: (terms, sites, sites)."""
        return spatial_parts(self.terms, self.positions, self.checked(sites))

    def in_time(self, lags: Lags) -> Floats:
        """Each term's correlation at the distinct `lags`: (terms, lags)."""
        return self.mixtures @ correlations(self.periods, lags.values)


@compiled
def spatial_parts(terms: Terms, positions: Floats, sites: Ints) -> Floats:
    """Each term's spatial part among `sites`: (terms, sites, sites)."""
    out, ones = np.empty((len(terms), len(sites), len(sites))), np.ones((len(terms), 1))
    lags = Lags(np.zeros(1), np.zeros((1, 1), np.intp), np.zeros(len(sites), np.intp))
    write_covariances(terms, positions, sites, sites, ones, lags, True, out)
    _mirror(out)
    return out


@compiled
def write_covariances(
    terms: Terms,
    positions: Floats,
    rows: Ints,
    columns: Ints,
    in_time: Floats,
    lags: Lags,
    upper: bool,
    out: Floats,
) -> None:
    """Write the covariances of cells at two lists of sites into `out`: (1 or terms, rows, columns).

    Both lists have the first steps of `lags`, and `in_time` is each term's correlation at those
    lags. If `upper`, entries well below the diagonal are skipped. The arrays may all be in
    single precision. A strip of columns stays in the cache while the rows pass, a tile at a time.
    """
    ends = np.cumsum(np.array([0] + [len(term.weights) for term in terms]))
    firsts = ends[:-1].copy()  # of each basis in the strip, which has a shared one only once
    for m in range(1, len(terms)):
        if terms[m].basis is terms[m - 1].basis:
            firsts[m] = firsts[m - 1]
    lasts = firsts + np.diff(ends)
    tapers, constants = [term.taper for term in terms], [term.constant for term in terms]
    left, here = _weighted_bases(terms, rows, ends), _points(positions, rows)
    width, axes, steps = lane_count(out), positions.shape[1], len(lags.between)
    right, there = padded(ends[-1], width, out), padded(here.shape[1], width, out)
    factors = padded(len(in_time) * steps, width, out)
    gram, apart, total = [padded(TILE_ROWS, width, out) for _ in range(3)]
    for start in range(0, len(columns), width):
        sites = columns[start : start + width]
        for m in range(len(terms)):
            if firsts[m] == ends[m]:
                _transpose_rows(terms[m].basis, sites, right[firsts[m] :])
        _transpose_rows(_points(positions, sites), np.arange(len(sites)), there)
        time_factors(in_time, lags, start, start + len(sites), factors)
        for top in range(0, min(len(rows), start + width) if upper else len(rows), TILE_ROWS):
            height = min(TILE_ROWS, len(rows) - top)
            for i in range(height):
                store(apart, i, 0, square_root(_squared_distances(here, top + i, there, 0, axes)))
            for m in range(len(terms)):
                taper, constant = tapers[m], constants[m]
                multiply_tile(left[top:, ends[m] :], right[firsts[m] : lasts[m]], 0, gram)
                for i in range(height):
                    value = load(gram, i, 0) + constant
                    if taper.length == 0:
                        differ = _squared_distances(here, top + i, there, axes, len(there))
                        value = value * (1 - min(differ, 1))
                    elif taper.length < np.inf:
                        value = value * taper_at(load(apart, i, 0), taper)
                    value = value * load(factors, m * steps + lags.steps[top + i], 0)
                    store(total, i, 0, value + load(total, i, 0) if m >= len(out) else value)
                if len(out) > 1 or m == len(terms) - 1:
                    write_tile(total, out[min(m, len(out) - 1)], top, start)


@compiled
def _points(positions: Floats, sites: Ints) -> Floats:
    """The positions of `sites`, then their numbers as two digits that single precision can hold."""
    axes = positions.shape[1]
    out = np.empty((len(sites), axes + 2), positions.dtype)
    for i, site in enumerate(sites):
        for axis in range(axes):
            out[i, axis] = positions[site, axis]
        out[i, axes], out[i, axes + 1] = divmod(site, 2**16)
    return out


@compiled
def _weighted_bases(terms: Terms, sites: Ints, ends: Ints) -> Floats:
    """The terms' w φ at `sites`, side by side up to their `ends`, above a tile's rows of zeros."""
    out = np.zeros((len(sites) + TILE_ROWS, ends[-1]), terms[0].basis.dtype)
    for m in range(len(terms)):
        basis, weights, start = terms[m].basis, terms[m].weights, np.uintp(ends[m])
        for i, site in enumerate(sites):
            for k in range(np.uintp(len(weights))):
                out[i, start + k] = basis[np.uintp(site), k] * weights[k]
    return out


@inlined
def _transpose_rows(matrix: Floats, rows: Ints, out: Floats) -> None:
    """Write some rows of a matrix into the first columns of `out`."""
    for j, row in enumerate(rows):
        for k in range(matrix.shape[1]):
            out[k, j] = matrix[np.uintp(row), k]


@inlined
def _squared_distances(here: Floats, row: int, there: Floats, start: int, stop: int) -> Any:
    """Along some axes, from one of the points `here` to the points that are the columns `there`."""
    squares = zero_lanes(there)
    for axis in range(start, stop):
        apart = load(there, axis, 0) - here[np.uintp(row), np.uintp(axis)]
        squares = squares + apart * apart
    return squares


@compiled
def time_factors(in_time: Floats, lags: Lags, start: int, stop: int, out: Floats) -> None:
    """Write each term's correlation between every step and some cells: (terms × steps, cells)."""
    steps = len(lags.between)
    for term in range(len(in_time)):
        for step in range(steps):
            for j in range(stop - start):
                lag = lags.between[step, np.uintp(lags.steps[np.uintp(start + j)])]
                out[np.uintp(term * steps + step), j] = in_time[term, np.uintp(lag)]


@compiled
def _mirror(matrices: Floats) -> None:
    """Copy each upper triangle onto the lower, in squares that stay in the cache."""
    for matrix in matrices:
        for left in range(0, len(matrix), 32):
            for i in range(left, len(matrix)):
                for j in range(left, min(left + 32, i)):
                    matrix[i, np.uintp(j)] = matrix[np.uintp(j), i]
