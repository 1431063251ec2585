"""Signals from readings that are weighted sums of sites: y = H f + noise.

A reading between sites, a block average and a sample of a lattice differ only in their rows of H.

    mean = K Hᵀ (H K Hᵀ + diag(noise))⁻¹ y

K includes γ, since that is part of a site's value. With few readings the solve is exact; with
many it is a blend of tiles, as for gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._prior import transforms
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._prior.moments import Moments
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.fitted import Calibrated, Filled, Fitted
from corrkernel._solve.predictor import Predictor
from corrkernel._solve.systems import condition, factorise, whiten
from corrkernel._solve.task import Estimate, Posterior, Task, emptiness, misfit
from corrkernel._solve.tiling import Space, Tiling, walk

_EXACT_READINGS = 2000  # one solve takes this many readings,
_EXACT_SITES = 12_000  # if they touch no more sites than this
_TILE_READINGS = 300
_TILE_SITES = 3000  # that the readings of a tile touch, unless that would leave it very few
_BLOCK_ENTRIES = 2**21


def least_noise(prior: Floats) -> Floats:
    """The variance that keeps more readings than the kernel's rank well posed."""
    return np.asarray(1e-10 * (prior + 1e-6 * prior.mean()))


class Readings(NamedTuple):
    """Readings of some signals that share their places and noise, in transformed units."""

    signals: Ints
    operator: csr_array  # H: (readings, sites), with rows that sum to one
    values: Floats  # (signals, readings)
    noise: Floats  # (readings,): variances


def by_pattern(
    operator: csr_array, signal: Ints, place: Ints, values: Floats, noise: Floats
) -> list[Readings]:
    """Group a long table that is sorted by signal. Each `place` is a row of `operator`."""
    groups: dict[bytes, list[Ints]] = {}
    for rows in np.split(np.arange(len(signal)), np.flatnonzero(np.diff(signal)) + 1):
        groups.setdefault(place[rows].tobytes() + noise[rows].tobytes(), []).append(rows)
    return [
        Readings(signal[rows[:, 0]], operator[place[rows[0]]], values[rows], noise[rows[0]])
        for rows in map(np.array, groups.values())
    ]


def observe(
    fitted: Fitted, groups: Sequence[Readings], task: Task, averages: bool = False
) -> Filled:
    """Fill a `task` whose seen cells are the readings of single sites among the `groups`.

    Signals without readings get the prior. If `averages`, the operators act in the user's units and
    not under the model's transform.
    """
    count, size = task.seen.shape
    silent = np.setdiff1d(np.arange(count), np.concatenate([g.signals for g in groups]))
    if len(silent):
        nothing = csr_array((0, size)), np.empty((len(silent), 0)), np.empty(0)
        groups = [*groups, Readings(silent, *nothing)]
    calibration = fitted.alone.calibration
    if averages:  # to move the centres would undo the averages that were given
        calibration = replace(calibration, shifts=0 * calibration.shifts)
    predictor = ObservingPredictor(fitted, groups, fitted.transform if averages else "none")
    return fitted.fill_with(Calibrated(predictor, calibration), task, "Rebuilding")


@dataclass(frozen=True, eq=False)
class ObservingPredictor(Predictor):
    """The predictor of lone signals, conditioned on these readings and not on a task's cells."""

    fitted: Fitted
    groups: Sequence[Readings]
    transform: str  # which is undone before the operators act

    def unexplained(self, extra: Floats, found: Estimate) -> Floats:
        """A reading that touches a site tells of that variance too."""
        return np.asarray(np.clip(found.variance, 0, extra))

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        solver, level = _Solver(self.fitted, moments.spectrum), moments.mean.level
        out, empty = Posterior.zeros(1, *task.seen.shape), np.empty(len(task.seen))
        inner = label if len(self.groups) == 1 else ""

        def solve(group: Readings) -> Posterior:
            anomalies = group._replace(values=group.values - group.operator @ level)
            if self.transform == "none":
                return solver.solve(anomalies, inner)
            return solver.solve_averages(anomalies, self.transform, level, inner)

        solved = thread_map(solve, self.groups, "" if inner else label)
        for (signals, operator, _, _), found in zip(self.groups, solved, strict=True):
            out.blend(signals[:, None], np.arange(len(level)), found, 1.0)
            # A reading tells as much as one site does, however many sites it touches.
            observed = min(operator.shape[0], len(np.unique(operator.indices)))
            empty[signals] = emptiness(np.asarray(observed / len(level)))
        fields = level + out.mean[0], out.variance, solver.prior, out.misfit, empty[:, None]
        return Estimate(*(np.broadcast_to(field, task.seen.shape)[task.wanted] for field in fields))

    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        """By Matheron's rule, with draws from the prior that the operators read."""
        solver, size = _Solver(self.fitted, spectrum), task.seen.shape[1]
        out = np.stack([self.fitted.lone.draw(solver.kernel, task, rng) for _ in range(count)])
        out += np.sqrt(solver.nugget) * rng.standard_normal(out.shape)
        for group in self.groups:
            values = out[:, group.signals].reshape(-1, size) @ group.operator.T
            values += np.sqrt(group.noise) * rng.standard_normal(values.shape)
            found = solver.solve(group._replace(values=values))
            out[:, group.signals] -= found.mean.reshape(count, -1, size)
        return np.asarray(out[:, task.wanted])


