"""Solves by patches: each tile is conditioned on the observations around it, and they blend."""

from collections.abc import Sequence

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._prior.memory import Lags
from corrkernel._prior.terms import SumKernel
from corrkernel._solve.patches import Neighbourhood, Patch, Patches
from corrkernel._solve.systems import NOT_FORMED, assemble, solve_patch
from corrkernel._solve.task import Posterior, Problem, misfit
from corrkernel._solve.tiling import Tiling

_FORMED_SITES = 1500  # the most on which patches share the kernel's parts
_BATCH = 8, 48  # the fewest and the most patches in one task of the thread pool
_RANK_COST = 1 / 40  # of an entry of the kernel, for each component, beside 1 for the tapers
_LOOKUP_COST = 0.15  # of an entry of one part that is already formed


def solve_locally(
    kernel: SumKernel,
    problem: Problem,
    groups: Sequence[Ints],
    tiling: Tiling,
    neighbourhood: Neighbourhood,
    out: Posterior,
    label: str = "",
) -> None:
    """Write into `out` the posterior of `groups` of signals, each of one pattern of gaps.

    With a window, every step of the series is a group of its own.
    """
    first = np.array([rows[0] for rows in groups])
    patches = Patches(tiling, neighbourhood, problem.seen[first], problem.wanted[first])
    times, prior = problem.times if neighbourhood.window else None, kernel.diagonal()

    def solve(batch: list[tuple[int, int]]) -> list[tuple[Ints, Ints, Posterior, Floats]]:
        cut, results = [patches.patch(*key) for key in batch], []
        union, formed = _formed(kernel, cut, times is not None)
        for steps, sites, given, weights in cut:
            # The signals of a group lie at the same distances from its first at every cell.
            rows = first[steps] + (groups[steps[0]] - first[steps[0]])[:, None]
            lags, in_time = Lags.none(len(sites)), np.ones((len(kernel.terms), 1))
            if times is not None:
                lags = Lags.of(times[steps])
                in_time = kernel.in_time(lags)
            places = np.searchsorted(union, sites) if len(formed) else sites
            system = assemble(kernel.terms, kernel.positions, formed, places, in_time, lags, given)
            values = np.concatenate(problem.values[:, rows[:, :given], sites[:given]])
            mean, variance, squares = solve_patch(
                system,
                prior[sites[given:]],
                np.ascontiguousarray(values),
                problem.noise[rows[0, :given], sites[:given]],
                neighbourhood.variances,
            )
            fit = misfit(squares[: len(rows), None], given)
            part = Posterior(mean.reshape(-1, len(rows), len(variance)), variance, fit)
            results.append((rows[:, given:], sites[given:], part, weights))
        return results

    for results in thread_map(solve, _batches(patches), label):
        for result in results:
            out.blend(*result)


def _batches(patches: Patches) -> list[list[tuple[int, int]]]:
    """The (run, tile) of every patch, with those of one tile together, as they share sites."""
    batches: dict[tuple[int, int], list[tuple[int, int]]] = {}
    tiles = max(1, _BATCH[0] // len(patches.needed))
    for tile, run in np.argwhere(patches.needed.T).tolist():
        batches.setdefault((tile // tiles, run // _BATCH[1]), []).append((run, tile))
    return list(batches.values())


def _formed(kernel: SumKernel, patches: Sequence[Patch], in_time: bool) -> tuple[Ints, Floats]:
    """The sites that the patches touch, and the kernel's parts there if forming them saves work.

    Lone signals need only the sum of the parts.
    """
    touched = np.sort(np.concatenate([patch.sites for patch in patches]))
    union = touched[np.diff(touched, prepend=-1) > 0]  # several times faster than `np.unique`
    entries = sum(patch.observed * (len(patch.sites) - patch.observed / 2) for patch in patches)
    cost = 1 + _RANK_COST * len(kernel.terms[0].weights)
    lookups = entries * _LOOKUP_COST * (len(kernel.terms) if in_time else 1)
    if len(union) > _FORMED_SITES or cost * len(union) ** 2 + lookups > cost * entries:
        return union, NOT_FORMED
    return union, kernel.parts(union) if in_time else kernel.block(union, union)[None]
