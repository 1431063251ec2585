"""The loss that tunes the localised kernel, and its gradient, on one patch of held-out cells.

With errors e and predicted variances v at the patch's targets, the loss is

    log mean(e²) + LIKELIHOOD · (log mean(e² / v) + mean(log v))

The first term is what users see; tuning weighs it by the patch's RMSE, since equal weights would
neglect the hard patches, and weights by the squared error would let a few of them decide all. The
second is the Gaussian likelihood at its best scale, which keeps the shape of the error bars true.
Neither depends on the overall scale of the kernel. A patch with few targets counts for less, as
the logarithm of a few errors is mostly noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import solve_triangular
from corrkernel._base.parallel import compiled
from corrkernel._prior.gradient import TermGradient, through_space, through_time
from corrkernel._prior.memory import Lags, correlations
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.terms import Terms, spatial_parts
from corrkernel._solve.systems import assemble, columns_of, eliminated, posterior

LIKELIHOOD = 0.3
_FULL_WEIGHT = 32  # targets, over all of a probe's signals


@dataclass(frozen=True, eq=False)
class Probe:
    """A patch with known answers, and a spectrum that was learned without them."""

    spectrum: Spectrum  # at the patch's own sites alone
    sites: Sites  # likewise
    cells: Ints  # the site of each cell; the first `observed` are given, the rest predicted
    observed: int
    values: Floats  # (cells, signals): anomalies
    noise: Floats  # (cells,): the variance that the user stated for each reading
    lags: Lags | None  # None if the cells are the sites, in order
    worth: Floats  # of each predicted cell's squared error, in the loss's first term
    regime: str


class ProbeScore(NamedTuple):
    """How a kernel did on a probe."""

    square_error: float  # mean(worth · e²)
    misfit: float  # mean(e² / v)
    loss: float
    gradient: Floats  # laid out as `KernelParameters.vector`


def score(parameters: KernelParameters, probe: Probe) -> ProbeScore:
    """The loss and its gradient."""
    cells, observed, lags = probe.cells, probe.observed, probe.lags or Lags.none(len(probe.cells))
    kernel, nugget = parameters.kernel(probe.spectrum, probe.sites)
    (square_error, misfit, loss), in_terms, in_lags, in_noise = _score_terms(
        kernel.terms,
        kernel.positions,
        kernel.in_time(lags),
        lags,
        probe.lags is None,
        cells,
        observed,
        nugget[cells] + probe.noise,
        probe.values,
        probe.worth,
        1e-24 * probe.sites.variance,
    )
    in_mixtures = np.zeros_like(kernel.mixtures)
    if probe.lags:
        in_mixtures = in_lags @ correlations(kernel.periods, lags.values).T
    in_nugget = np.bincount(cells, in_noise, kernel.size).astype(float)
    gradient = parameters.gradient(
        probe.spectrum, probe.sites, kernel, in_terms, in_nugget, in_mixtures
    )
    weight = min(1.0, probe.values[observed:].size / _FULL_WEIGHT)
    return ProbeScore(square_error, misfit, weight * loss, weight * gradient)


@compiled
def _score_terms(
    terms: Terms,
    positions: Floats,
    in_time: Floats,
    lags: Lags,
    lone: bool,
    cells: Ints,
    observed: int,
    noise: Floats,
    values: Floats,
    worth: Floats,
    least: float,
) -> tuple[tuple[float, float, float], list[TermGradient], Floats, Floats]:
    """The figures of `_loss`, and its gradient in the `terms`, in `in_time` and in the `noise`.

    It is one call, since threads would lose what they gain in handing each other the GIL.
    """
    parts = spatial_parts(terms, positions, np.arange(len(positions)))
    covariances = assemble(terms, positions, parts, cells, in_time, lags, observed)
    prior = noise[observed:].copy()
    for part in parts:
        for target, site in enumerate(cells[observed:]):
            prior[target] += part[site, site]
    square_error, misfit, loss, slope = _loss(
        covariances, prior, noise[:observed], values, worth, least
    )
    slopes, in_lags = slope.reshape(1, *slope.shape), np.zeros_like(in_time)
    if not lone:
        slopes, in_lags = through_time(slope, parts, in_time, lags, cells)
    in_terms = [
        through_space(terms[m], positions, parts[m], slopes[0 if lone else m])
        for m in range(len(terms))
    ]
    return (square_error, misfit, loss), in_terms, in_lags, np.diag(slope)


@compiled
def _loss(
    covariances: Floats, prior: Floats, noise: Floats, values: Floats, worth: Floats, least: float
) -> tuple[float, float, float, Floats]:
    """The fields of a `ProbeScore`, with the gradient in the covariance of all the cells."""
    observed, cells = covariances.shape
    upper = eliminated(covariances, cells, noise, values[:observed])
    cross = columns_of(upper, observed, cells)
    white = columns_of(upper, cells, cells + values.shape[1])
    mean, variance = posterior(white, cross, prior)
    error = values[observed:] - mean
    squares = (error**2).sum(axis=1) / error.shape[1] + least
    square_error, misfit = (worth * squares).mean(), (squares / variance).mean()
    loss = np.log(square_error) + LIKELIHOOD * (np.log(misfit) + np.log(variance).mean())
    in_squares = worth / square_error + LIKELIHOOD / misfit / variance
    in_error = error * (2 / error.size) * in_squares.reshape(-1, 1)
    in_variance = LIKELIHOOD / len(variance) * (1 - squares / variance / misfit) / variance

    # With B = [−A, I] for kriging weights A, and α = K⁻¹y: de = −B dK α and dv = diag(B dK Bᵀ).
    solve_triangular(upper, cross, False)
    solve_triangular(upper, white, False)
    residual = np.vstack((-cross, np.eye(len(variance))))
    alpha = np.vstack((white, np.zeros_like(error)))
    pull = residual @ (-in_error / 2)
    left, right = (
        np.hstack((residual * in_variance, pull, alpha)),
        np.hstack((residual, alpha, pull)),
    )
    return square_error, misfit, loss, left @ right.T
