"""The regularisation network of eq. 10 and 12, read as a Gaussian posterior (section 4).

    mean = K(·, X) (K(X, X) + diag(noise))⁻¹ y

Signals that share a gap pattern share one factorisation. With few observations the solve is
exact; with many, or with neighbouring steps, it is a blend of local patches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._prior.kernel import Kernel
from corrkernel._prior.localised import LocalisedKernel
from corrkernel._solve.patches import Patch, Patches, Reach
from corrkernel._solve.systems import (
    condition,
    factorise,
    gather,
    gather_series,
    solve_patch,
    whiten,
)
from corrkernel._solve.thin_patches import is_thin, thin_system
from corrkernel._solve.tiling import Tiling

_CHUNK = 512  # targets per block of an exact solve
_SHARED_SITES = 1500  # the largest kernel block that patches share
_BATCH = 64  # patches per task of the thread pool


@dataclass(frozen=True, eq=False)
class Problem:
    """What was observed, and what is wanted. The last two axes are (signals, sites)."""

    values: Floats  # (copies, signals, sites): anomalies; every copy has the same gaps
    seen: Bools
    wanted: Bools
    noise: Floats  # variance of each observation, beyond the kernel's own diagonal

    def patterns(self) -> list[Ints]:
        """The signals with anything wanted, in groups that can share a factorisation."""
        groups: dict[tuple[bytes, int], list[int]] = {}
        for row in np.flatnonzero(self.wanted.any(axis=1)).tolist():
            cells = np.packbits([self.seen[row], self.wanted[row]]).tobytes()
            noise = hash(self.noise[row, self.seen[row]].tobytes())
            groups.setdefault((cells, noise), []).append(row)
        return [np.array(rows) for rows in groups.values()]


class Posterior(NamedTuple):
    """Estimates at the wanted cells, and zero elsewhere."""

    mean: Floats  # (copies, signals, sites)
    variance: Floats  # (signals, sites)
    misfit: Floats  # (signals, sites): yᵀK⁻¹y / n around the cell; near 1 if the kernel fits

    @classmethod
    def zeros(cls, problem: Problem) -> "Posterior":
        shape = problem.seen.shape
        return cls(np.zeros(problem.values.shape), np.zeros(shape), np.zeros(shape))


def misfit(squares: Floats, observed: int) -> Floats:
    """The mean of `observed` squared innovations, drawn toward one when they are few."""
    return (squares + 2) / (observed + 2)


def solve_alone(
    kernel: Kernel,
    problem: Problem,
    tiling: Tiling,
    reach: Reach,
    label: str = "",
) -> Posterior:
    """The posterior of each signal, given its own observations."""
    out = Posterior.zeros(problem)
    groups = problem.patterns()
    few = [rows for rows in groups if problem.seen[rows[0]].sum() <= reach.exact]
    many = [rows for rows in groups if problem.seen[rows[0]].sum() > reach.exact]
    if len(few) > 8 and kernel.size <= 2 * _SHARED_SITES:
        kernel = kernel.densified()
    for _ in thread_map(lambda rows: _solve_exactly(kernel, problem, rows, out), few, label):
        pass
    if many:
        _solve_tiles(kernel, problem, many, tiling, reach, out, label)
    return out


def solve_series(
    kernel: LocalisedKernel,
    problem: Problem,
    times: Floats,
    tiling: Tiling,
    reach: Reach,
    label: str = "",
) -> Posterior:
    """The posterior of each signal, given neighbouring steps too. `times` increase, in steps."""
    out = Posterior.zeros(problem)
    patches, thin = Patches(tiling, reach, problem.seen, problem.wanted), is_thin(kernel)

    def solve(batch: list[tuple[int, int]]) -> list[tuple[Patch, Floats, Floats, Floats]]:
        results = []
        cut = [patches.patch(*key) for key in batch]
        union = None if thin else _shared_sites(cut)
        shared = None if union is None else kernel.layers(union)
        for patch in cut:
            if thin:
                system = thin_system(kernel, patch, times)
            else:
                sites = np.unique(patch.sites) if union is None else union
                steps, local = np.unique(patch.steps, return_inverse=True)
                system = gather_series(
                    shared or kernel.layers(sites),
                    kernel.lags(times[steps]),
                    local,
                    np.searchsorted(sites, patch.sites),
                    patch.observed,
                )
            cells = patch.steps[: patch.observed], patch.sites[: patch.observed]
            values, noise = np.ascontiguousarray(problem.values[:, *cells]), problem.noise[cells]
            results.append((patch, *solve_patch(*system, values, noise, reach.spread)))
        return results

    for results in thread_map(solve, _batches(patches, _BATCH // 4), label):
        for patch, mean, variance, squares in results:
            cells = patch.steps[patch.observed :], patch.sites[patch.observed :]
            out.mean[:, *cells] += mean * patch.weights
            out.variance[cells] += variance * patch.weights
            out.misfit[cells] += misfit(squares[0], patch.observed) * patch.weights
    return out


def _solve_exactly(kernel: Kernel, problem: Problem, rows: Ints, out: Posterior) -> None:
    observed, targets = np.flatnonzero(problem.seen[rows[0]]), problem.wanted[rows[0]].nonzero()[0]
    upper = factorise(kernel.block(observed, observed), problem.noise[rows[0], observed])
    values = problem.values[:, rows[:, None], observed]
    white = whiten(upper, np.ascontiguousarray(np.concatenate(values).T))
    fit = misfit((white[:, : len(rows)] ** 2).sum(axis=0), len(observed))
    prior = kernel.diagonal()

    def solve(at: int) -> None:
        part = targets[at : at + _CHUNK]
        mean, variance = condition(upper, white, kernel.block(observed, part), prior[part])
        out.mean[:, rows[:, None], part] = mean.T.reshape(-1, len(rows), len(part))
        out.variance[rows[:, None], part] = variance
        out.misfit[rows[:, None], part] = fit[:, None]

    for _ in thread_map(solve, range(0, len(targets), _CHUNK)):
        pass


def _solve_tiles(
    kernel: Kernel,
    problem: Problem,
    groups: list[Ints],
    tiling: Tiling,
    reach: Reach,
    out: Posterior,
    label: str,
) -> None:
    first = [rows[0] for rows in groups]
    patches = Patches(tiling, reach, problem.seen[first], problem.wanted[first])
    prior, thin = kernel.diagonal(), is_thin(kernel)

    def solve(batch: list[tuple[int, int]]) -> list[tuple[Patch, Floats, Floats, Floats]]:
        results = []
        cut = [patches.patch(*key) for key in batch]
        union = None if thin else _shared_sites(cut)
        block = None if union is None else kernel.block(union, union)
        for patch in cut:
            rows = groups[patch.steps[0]]
            observed, targets = patch.sites[: patch.observed], patch.sites[patch.observed :]
            if thin:
                system = thin_system(kernel, patch)
            elif union is None or block is None:
                inner, cross = kernel.block(observed, observed), kernel.block(observed, targets)
                system = inner, cross, prior[targets]
            else:
                system = gather(block, np.searchsorted(union, patch.sites), patch.observed)
            values = problem.values[:, rows[:, None], observed].reshape(-1, len(observed)).copy()
            noise = problem.noise[rows[0], observed]
            results.append((patch, *solve_patch(*system, values, noise, reach.spread)))
        return results

    for results in thread_map(solve, _batches(patches, _BATCH), label):
        for patch, mean, variance, squares in results:
            rows = groups[patch.steps[0]]
            cells = rows[:, None], patch.sites[patch.observed :]
            out.mean[:, *cells] += mean.reshape(-1, len(rows), len(variance)) * patch.weights
            out.variance[cells] += variance * patch.weights
            out.misfit[cells] += misfit(squares[: len(rows), None], patch.observed) * patch.weights


def _batches(patches: Patches, size: int) -> list[list[tuple[int, int]]]:
    """The (run, tile) of every patch, with those of one tile together, as they share sites."""
    keys = [(run, tile) for tile, run in np.argwhere(patches.needed.T).tolist()]
    runs = len(patches.needed)
    if runs < 8:
        return [keys[at : at + 8] for at in range(0, len(keys), 8)]
    batches: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for run, tile in keys:
        batches.setdefault((tile, run // size), []).append((run, tile))
    return list(batches.values())


def _shared_sites(patches: Sequence[Patch]) -> Ints | None:
    """The sites that the patches touch, if one block of the kernel on them beats one apiece."""
    sites = np.concatenate([patch.sites for patch in patches])
    union = np.unique(sites)
    apiece = sum(min(len(patch.sites), len(union)) ** 2 for patch in patches)
    return union if len(union) <= _SHARED_SITES and 1.5 * len(union) ** 2 <= apiece else None
