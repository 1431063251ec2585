"""Solves by patches: each tile is conditioned on the observations around it, and they blend."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import compiled, single_blas, thread_map
from corrkernel._prior.memory import Lags
from corrkernel._prior.terms import SumKernel, Term, Terms
from corrkernel._solve.patches import Neighbourhood, Patch, Patches
from corrkernel._solve.systems import NOT_FORMED, assemble, solve_patch
from corrkernel._solve.task import Posterior, Problem, misfit
from corrkernel._solve.tiling import Tiling

_FORMED_SITES = 1500  # the most on which patches share the kernel's parts
_BATCH = 8, 48  # the fewest and the most patches in one task of the thread pool
_RANK_COST = 1 / 40  # of an entry of the kernel, for each component, beside 1 for the tapers
_LOOKUP_COST = 0.15  # of an entry of one part that is already formed
_NONE_FORMED = np.empty(0, np.intp), NOT_FORMED
# Single precision nearly halves the time. It rounds a covariance by about 1e-7 of the variance,
# which must be far below the noise.
_SINGLE_NOISE = 3e-5
_SITES_FOR_RANK = 16  # for each component; on fewer, forming the kernel's parts saves more


class _WorkingKernel(NamedTuple):
    """The terms of a kernel divided by a `unit` of variance, in the precision of the solves."""

    terms: Terms
    positions: Array
    unit: float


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
    times, numbers = (problem.times, problem.steps) if neighbourhood.window else (None, None)
    patches = Patches(tiling, neighbourhood, problem.seen[first], problem.wanted[first], numbers)
    prior, working = kernel.diagonal(), _working(kernel, problem, neighbourhood)
    real, unit = working.positions.dtype, working.unit
    # A part that is formed rounds in its own way. In single precision that would show, and a
    # step's result would depend on which other steps are filled with it.
    may_form = real == np.float64 or neighbourhood.run > 1

    @cache
    def in_run(run: int) -> tuple[Ints, Lags, Floats]:
        """What all the tiles of a run share: its steps, their lags, and the terms' correlations."""
        steps = np.sort(np.concatenate(patches.steps(run)))
        if times is None:
            return steps, Lags.none(1), np.ones((len(kernel.terms), 1), real)
        lags = Lags.of(times[steps])
        return steps, lags, kernel.in_time(lags).astype(real)

    def solve(batch: list[tuple[int, int]]) -> list[tuple[Ints, Ints, Posterior, Floats]]:
        cut, results = [patches.patch(*key) for key in batch], []
        union, formed = _formed(kernel, cut, times is not None) if may_form else _NONE_FORMED
        formed /= unit
        for (run, _), (steps, sites, given, weights) in zip(batch, cut, strict=True):
            # The signals of a group lie at the same distances from its first at every cell.
            rows = first[steps] + (groups[steps[0]] - first[steps[0]])[:, None]
            taken, lags, in_time = in_run(run)
            lags = Lags(lags.values, lags.between, lags.steps[taken.searchsorted(steps)])
            places = union.searchsorted(sites) if len(formed) else sites
            system = assemble(
                working.terms, working.positions, formed, places, in_time, lags, given
            )
            values = _values_at(problem.values, rows, sites[:given], unit**-0.5, system)
            mean, variance, squares = solve_patch(
                system,
                prior[sites[given:]] / unit,
                values,
                problem.noise[rows[0, :given], sites[:given]] / unit,
                neighbourhood.variances,
            )
            mean = mean.reshape(-1, len(rows), len(variance)) * np.float64(unit**0.5)
            part = Posterior(mean, variance * unit, misfit(squares[: len(rows), None], given))
            results.append((rows[:, given:], sites[given:], part, weights))
        return results

    with single_blas:  # even for one batch, since BLAS rounds otherwise on more threads
        for results in thread_map(solve, _batches(patches), label):
            for result in results:
                out.blend(*result)


@compiled
def _values_at(values: Floats, rows: Ints, sites: Ints, factor: float, like: Floats) -> Floats:
    """Those of all copies and signals at the first cells, times `factor`: (cells, all signals)."""
    out = np.empty((len(sites), len(values) * len(rows)), like.dtype)
    for copy in range(len(values)):
        for signal in range(len(rows)):
            for cell, site in enumerate(sites):
                out[cell, copy * len(rows) + signal] = (
                    factor * values[copy, rows[signal, cell], site]
                )
    return out


def _working(kernel: SumKernel, problem: Problem, neighbourhood: Neighbourhood) -> _WorkingKernel:
    """The kernel in single precision if that is worth it and safe, and else as it is."""
    prior, fewest = kernel.diagonal(), neighbourhood.single
    if neighbourhood.run == 1:  # such patches do without formed parts in single precision
        fewest = max(fewest, _SITES_FOR_RANK * len(kernel.terms[0].weights))
    if kernel.size < fewest or (problem.seen & (problem.noise < _SINGLE_NOISE * prior)).any():
        return _WorkingKernel(kernel.terms, kernel.positions, 1.0)
    unit = float(prior.mean()) or 1.0
    terms, last = [], None
    for basis, weights, taper, constant in kernel.terms:
        if basis is not last:  # terms that share a basis go on sharing it
            # The user's units may lie in either factor, and beyond the range of single precision.
            size, last = float(np.sqrt(np.vdot(basis, basis) / len(basis))) or 1.0, basis
            single: Any = np.multiply(basis, 1 / size, out=np.empty(basis.shape, np.float32))
        scaled: Any = (weights * size**2 / unit).astype(np.float32)
        terms.append(Term(single, scaled, taper, constant / unit))
    centred = kernel.positions - kernel.positions.mean(axis=0)
    return _WorkingKernel(tuple(terms), centred.astype(np.float32), unit)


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
