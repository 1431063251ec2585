"""Compiled loops that assemble and solve one small Gaussian conditioning problem."""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import cholesky, solve_triangular
from corrkernel._base.parallel import compiled

Layers = tuple[Floats, Floats, Floats, Floats]


@compiled
def gather(block: Floats, sites: Ints, observed: int) -> tuple[Floats, Floats, Floats]:
    """Of `block` at `sites`: the upper triangle among the first `observed`, the covariances
    from those to the rest, and the variances of the rest."""
    targets = sites[observed:]
    inner, cross = np.empty((observed, observed)), np.empty((observed, len(targets)))
    for i in range(observed):
        line = block[sites[i]]
        for j in range(i, observed):
            inner[i, j] = line[np.uintp(sites[j])]
        for j in range(len(targets)):
            cross[i, j] = line[np.uintp(targets[j])]
    return inner, cross, np.array([block[site, site] for site in targets])


@compiled
def gather_series(
    layers: Layers, lags: Floats, steps: Ints, sites: Ints, observed: int
) -> tuple[Floats, Floats, Floats]:
    """As `gather`, for the sum over layers of layer[x, y] · lag[t, t']."""
    wide, local, stationary, own = layers
    count = len(sites)
    inner, cross = np.empty((observed, observed)), np.empty((observed, count - observed))
    line = np.empty(count)
    for i in range(observed):
        x, t = sites[i], steps[i]
        first, second, third = wide[x], local[x], stationary[x]
        start = i
        while start < count:  # cells come in stretches of one step, which share their lags
            step, stop = steps[start], start + 1
            while stop < count and steps[stop] == step:
                stop += 1
            a, b, c = lags[0, t, step], lags[1, t, step], lags[2, t, step]
            same = lags[3, t, step] * own[x]
            for j in range(start, stop):
                y = sites[np.uintp(j)]
                at = np.uintp(y)
                line[np.uintp(j)] = a * first[at] + b * second[at] + c * third[at] + same * (x == y)
            start = stop
        for j in range(i, observed):
            inner[i, np.uintp(j)] = line[np.uintp(j)]
        for j in range(count - observed):
            cross[i, j] = line[np.uintp(observed + j)]
    prior = [wide[x, x] + local[x, x] + stationary[x, x] + own[x] for x in sites[observed:]]
    return inner, cross, np.array(prior)


@compiled
def factorise(inner: Floats, noise: Floats) -> Floats:
    """U with UᵀU = inner + diag(noise), adding the least jitter that rounding calls for."""
    jitter = 0.0
    for _ in range(8):
        upper = inner.copy()
        for i in range(len(noise)):
            upper[i, i] += noise[i] + jitter * inner[i, i]
        if cholesky(upper):
            return upper
        jitter = max(1e-13, 100 * jitter)
    raise ValueError("the kernel is not positive definite on the observed cells; add noise")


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
        return np.zeros((len(prior), white.shape[1])), variance
    solve_triangular(upper, cross, True)
    for line in cross:
        for j in range(len(line)):
            variance[j] -= line[j] * line[j]
    return cross.T @ white, np.maximum(variance, 1e-15 * prior)


@compiled
def solve_patch(
    inner: Floats, cross: Floats, prior: Floats, values: Floats, noise: Floats, spread: bool
) -> tuple[Floats, Floats, Floats]:
    """Means (signals, targets), variances if `spread`, and each signal's yᵀK⁻¹y.

    `values` has shape (signals, observed).
    """
    upper = factorise(inner, noise)
    white = whiten(upper, np.ascontiguousarray(values.T))
    squares = (white**2).sum(axis=0)
    if spread or not cross.size:
        mean, variance = condition(upper, white, cross, prior)
        return mean.T, variance, squares
    solve_triangular(upper, white, False)
    return (cross.T @ white).T, prior, squares
