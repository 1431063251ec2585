"""Solves by patches: each tile is conditioned on the observations around it, and they blend."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import single_blas, thread_map
from corrkernel._prior.memory import Lags
from corrkernel._prior.terms import SumKernel, Term, Terms
from corrkernel._solve.batches import gathered, solve_patches
from corrkernel._solve.patches import Cut, Neighbourhood, Patches
from corrkernel._solve.systems import NOT_FORMED
from corrkernel._solve.task import Posterior, Problem, misfit
from corrkernel._solve.tiling import Tiling

_FORMED_SITES = 1500  # the most on which patches share the kernel's parts
_BATCH = 12, 48  # patches in one task of the thread pool: as many as it aims for, and the most
_HEAVY_SIGNALS = 48  # so many in one patch count as a further patch, for their estimates' memory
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
    signals, bounds = np.concatenate(groups), np.cumsum([0, *map(len, groups)])

    @cache
    def spacing(run: int) -> bytes:
        """The times of a run's steps from its first, which in an even series most runs share."""
        own = np.zeros(1) if times is None else times[patches.steps(run)]
        return np.asarray(own - own[0], float).tobytes()

    @cache
    def in_time(spaced: bytes) -> tuple[Floats, Lags]:
        """The terms' correlations at the lags between such steps, and those lags."""
        if times is None:
            return np.ones((len(kernel.terms), 1), real), Lags.none(neighbourhood.run)
        lags = Lags.of(np.frombuffer(spaced))
        return kernel.in_time(lags).astype(real), lags

    def solve(batch: list[tuple[int, int]]) -> list[tuple[Ints, Ints, Posterior, Floats]]:
        alike, results = defaultdict(list), []
        for run, tile in batch:
            alike[spacing(run)].append((run, tile))
        cuts = [patches.cut(keys) for keys in alike.values()]
        union, formed = _formed(kernel, cuts, times is not None) if may_form else _NONE_FORMED
        formed /= unit
        for cut, (correlations, lags) in zip(cuts, map(in_time, alike), strict=True):
            places = union.searchsorted(cut.sites) if len(formed) else cut.sites
            values, counts, rows, cells = gathered(problem.values, signals, bounds, cut)
            mean, variance, squares = solve_patches(
                (working.terms, working.positions, formed, places, correlations),
                lags._replace(steps=lags.steps[cut.slots]),
                cut,
                counts,
                (values * unit**-0.5).astype(real, copy=False),
                (len(problem.values), len(rows)),
                problem.noise[first[cut.steps], cut.sites] / unit,
                prior[cut.sites] / unit,
                neighbourhood.variances,
            )
            observed = cut.observed[cut.starts.searchsorted(cells, "right") - 1]
            part = Posterior(mean[:, None] * unit**0.5, variance * unit, misfit(squares, observed))
            results.append((rows, cut.sites[cells], part, cut.weights[cells]))
        return results

    with single_blas:  # even for one batch, since BLAS rounds otherwise on more threads
        for results in thread_map(solve, _batches(patches, max(map(len, groups))), label):
            for result in results:
                out.blend(*result)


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


def _batches(patches: Patches, signals: int) -> list[list[tuple[int, int]]]:
    """The (run, tile) of every patch, with those of one tile together, as they share sites.

    Tiles with few patches are joined, since each batch costs as much again in Python as a small
    patch does. `signals` is the most that share a patch.
    """
    alike: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for tile, run in np.argwhere(patches.needed.T).tolist():
        alike.setdefault((tile, run // _BATCH[1]), []).append((run, tile))
    batches, room = list[list[tuple[int, int]]](), _BATCH[0] // (1 + signals // _HEAVY_SIGNALS)
    for keys in alike.values():
        if not batches or len(batches[-1]) + len(keys) > room:
            batches.append([])
        batches[-1] += keys
    return batches


def _formed(kernel: SumKernel, cuts: Sequence[Cut], in_time: bool) -> tuple[Ints, Floats]:
    """The sites that the patches touch, and the kernel's parts there if forming them saves work.

    Lone signals need only the sum of the parts.
    """
    touched = np.sort(np.concatenate([cut.sites for cut in cuts]))
    union = touched[np.diff(touched, prepend=-1) > 0]  # several times faster than `np.unique`
    entries = sum(cut.observed @ (np.diff(cut.starts) - cut.observed / 2) for cut in cuts)
    cost = 1 + _RANK_COST * len(kernel.terms[0].weights)
    lookups = entries * _LOOKUP_COST * (len(kernel.terms) if in_time else 1)
    if len(union) > _FORMED_SITES or cost * len(union) ** 2 + lookups > cost * entries:
        return union, NOT_FORMED
    return union, kernel.parts(union) if in_time else kernel.block(union, union)[None]
