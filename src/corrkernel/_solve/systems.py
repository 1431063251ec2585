"""Compiled loops that assemble and solve one small Gaussian conditioning problem.

    mean = K(·, X) (K(X, X) + diag(noise))⁻¹ y

This is the regularisation network of eq. 10 and 12, read as a Gaussian posterior (section 4).
The loops work in the precision of the covariances, single or double.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import cholesky, solve_triangular
from corrkernel._base.parallel import compiled
from corrkernel._prior.memory import Lags
from corrkernel._prior.terms import Terms, add_covariances, time_factors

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
    out = np.zeros((observed, len(sites)), in_time.dtype)
    if not len(formed):
        add_covariances(terms, positions, sites[:observed], sites, in_time, lags, True, out[None])
        return out
    factors = time_factors(in_time, lags, 0, len(sites))
    for i in range(observed):
        site, step = sites[i], lags.steps[i]
        for term in range(len(formed)):
            for j in range(np.uintp(i), np.uintp(len(sites))):
                out[i, j] += formed[term, site, np.uintp(sites[j])] * factors[term, step, j]
    return out


@compiled
def factorise(inner: Floats, noise: Floats) -> Floats:
    """U with UᵀU = inner + diag(noise), adding the least jitter that rounding calls for.

    Of `inner`, only the upper triangle of the first columns is read.
    """
    jitter, upper = 0.0, np.zeros((len(noise), len(noise)), inner.dtype)
    for _ in range(8):
        for i in range(len(noise)):
            line, source = upper[i, i:], inner[i, i:]
            for j in range(len(line)):
                line[j] = source[j]
            upper[i, i] += noise[i] + jitter * inner[i, i]
        if cholesky(upper):
            return upper
        jitter = max(1e-13, 100 * jitter)
    raise ValueError("the kernel is not positive definite on the observed cells; add noise")


@compiled
def to_targets(covariances: Floats) -> Floats:
    """The columns of what `assemble` gives that are not those of observed cells."""
    observed = len(covariances)
    cross = np.empty((observed, covariances.shape[1] - observed), covariances.dtype)
    for i in range(observed):
        line, source = cross[i], covariances[i, observed:]
        for j in range(len(line)):
            line[j] = source[j]
    return cross


@compiled
def whiten(upper: Floats, values: Floats) -> Floats:
    """U⁻ᵀ values, for values of shape (observed, signals)."""
    white = values.copy()
    solve_triangular(upper, white, True)
    return white


@compiled
def condition(upper: Floats, white: Floats, cross: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Posterior means (targets, signals) and variances. Overwrites `cross` with U⁻ᵀ cross."""
    variance = prior.copy()
    if not cross.size:
        return np.zeros((len(prior), white.shape[1]), white.dtype), variance
    solve_triangular(upper, cross, True)
    for line in cross:
        for j in range(len(line)):
            variance[j] -= line[j] * line[j]
    return cross.T @ white, np.maximum(variance, 1e-15 * prior)


@compiled
def solve_patch(
    covariances: Floats, prior: Floats, values: Floats, noise: Floats, variances: bool
) -> tuple[Floats, Floats, Floats]:
    """Means (signals, targets), their variances if asked, and each signal's yᵀK⁻¹y.

    `values` has shape (signals, observed).
    """
    upper, cross = factorise(covariances, noise), to_targets(covariances)
    white = whiten(upper, np.ascontiguousarray(values.T))
    squares = (white * white).sum(axis=0)
    if variances or not cross.size:
        mean, variance = condition(upper, white, cross, prior)
        return mean.T, variance, squares
    solve_triangular(upper, white, False)
    return (cross.T @ white).T, prior, squares
