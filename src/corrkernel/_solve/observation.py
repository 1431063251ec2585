"""Signals from readings that are weighted sums of sites: y = H f + noise.

A reading between sites, a block average and a sample of a lattice differ only in their rows of H.

    mean = K Hᵀ (H K Hᵀ + diag(noise))⁻¹ y

K includes γ, since that is part of a site's value. With few readings the solve is exact; with
many it is a blend of tiles, as for gaps.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._prior import transforms
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._solve.fitted import Filled, Fitted
from corrkernel._solve.systems import condition, factorise, whiten
from corrkernel._solve.task import Estimate, Posterior, Task, emptiness, misfit
from corrkernel._solve.tiling import Tiling, walk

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


class Observer:
    """A model, ready to be conditioned on readings."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, predictor = fitted, fitted.alone.predictor
        self._kernel, nugget = predictor.split(fitted.spectrum)
        prior = self._kernel.diagonal()
        self._nugget = nugget + least_noise(prior)
        self._noisy, self._prior = NoisyKernel(self._kernel, self._nugget), prior + self._nugget
        self._positions = fitted.places
        self._tiling: Tiling | None = None  # held, so that later solves share it

    def fill(self, groups: Sequence[Readings], wanted: Bools, averages: bool = False) -> Filled:
        """Estimate the `wanted` cells of (signals, sites). Signals without readings get the prior.

        If `averages`, the operator acts in the user's units and not under the model's transform.
        """
        level, calibration = self._fitted.mean.level, self._fitted.alone.calibration
        count, size = wanted.shape
        silent = np.setdiff1d(np.arange(count), np.concatenate([g.signals for g in groups]))
        if len(silent):
            nothing = csr_array((0, size)), np.empty((len(silent), 0)), np.empty(0)
            groups = [*groups, Readings(silent, *nothing)]
        mean, std, ratio = np.zeros((3, count, size))
        misfit_ratio, extra = np.full(count, np.nan), self._fitted.sites.extra
        curved, label = averages and self._fitted.transform != "none", "Rebuilding"

        def estimate(group: Readings) -> None:
            solve = self._solve_averages if curved else self._solve
            anomalies = group.values - group.operator @ level
            found = solve(group._replace(values=anomalies), label * (len(groups) == 1))
            root = np.sqrt(np.maximum(found.variance[0], 1e-300))
            # A reading tells as much as one site does, however many sites it touches.
            observed = min(group.operator.shape[0], len(np.unique(group.operator.indices)))
            empty = emptiness(np.full(size, observed / size))
            for row, field, fit in zip(group.signals, found.mean[0], found.misfit, strict=True):
                cells = Estimate(level + field, root**2, self._prior, fit, empty)
                # To move the centres would undo the averages that were given.
                mean[row] = cells.mean if averages else calibration.centre(cells)
                std[row] = np.maximum(calibration.std(cells), np.minimum(np.sqrt(extra), root))
                ratio[row], misfit_ratio[row] = (
                    std[row] / root,
                    fit.mean() / calibration.high_misfit,
                )

        list(thread_map(estimate, groups, label * (len(groups) > 1)))
        calibrations = [(np.arange(count), calibration)]
        errors = partial(self._errors, groups, ratio * wanted)
        return Filled(mean * wanted, std * wanted, calibrations, misfit_ratio, errors)

    def _errors(
        self, groups: Sequence[Readings], ratio: Floats, draws: int, rng: np.random.Generator
    ) -> Floats:
        """Matheron's rule, as in `Predictor.errors`, scaled by `ratio`."""
        predictor, size = self._fitted.alone.predictor, ratio.shape[1]
        task = Task(ratio, ratio == 0, ratio > 0)
        out = np.stack([predictor.draw(self._kernel, task, rng) for _ in range(draws)])
        out += np.sqrt(self._nugget) * rng.standard_normal(out.shape)
        for group in groups:
            values = out[:, group.signals].reshape(-1, size) @ group.operator.T
            values += np.sqrt(group.noise) * rng.standard_normal(values.shape)
            found = self._solve(group._replace(values=values))
            out[:, group.signals] -= found.mean.reshape(draws, -1, size)
        return np.asarray(out * ratio)

    def interpolation_variance(self, operator: csr_array) -> Floats:
        """How far the signal between sites may be from its interpolation by each row.

        The model knows nothing between its sites, but it knows how well its neighbours predict
        the nearest site. That error is scaled to the point as under a linear variogram.
        """
        positions, mean = self._positions, self._fitted.mean.level
        tree, out = cKDTree(positions), np.zeros(operator.shape[0])
        flat = int((np.ptp(positions, axis=0) > 0).sum()) == 1
        ranks = np.arange(min(3 if flat else 5, len(positions))) + 1

        def apart(sites: Ints) -> Floats:
            return np.asarray(np.linalg.norm(positions[sites, None] - positions[sites], axis=-1))

        @cache
        def slope(site: int) -> float:
            distance, near = tree.query(positions[site], ranks)
            near, weights = np.append(site, near[distance > 0]), distance[distance > 0] ** -1.0
            if len(near) == 1:
                return 0.0
            contrast = np.append(-1, weights / weights.sum())
            squared = contrast @ self._noisy.block(near, near) @ contrast
            squared += (contrast @ mean[near]) ** 2
            return float(max(squared, 0.0) / -(contrast @ apart(near) @ contrast))

        for row in np.flatnonzero(np.diff(operator.indptr) > 1):
            span = slice(*operator.indptr[row : row + 2])
            sites, weights = operator.indices[span], operator.data[span]
            site = int(sites[weights.argmax()])
            # Two instruments a step apart differ by γ, however small the step.
            out[row] = self._nugget[site] + slope(site) * (weights @ apart(sites) @ weights)
        return out

    def _solve_averages(self, readings: Readings, label: str) -> Posterior:
        """Averages are not linear under a transform: correct them by what the estimate implies."""
        name, centre = self._fitted.transform, self._fitted.mean.level
        operator, given = readings.operator, readings.values

        def implied(anomalies: Floats) -> Floats:
            averages = transforms.inverse(name, centre + anomalies) @ operator.T
            return np.asarray(transforms.forward(name, averages) - operator @ centre)

        first = self._solve(readings, label).mean[0]
        corrected = given - (implied(first) - first @ operator.T)
        found = self._solve(readings._replace(values=corrected), label)
        exact = readings.noise == 0
        for _ in range(4):  # what is left is small, and is spread evenly over each block
            found.mean[0] += ((given - implied(found.mean[0])) * exact) @ (operator > 0)
        return found

    def _solve(self, readings: Readings, label: str = "") -> Posterior:
        """The posterior for readings of anomalies."""
        operator, size = readings.operator, len(self._prior)
        count, out = len(readings.noise), Posterior.zeros(1, len(readings.values), size)
        if not count:
            return Posterior(out.mean, self._prior[None], out.misfit + 1)
        if count <= _EXACT_READINGS and len(np.unique(operator.indices)) <= _EXACT_SITES:
            return self._solve_at(readings, np.arange(size), label)
        width = operator.nnz / count
        neighbours = int(np.clip(_TILE_SITES / width, 24, _TILE_READINGS))
        tile_size = max(128, 2 ** int(np.log2(neighbours * width / 4)))
        tiling = self._tiling = Tiling.build(self._positions, tile_size, self._fitted.sites.ranks)
        places = np.ascontiguousarray(operator @ self._positions)
        around = replace(tiling, positions=places, order=walk(places))
        near = around.neighbours(np.ones(count, bool), neighbours, np.arange(len(tiling)))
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
            found, variance[slots] = condition(upper, white, cross, self._prior[sites])
            mean[:, slots] = found.T

        parts = chunks(np.flatnonzero(touched)) + chunks(np.flatnonzero(~touched))
        list(thread_map(solve, parts))
        fit = misfit((white**2).sum(axis=0), len(white))
        return Posterior(mean[None], variance[None], np.broadcast_to(fit[:, None], mean.shape))