class _Solver:
    """The kernel of lone signals under a spectrum, ready for readings of anomalies."""

    def __init__(self, fitted: Fitted, spectrum: Spectrum) -> None:
        self.kernel, nugget = fitted.lone.split(spectrum)
        prior = self.kernel.diagonal()
        self.nugget = nugget + least_noise(prior)
        self._noisy, self.prior = NoisyKernel(self.kernel, self.nugget), prior + self.nugget
        self._sites, self._positions = fitted.sites, fitted.places

    def solve_averages(
        self, readings: Readings, name: str, centre: Floats, label: str
    ) -> Posterior:
        """Averages are not linear under a transform: correct them by what the estimate implies."""
        operator, given = readings.operator, readings.values

        def implied(anomalies: Floats) -> Floats:
            averages = transforms.inverse(name, centre + anomalies) @ operator.T
            return np.asarray(transforms.forward(name, averages) - operator @ centre)

        first = self.solve(readings, label).mean[0]
        corrected = given - (implied(first) - first @ operator.T)
        found = self.solve(readings._replace(values=corrected), label)
        exact = readings.noise == 0
        for _ in range(4):  # what is left is small, and is spread evenly over each block
            found.mean[0] += ((given - implied(found.mean[0])) * exact) @ (operator > 0)
        return found

    def solve(self, readings: Readings, label: str = "") -> Posterior:
        """The posterior at every site."""
        operator, size = readings.operator, len(self.prior)
        count, out = len(readings.noise), Posterior.zeros(1, len(readings.values), size)
        if not count:
            return Posterior(out.mean, self.prior[None], out.misfit + 1)
        if count <= _EXACT_READINGS and len(np.unique(operator.indices)) <= _EXACT_SITES:
            return self._solve_at(readings, np.arange(size), label)
        width = operator.nnz / count
        neighbours = int(np.clip(_TILE_SITES / width, 24, _TILE_READINGS))
        tile_size = max(128, 2 ** int(np.log2(neighbours * width / 4)))
        tiling = Tiling.build(self._sites, self._positions, tile_size)
        places = np.ascontiguousarray(operator @ self._positions)
        near = Space(places, walk(places)).around(tiling.centres, np.ones(count, bool), neighbours)
        by_site = operator.T.tocsr()
        blocks = np.diff(by_site.indptr).max() == 1

        def solve(tile: int) -> Posterior:
            sites = tiling.tile(tile)[0]
            # Every block over the tile counts, or its average would not be kept.
            own = by_site[sites].indices if blocks else []
            taken = np.union1d(near[tile][near[tile] >= 0], own).astype(np.intp)
            part = operator[taken], readings.values[:, taken], readings.noise[taken]
            return self._solve_at(Readings(readings.signals, *part), sites)

        for tile, found in enumerate(thread_map(solve, range(len(tiling)), label)):
            sites, weights = tiling.tile(tile)
            out.blend(np.arange(len(readings.values))[:, None], sites, found, weights)
        return out

    def _solve_at(self, readings: Readings, targets: Ints, label: str = "") -> Posterior:
        """The exact posterior at some sites."""
        support = np.unique(readings.operator.indices).astype(np.intp)
        operator = readings.operator[:, support]
        step = max(64, min(2048, _BLOCK_ENTRIES // len(support)))

        def covariance(sites: Ints) -> Floats:
            """H K at `sites`."""
            return np.asarray(operator @ self._noisy.block(support, sites))

        def chunks(items: Ints) -> list[Ints]:
            return [items[at : at + step] for at in range(0, len(items), step)]

        known = np.hstack(list(thread_map(covariance, chunks(support), label)))
        inner = np.ascontiguousarray(operator @ known.T)
        upper = factorise(inner, readings.noise + 1e-13 * inner.diagonal())
        white = whiten(upper, np.ascontiguousarray(readings.values.T))
        mean, variance = np.empty((white.shape[1], len(targets))), np.empty(len(targets))
        touched = np.isin(targets, support)

        def solve(slots: Ints) -> None:
            sites = targets[slots]
            if touched[slots[0]]:
                cross = known.take(np.searchsorted(support, sites), axis=1)
            else:
                cross = covariance(sites)
            found, variance[slots] = condition(upper, white, cross, self.prior[sites])
            mean[:, slots] = found.T

        parts = chunks(np.flatnonzero(touched)) + chunks(np.flatnonzero(~touched))
        list(thread_map(solve, parts))
        fit = misfit((white**2).sum(axis=0), len(white))
        return Posterior(mean[None], variance[None], np.broadcast_to(fit[:, None], mean.shape))
