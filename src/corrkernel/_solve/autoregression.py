"""Time for long, evenly spaced series: a vector autoregression in each tile of sites.

With many steps the correlation between any two sites at any lag can be learned, so that weather
seen at one station foretells the next. A product of space and time cannot express that.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Floats, Ints, cells_of
from corrkernel._base.parallel import single_blas, thread_map
from corrkernel._prior.kernel import FactorKernel, Kernel, NoisyKernel
from corrkernel._prior.parameters import Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.kalman import Dynamics, smooth
from corrkernel._solve.predictor import GaussianPredictor
from corrkernel._solve.task import Posterior, Problem, Task

TAILS = 4.0  # degrees of freedom of the innovations' Student-t scale
_ODD_LAGS = 0.1  # the share that an even series may have, as where a logger's clock was set
_BLOCK = 1500  # steps smoothed at once


def is_even(times: Floats) -> bool:
    """Whether nearly all `times`, in steps, lie near whole numbers of steps apart."""
    lags = np.diff(times)
    whole = np.maximum(lags.round(), 1)
    return bool(np.sum(np.abs(lags - whole) > 0.2 * whole) <= _ODD_LAGS * len(lags))


def context(order: int) -> int:
    """The steps that are looked at on either side. Longer pauses count as this long."""
    return 90 + 5 * order


def lattice(times: Floats | None, order: int) -> Ints:
    """Each of some even times as a whole number of steps. A time between two steps adds a step."""
    assert times is not None
    return np.append(0, np.diff(times).round().clip(1, context(order)).cumsum()).astype(np.intp)


class DynamicTile(NamedTuple):
    """Some sites, their weights in the blend with other tiles, and how they move together."""

    sites: Ints
    weights: Floats
    dynamics: Dynamics


@dataclass(frozen=True, eq=False)
class AutoregressivePredictor(GaussianPredictor):
    """Predicts series whose times are even."""

    tiles: tuple[DynamicTile, ...]
    nugget: float = 0.0  # as a share of each site's innovation. Only models of format 1 have one
    # The share of an innovation's variance that follows the scale of its step, in the estimates.
    # A storm at a few sites raises that scale, and says little of the others.
    stormy_share: float = 1 / 3
    filters: bool = False  # whether it is blind to later steps

    @property
    def order(self) -> int:
        """On how many earlier steps each depends."""
        return self.tiles[0].dynamics.order

    @property
    def window(self) -> int:
        return context(self.order)

    @property
    def uses_spectrum(self) -> bool:
        return False

    def causal(self) -> Self:
        return replace(self, filters=True)

    def on(self, sites: Sites) -> Self:
        """The same predictor on its sites in another order. Its own is the canonical one."""
        moved = sites.ranks.argsort()
        return replace(self, tiles=tuple(t._replace(sites=moved[t.sites]) for t in self.tiles))

    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        """The dynamics hold all correlations, so the kernel gives the variances alone."""
        variance, nugget = np.zeros((2, len(spectrum.basis)))
        for sites, weights, dynamics in self.tiles:
            variance[sites] += weights * dynamics.stationary.diagonal()[: len(sites)]
            nugget[sites] += weights * self.nugget * dynamics.innovation.diagonal()
        return NoisyKernel(FactorKernel(spectrum.basis[:, :0]), variance), nugget

    def solve(self, kernel: Kernel, problem: Problem, label: str = "") -> Posterior:
        slots, out = lattice(problem.times, self.order), Posterior.zeros(*problem.values.shape)
        blocks = np.split(np.arange(len(slots)), np.flatnonzero(np.diff(slots // _BLOCK)) + 1)

        def solve(job: tuple[DynamicTile, Ints]) -> Posterior:
            (sites, _, dynamics), own = job
            start = slots[own[0]] // _BLOCK * _BLOCK - self.window
            rows = np.flatnonzero((slots >= start) & (slots < start + _BLOCK + 2 * self.window))
            found = self._smoothed(dynamics, _spaced(problem, rows, sites, slots))
            return Posterior(*(part[..., slots[own] - slots[rows[0]], :] for part in found))

        jobs = [
            (tile, rows)
            for tile in self.tiles
            for rows in blocks
            if problem.wanted[np.ix_(rows, tile.sites)].any()
        ]
        with single_blas:
            for (tile, rows), part in zip(jobs, thread_map(solve, jobs, label), strict=True):
                out.blend(rows[:, None], tile.sites, part, tile.weights)
        return out

    def _smoothed(self, dynamics: Dynamics, problem: Problem) -> Posterior:
        """Smooth once to see which steps are stormy, and again trusting those steps less."""
        first = smooth(
            dynamics, problem, np.ones(len(problem.seen)), self.filters, not problem.drawn
        )
        weights = np.array([0.1, 0.3, 1, 0.3, 0.1]) * ([0, 0, 1, 1, 1] if self.filters else 1)
        squares, freedom = (np.convolve(part, weights)[2:-2] for part in first[2:])
        scale, mean = (TAILS + squares) / (TAILS + freedom), first.mean
        if not problem.drawn and not self.filters:  # draws have no storms
            tempered = 1 + self.stormy_share * (scale - 1)
            mean = smooth(dynamics, problem, tempered, causal=False, variances=False).mean
        least = 1e-9 * dynamics.innovation.diagonal()
        return Posterior(mean, np.maximum(first.variance, least), scale[:, None])

    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        """A draw for a predictor of one tile."""
        slots, ((_, _, dynamics),) = lattice(task.times, self.order), self.tiles
        state = _normal(dynamics.stationary, 1, rng)[0]
        series = _normal(dynamics.innovation, slots[-1] + 1, rng)
        for step in series:
            state = dynamics.transition @ state
            state[: len(step)] += step
            step[:] = state[: len(step)]
        return series[slots]

    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        """Each tile has a prior of its own, so its errors are drawn alone."""
        out = np.zeros((count, *task.seen.shape))
        for sites, weights, dynamics in self.tiles:
            part = task.columns(sites)
            alone = replace(self, tiles=(one_tile(dynamics),))
            row, site = cells_of(part.wanted)
            draws = GaussianPredictor.errors(alone, spectrum.at(sites), part, count, rng)
            out[:, row, sites[site]] += draws * np.sqrt(weights[site])
        return np.asarray(out[:, task.wanted])


def one_tile(dynamics: Dynamics) -> DynamicTile:
    """The tile of an autoregression on all the sites."""
    sites = len(dynamics.innovation)
    return DynamicTile(np.arange(sites), np.ones(sites), dynamics)


def _spaced(problem: Problem, rows: Ints, sites: Ints, slots: Ints) -> Problem:
    """Part of a problem, with an empty step wherever the series skips one."""
    every = np.arange(slots[rows[0]], slots[rows[-1]] + 1)
    source = rows[np.searchsorted(slots[rows], every)]
    cells = np.ix_(source, sites)
    seen = problem.seen[cells] & (slots[source] == every)[:, None]
    values = problem.values[:, source[:, None], sites]
    return Problem(values, seen, ~seen, problem.noise[cells], drawn=problem.drawn)


def _normal(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    root = np.linalg.cholesky(covariance + 1e-12 * np.diag(covariance.diagonal()))
    return rng.standard_normal((count, len(root))) @ root.T
