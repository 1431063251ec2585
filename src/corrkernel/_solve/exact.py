"""Exact solves for lone signals with few observations."""

from collections.abc import Sequence

import numpy as np

from corrkernel._base.arrays import Ints
from corrkernel._base.parallel import thread_map
from corrkernel._prior.kernel import Kernel
from corrkernel._solve.systems import condition, factorise, whiten
from corrkernel._solve.task import Posterior, Problem, misfit

_CHUNK = 512  # targets at a time
_DENSE_SITES = 4096  # the largest kernel that is formed whole, when that saves work


def solve_exactly(
    kernel: Kernel, problem: Problem, groups: Sequence[Ints], out: Posterior, label: str = ""
) -> None:
    """Write into `out` the posterior of `groups` of signals, each of one pattern of gaps."""
    first = [rows[0] for rows in groups]
    seen, wanted = problem.seen[first].sum(axis=1), problem.wanted[first].sum(axis=1)
    if kernel.size <= _DENSE_SITES and seen @ (seen + wanted) > 1.5 * kernel.size**2:
        kernel = kernel.densified()
    prior = kernel.diagonal()

    def solve(rows: Ints) -> None:
        observed, targets = problem.seen[rows[0]].nonzero()[0], problem.wanted[rows[0]].nonzero()[0]
        upper = factorise(kernel.block(observed, observed), problem.noise[rows[0], observed])
        values = problem.values[:, rows[:, None], observed]
        white = whiten(upper, np.ascontiguousarray(np.concatenate(values).T))
        fit = misfit((white[:, : len(rows), None] ** 2).sum(axis=0), len(observed))

        def estimate(sites: Ints) -> None:
            mean, variance = condition(upper, white, kernel.block(observed, sites), prior[sites])
            part = Posterior(mean.T.reshape(-1, len(rows), len(sites)), variance, fit)
            out.blend(rows[:, None], sites, part, 1.0)

        list(thread_map(estimate, np.array_split(targets, -(-len(targets) // _CHUNK))))

    list(thread_map(solve, groups, label))
