"""The chain rule through the kernel's formula, from a loss's gradient in the covariances."""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import multiply_triangular
from corrkernel._base.parallel import compiled
from corrkernel._prior.memory import Lags
from corrkernel._prior.taper import Taper, distances, log_taper_gradient, taper_at
from corrkernel._prior.terms import Term


class TermGradient(NamedTuple):
    """The gradient of a loss in what one term is made of."""

    weights: Floats  # in each log w
    constant: float  # in its logarithm
    scales: Floats  # in the logarithm of a factor on the variance at each site
    taper: Floats  # in log length, a and b
    axes: Floats  # in the logarithm of a factor on each axis of the positions


@compiled
def through_time(
    slope: Floats, parts: Floats, in_time: Floats, lags: Lags, sites: Ints
) -> tuple[Floats, Floats]:
    """Carry a gradient in the covariances of cells at `sites` back to `parts` and `in_time`.

    A row of the `slope` is spread by step and site, so that the sums run along whole rows.
    """
    in_parts, in_lags = np.zeros_like(parts), np.zeros_like(in_time)
    spread = np.empty((len(lags.between), parts.shape[1]))
    for i, here in enumerate(sites):
        spread[:] = 0.0
        for j in range(len(sites)):
            spread[np.uintp(lags.steps[j]), np.uintp(sites[j])] += slope[i, j]
        for step, lag in enumerate(lags.between[lags.steps[i]]):
            for term in range(len(parts)):
                factor, total = in_time[term, lag], 0.0
                for there in range(spread.shape[1]):
                    in_parts[term, here, there] += spread[step, there] * factor
                    total += spread[step, there] * parts[term, here, there]
                in_lags[term, lag] += total
    return in_parts, in_lags


@compiled
def through_space(term: Term, positions: Floats, part: Floats, slope: Floats) -> TermGradient:
    """Carry a symmetric gradient in a term's spatial `part`, on all sites, back to the term."""
    count, taper = len(positions), term.taper
    in_scales, in_taper, in_axes = np.zeros(count), np.zeros(3), np.zeros(positions.shape[1])
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += slope[i, j] * part[i, j]
        in_scales[i] = total
    if taper.length == 0:
        in_variances = np.diag(slope).copy()
        in_weights, in_constant = in_variances @ term.basis**2, in_variances.sum()
    else:
        in_gram = slope
        if taper.length < np.inf:
            in_gram, in_taper, in_axes = _through_taper(taper, positions, part, slope)
        in_weights, in_constant = _quadratic_forms(in_gram, term.basis)
    return TermGradient(
        in_weights * term.weights, in_constant * term.constant, in_scales, in_taper, in_axes
    )


@compiled
def _through_taper(
    taper: Taper, positions: Floats, part: Floats, slope: Floats
) -> tuple[Floats, Floats, Floats]:
    """The gradient in the upper triangle of the untapered part, in the taper, and in the axes."""
    by_axis, apart, in_gram = (
        positions.T.copy(),
        distances(positions, positions),
        np.empty_like(part),
    )
    in_length, in_a, in_b, in_axes = 0.0, 0.0, 0.0, np.zeros(len(by_axis))
    for i in range(len(part)):
        first, end = np.uintp(i), np.uintp(len(part))
        for j in range(first, end):
            distance, pull = apart[i, j], 2 * slope[i, j] * part[i, j]
            in_gram[i, j] = slope[i, j] * taper_at(distance, taper)
            by_distance, by_a, by_b = log_taper_gradient(distance, taper)
            in_length -= pull * by_distance
            in_a += pull * by_a
            in_b += pull * by_b
            apart[i, j] = pull * by_distance / (distance * distance + 1e-300)
        for axis in range(len(by_axis)):
            here, total = positions[i, axis], 0.0
            for j in range(first, end):
                total += apart[i, j] * (here - by_axis[axis, j]) ** 2
            in_axes[axis] += total
    return in_gram, np.array([in_length, in_a, in_b]), in_axes


@compiled
def _quadratic_forms(upper: Floats, basis: Floats) -> tuple[Floats, float]:
    """φᵀ S φ for each column φ of `basis` and for a column of ones, given the upper half of S."""
    forms, total, products = np.zeros(basis.shape[1]), 0.0, basis.copy()
    multiply_triangular(upper, products)
    for i in range(len(upper)):
        for k in range(len(forms)):
            forms[k] += (2 * products[i, k] - upper[i, i] * basis[i, k]) * basis[i, k]
        total += 2 * upper[i, i:].sum() - upper[i, i]
    return forms, total
