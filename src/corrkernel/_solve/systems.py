"""Compiled loops that assemble and solve one small Gaussian conditioning problem.

    mean = K(·, X) (K(X, X) + diag(noise))⁻¹ y

This is the regularisation network of eq. 10 and 12, read as a Gaussian posterior (section 4).
The loops work in the precision of the covariances, single or double.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lanes import padded
from corrkernel._base.lapack import solve_triangular
from corrkernel._base.parallel import compiled
from corrkernel._base.tiles import TILE_ROWS, eliminate
from corrkernel._prior.memory import Lags
from corrkernel._prior.terms import Terms, time_factors, write_covariances

NOT_FORMED = np.empty((0, 0, 0))


@compiled
def assemble(
    terms: Terms,
    positions: Floats,
    formed: Floats,
    sites: Ints,
    in_time: Floats,
    lags: Lags,
    observed: int,
) -> Floats:
    """The covariances of the first `observed` cells with all, right of the diagonal at least.

    If spatial parts are already `formed`, `sites` index them. Otherwise they index the terms.
    """
    if not len(formed):
        out = np.empty((observed, len(sites)), in_time.dtype)
        sums = out.reshape(1, *out.shape)
        write_covariances(terms, positions, sites[:observed], sites, in_time, lags, True, sums)
        return out
    out = np.zeros((observed, len(sites)), in_time.dtype)
    factors = np.empty((len(in_time) * len(lags.between), len(sites)), in_time.dtype)
    time_factors(in_time, lags, 0, len(sites), factors)
    for i in range(observed):
        for term in range(len(formed)):
            site, row = sites[i], term * len(lags.between) + lags.steps[i]
            for j in range(np.uintp(i), np.uintp(len(sites))):
                out[i, j] += formed[term, site, np.uintp(sites[j])] * factors[row, j]
    return out


@compiled
def eliminated(covariances: Floats, columns: int, noise: Floats, values: Floats) -> Floats:
    """[U, U⁻ᵀ cross, U⁻ᵀ values] and some padding, where UᵀU = inner + diag(noise).

    The first `columns` of the `covariances` are [inner, cross], and only the upper triangle of
    inner is read. `values` has shape (observed, signals). U gets the least jitter that rounding
    calls for.
    """
    jitter, count, signals = 0.0, len(noise), values.shape[1]
    for _ in range(8):
        system = padded(count, max(columns + signals, count + TILE_ROWS), covariances)
        for i in range(count):
            line, source = system[i, i:], covariances[i, i:columns]
            for j in range(len(source)):
                line[j] = source[j]
            for j in range(signals):
                system[i, columns + j] = values[i, j]
            system[i, i] += noise[i] + jitter * covariances[i, i]
        if eliminate(system):
            return system
        jitter = max(1e-13, 100 * jitter)
    raise ValueError("the kernel is not positive definite on the observed cells; add noise")


@compiled
def factorise(inner: Floats, noise: Floats) -> Floats:
    """A matrix whose upper triangle is U, with UᵀU = inner + diag(noise)."""
    count = len(noise)
    return columns_of(eliminated(inner, count, noise, np.empty((count, 0), inner.dtype)), 0, count)


@compiled
def columns_of(matrix: Floats, start: int, stop: int) -> Floats:
    """A copy of matrix[:, start:stop], several times faster than Numba's own."""
    out = np.empty((len(matrix), stop - start), matrix.dtype)
    for i in range(len(matrix)):
        line, source = out[i], matrix[i, start:stop]
        for j in range(len(line)):
            line[j] = source[j]
    return out


@compiled
def whiten(upper: Floats, values: Floats) -> Floats:
    """U⁻ᵀ values, for values of shape (observed, signals)."""
    white = values.copy()
    solve_triangular(upper, white, True)
    return white


@compiled
def condition(upper: Floats, white: Floats, cross: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Posterior means (targets, signals) and variances. Overwrites `cross` with U⁻ᵀ cross."""
    solve_triangular(upper, cross, True)
    return posterior(white, cross, prior)


@compiled
def posterior(white: Floats, cross: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """As `condition`, from values and covariances that are both whitened."""
    variance = prior.copy()
    if not cross.size:
        return np.zeros((len(prior), white.shape[1]), white.dtype), variance
    for line in cross:
        for j in range(len(line)):
            variance[j] -= line[j] * line[j]
    return cross.T @ white, np.maximum(variance, 1e-15 * prior)


@compiled
def solve_patch(
    covariances: Floats, prior: Floats, values: Floats, noise: Floats, variances: bool
) -> tuple[Floats, Floats, Floats]:
    """Means (signals, targets), their variances if asked, and each signal's yᵀK⁻¹y.

    `values` has shape (observed, signals).
    """
    observed, cells = covariances.shape
    whitened = cells if variances or not covariances[:, observed:].size else observed
    system = eliminated(covariances, whitened, noise, values)
    white = columns_of(system, whitened, whitened + values.shape[1])
    squares = (white * white).sum(axis=0)
    if whitened == cells:
        mean, variance = posterior(white, columns_of(system, observed, cells), prior)
        return mean.T, variance, squares
    solve_triangular(system, white, False)
    return (columns_of(covariances, observed, cells).T @ white).T, prior, squares
