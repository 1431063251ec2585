"""The mean and covariance of many gappy signals over few sites, by expectation-maximisation."""

from functools import partial

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.lapack import solve_triangular
from corrkernel._base.parallel import compiled, thread_map
from corrkernel._base.progress import track
from corrkernel._solve.systems import factorise, gather

_PARTS = 8  # of the signals, for the threads; fixed, so that sums do not depend on the machine


def iterate(
    values: Floats, seen: Bools, mean: Floats, covariance: Floats, ridge: float, rounds: int
) -> tuple[Floats, Floats]:
    """Improve a mean and covariance C. Each E step solves with K = C + ridge · I."""
    parts = np.array_split(np.arange(len(values)), _PARTS)
    count = seen.any(axis=1).sum()
    for _ in track(range(rounds), "Learning from gaps", rounds):
        found = list(thread_map(partial(_expect, covariance, ridge, values - mean, seen), parts))
        alpha = np.vstack([part[0] for part in found])
        precision = sum(part[1] for part in found)
        # E[f] = C α, and E[f fᵀ] = C α αᵀ C + (C − C K⁻¹ C). The bracket is the conditional
        # covariance, without which filled cells would seem certain.
        shift = covariance @ alpha.sum(axis=0) / count
        change = covariance @ ((alpha.T @ alpha - precision) / count) @ covariance
        mean = mean + shift
        covariance = covariance + (change + change.T) / 2 - np.outer(shift, shift)
    return mean, covariance


@compiled
def _expect(
    covariance: Floats, ridge: float, anomalies: Floats, seen: Bools, rows: Ints
) -> tuple[Floats, Floats]:
    """K⁻¹y for each signal and the sum of K⁻¹, both on the observed sites and zero elsewhere."""
    alpha, precision = np.zeros((len(rows), len(covariance))), np.zeros_like(covariance)
    for number, row in enumerate(rows):
        sites = np.flatnonzero(seen[row])
        if not len(sites):
            continue
        upper = factorise(gather(covariance, sites, len(sites))[0], np.full(len(sites), ridge))
        root = np.eye(len(sites))
        solve_triangular(upper, root, True)
        inverse = root.T @ root
        for i, site in enumerate(sites):
            for j, other in enumerate(sites):
                precision[site, other] += inverse[i, j]
                alpha[number, site] += inverse[i, j] * anomalies[row, other]
    return alpha, precision
