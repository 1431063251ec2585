"""Exact solves with a kernel of finite rank, K = F Fᵀ, in the space of its components."""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._prior.kernel import FactorKernel
from corrkernel._prior.spectrum import EPSILON
from corrkernel._solve.task import Posterior, Problem, misfit


def ridge(design: Floats, values: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """Minimise Σ (y − F w)² / noise + |w|² for each column y of `values`, by the SVD of F.

    This is eq. 10 with f = F w. Zero noise is the limit: least squares of least norm. Returns
    w; a matrix E such that the posterior covariance of w is I − E Eᵀ; and yᵀ(K + noise)⁻¹y.
    """
    level = noise.max(initial=0)
    # Only the ratios of the noises enter the SVD, so that all of them may be zero.
    scale = np.sqrt(np.maximum(noise / level, 1e-12)) if level else np.ones(len(noise))
    values = values / scale[:, None]
    left, singular, right = np.linalg.svd(design / scale[:, None], full_matrices=False)
    keep = singular > max(design.shape) * EPSILON * singular.max(initial=0)
    left, singular, right = left[:, keep], singular[keep], right[keep]
    along, total = left.T @ values, singular**2 + level
    squares = (along**2 / total[:, None]).sum(axis=0)
    if level:
        squares += ((values - left @ along) ** 2).sum(axis=0) / level
    weights = right.T @ (along * (singular / total)[:, None])
    return weights, right.T * (singular / np.sqrt(total)), squares


def solve_factor(kernel: FactorKernel, problem: Problem, label: str = "") -> Posterior:
    """The posterior of each signal under the kernel F Fᵀ."""
    out = Posterior.zeros(*problem.values.shape)
    factor, prior = kernel.factor, kernel.diagonal()

    def solve(rows: Ints) -> None:
        observed, targets = problem.seen[rows[0]].nonzero()[0], problem.wanted[rows[0]].nonzero()[0]
        values = np.concatenate(problem.values[:, rows[:, None], observed]).T
        weights, learned, squares = ridge(
            factor[observed], values, problem.noise[rows[0], observed]
        )
        there, cells = factor[targets], (rows[:, None], targets)
        out.mean[:, *cells] = (there @ weights).T.reshape(-1, len(rows), len(targets))
        variance = prior[targets] - ((there @ learned) ** 2).sum(axis=1)
        out.variance[cells] = np.maximum(variance, 1e-12 * prior[targets])
        out.misfit[cells] = misfit(squares[: len(rows), None], len(observed))

    for _ in thread_map(solve, problem.patterns(), label):
        pass
    return out
