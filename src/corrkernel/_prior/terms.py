"""A kernel as a sum of terms, each a spatial part times a correlation in time.

    K(x, t; y, t') = Σ (constant + Σₖ wₖ φₖ(x) φₖ(y)) · T(|x − y|) · C(t − t')

The formula stands in `_add_term`, and tuning, solving and placing all come here for it.
`gradient.py` has its derivatives, and `draws.py` the random fields that have it as their
covariance. `_solve/systems.py` takes the sum over terms itself where steps share their sites.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._prior.kernel import Kernel, weighted_squares
from corrkernel._prior.memory import Lags, correlations
from corrkernel._prior.taper import Taper, distances, taper_at

_PANEL, _WIDEST = 16, 768  # rows and columns of a Gram matrix at a time, so that it stays in cache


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
        return np.asarray(self._within_signal(rows, columns, 1)[0])

    def parts(self, sites: Ints) -> Floats:
        """Each term's spatial part among `sites`: (terms, sites, sites)."""
        return self._within_signal(sites, sites, len(self.terms))

    def in_time(self, lags: Lags) -> Floats:
        """Each term's correlation at the distinct `lags`: (terms, lags)."""
        return self.mixtures @ correlations(self.periods, lags.values)

    def _within_signal(self, rows: Ints, columns: Ints, sums: int) -> Floats:
        symmetric = rows is columns
        rows, columns = self.checked(rows), self.checked(columns)
        out, ones = np.zeros((sums, len(rows), len(columns))), np.ones((len(self.terms), 1))
        lags = Lags.none(max(len(rows), len(columns)))
        add_covariances(self.terms, self.positions, rows, columns, ones, lags, symmetric, out)
        if symmetric:
            _mirror(out)
        return out


@compiled
def add_covariances(
    terms: Terms,
    positions: Floats,
    rows: Ints,
    columns: Ints,
    in_time: Floats,
    lags: Lags,
    upper: bool,
    out: Floats,
) -> None:
    """Add the covariances of cells at two lists of sites to `out`: (1 or terms, rows, columns).

    Both lists have the first steps of `lags`, and `in_time` is each term's correlation at those
    lags. If `upper`, entries well below the diagonal are skipped. The arrays may all be in
    single precision.
    """
    lefts = [_rows(term.basis, rows) * term.weights for term in terms]
    height = _PANEL + max([len(term.weights) for term in terms]) // 4
    height *= 8 // out.itemsize  # in single precision, twice the rows fit in the cache
    for start in range(0, len(columns), _WIDEST):
        stop = min(start + _WIDEST, len(columns))
        rights = [_rows(term.basis, columns[start:stop]) for term in terms]
        points, factors = (
            _rows(positions, columns[start:stop]),
            time_factors(in_time, lags, start, stop),
        )
        for top in range(0, min(len(rows), stop) if upper else len(rows), height):
            down, skip = slice(top, top + height), max(0, top - start) if upper else 0
            apart = distances(_rows(positions, rows[down]), points[skip:])
            cells = rows[down], lags.steps[down], columns[start + skip : stop]
            for m in range(len(terms)):
                panel = lefts[m][down], rights[m][skip:], apart, factors[m]
                _add_term(terms[m], *panel, *cells, out[m % len(out), down], start + skip)


@compiled
def _add_term(
    term: Term,
    left: Floats,
    right: Floats,
    apart: Floats,
    in_time: Floats,
    rows: Ints,
    steps: Ints,
    columns: Ints,
    out: Floats,
    first: int,
) -> None:
    """The formula, for one term on one panel. It is added to `out` from the column `first` on."""
    real = out.dtype.type
    taper, constant, single = term.taper, real(term.constant), left.shape[1] == 1
    # The Gram matrix of one column is a multiple of that column in every row.
    gram = right.reshape(1, -1) if single else left @ right.T
    at, skip, width = (
        np.uintp(first),
        np.uintp(in_time.shape[1] - len(columns)),
        np.uintp(len(columns)),
    )
    for i in range(len(rows)):
        line, scale, step = (0, left[i, 0], steps[i]) if single else (i, real(1), steps[i])
        if taper.length == 0:
            for j in range(width):
                spatial = (constant + scale * gram[line, j]) * real(columns[j] == rows[i])
                out[i, at + j] += spatial * in_time[step, skip + j]
        elif taper.length == np.inf:
            for j in range(width):
                out[i, at + j] += (constant + scale * gram[line, j]) * in_time[step, skip + j]
        else:
            for j in range(width):
                spatial = (constant + scale * gram[line, j]) * taper_at(apart[i, j], taper)
                out[i, at + j] += spatial * in_time[step, skip + j]


@compiled
def time_factors(in_time: Floats, lags: Lags, start: int, stop: int) -> Floats:
    """Each term's correlation in time between every step and some cells: (terms, steps, cells)."""
    out = np.empty((len(in_time), len(lags.between), stop - start), in_time.dtype)
    for term in range(len(in_time)):
        for step in range(len(lags.between)):
            for j, other in enumerate(lags.steps[start:stop]):
                out[term, step, j] = in_time[term, np.uintp(lags.between[step, np.uintp(other)])]
    return out


@compiled
def _rows(matrix: Floats, rows: Ints) -> Floats:
    """Several times faster than Numba's own indexing by an array."""
    out = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
    for i, row in enumerate(rows):
        for k in range(matrix.shape[1]):
            out[i, k] = matrix[np.uintp(row), k]
    return out


@compiled
def _mirror(matrices: Floats) -> None:
    """Copy each upper triangle onto the lower, in squares that stay in the cache."""
    for matrix in matrices:
        for left in range(0, len(matrix), 32):
            for i in range(left, len(matrix)):
                for j in range(left, min(left + 32, i)):
                    matrix[i, np.uintp(j)] = matrix[np.uintp(j), i]
