"""Time for long, evenly spaced series over few sites: the kernel of a vector autoregression.

With many steps the correlation between any two sites at any lag can be learned, so that weather
seen at one station foretells the next. The localised kernel's time layers cannot express that.
"""

from dataclasses import dataclass

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import single_blas
from corrkernel._base.progress import track
from corrkernel._prior.kernel import DenseKernel, Kernel
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.kalman import Dynamics, smooth
from corrkernel._solve.patches import Reach
from corrkernel._solve.posterior import Posterior, Problem
from corrkernel._solve.predictor import Predictor, Task

WINDOW = 100  # steps of context around a block; longer pauses count as this long
_BLOCK = 1500  # steps smoothed at once
_MOST_SITES = 128
_TAILS = 4.0  # degrees of freedom of the innovations' Student-t scale
_SHRINKAGE = 100.0  # a prior standard deviation of 0.1 on each coefficient


def lattice(times: Floats) -> Ints | None:
    """Each time as a whole number of steps, or None if the times are not evenly spaced."""
    lags = np.diff(times)
    whole = np.round(lags)
    if (whole < 1).any() or (np.abs(lags - whole) > 0.2 * whole).any():
        return None
    return np.concatenate([[0], np.cumsum(np.minimum(whole, WINDOW))]).astype(np.intp)


def suits(task: Task) -> bool:
    """Whether an archive is long, even and narrow enough to learn an autoregression from."""
    count, sites = task.seen.shape
    slots = None if task.times is None else lattice(task.times)
    return (
        slots is not None and sites <= _MOST_SITES and count >= max(400, 15 * sites, slots[-1] / 2)
    )


@dataclass(frozen=True, eq=False)
class AutoregressivePredictor(Predictor):
    """Predicts series whose times lie on a `lattice`."""

    dynamics: Dynamics
    reach: Reach = Reach(window=WINDOW)  # noqa: RUF009  (frozen)

    def kernel(self, spectrum: Spectrum) -> Kernel:
        sites = len(spectrum.mean)
        return DenseKernel(self.dynamics.stationary[:sites, :sites])

    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        return self.kernel(spectrum), 1e-6 * self.dynamics.innovation.diagonal()

    def solve(
        self, kernel: Kernel, problem: Problem, times: Floats | None, label: str
    ) -> Posterior:
        slots = _slots(times)
        out = Posterior.zeros(problem)
        with single_blas:
            for start in track(range(0, slots[-1] + 1, _BLOCK), label, slots[-1] // _BLOCK + 1):
                inside = (slots >= start) & (slots < start + _BLOCK)
                if problem.wanted[inside].any():
                    rows = np.flatnonzero(
                        (slots >= start - WINDOW) & (slots < start + _BLOCK + WINDOW)
                    )
                    at = slots[rows] - slots[rows[0]]
                    mean, variance, scale = self._block(_spaced(problem, rows, at))
                    at = at[inside[rows]]
                    out.mean[:, inside], out.variance[inside] = mean[:, at], variance[at]
                    out.misfit[inside] = scale[at, None]
        return out

    def _block(self, problem: Problem) -> tuple[Floats, Floats, Floats]:
        """Smooth once to see which steps are stormy, and again trusting those steps less."""
        causal = self.reach.causal
        first = smooth(self.dynamics, problem, np.ones(len(problem.seen)), causal)
        weights = np.array([0.1, 0.3, 1, 0.3, 0.1]) * ([0, 0, 1, 1, 1] if causal else 1)
        squares, freedom = (np.convolve(part, weights)[2:-2] for part in first[2:])
        scale = (_TAILS + squares) / (_TAILS + freedom)
        single = len(problem.values) == 1  # draws from the prior have no storms
        mean = (
            smooth(self.dynamics, problem, scale, False).mean
            if single and not causal
            else first.mean
        )
        least = 1e-9 * self.dynamics.innovation.diagonal()
        return mean, np.maximum(first.variance, least), scale

    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        slots, dynamics = _slots(task.times), self.dynamics
        state = _normal(dynamics.stationary, 1, rng)[0]
        series = _normal(dynamics.innovation, slots[-1] + 1, rng)
        for step in series:
            state = dynamics.transition @ state
            state[: len(step)] += step
            step[:] = state[: len(step)]
        return series[slots]


def learn_dynamics(
    spectrum: Spectrum, task: Task, start: AutoregressivePredictor | None = None
) -> AutoregressivePredictor:
    """One round of stochastic EM, from `start` or else from interpolation in time."""
    slots = _slots(task.times)
    anomalies = np.zeros(task.seen.shape)
    if start is None:
        for site, seen in enumerate(task.seen.T):
            anomalies[:, site] = np.interp(slots, slots[seen], task.values[seen, site])
        start = AutoregressivePredictor(_regress(anomalies - spectrum.mean, slots))
    gaps = Task(task.values, task.seen, ~task.seen, task.times)
    anomalies[:] = task.values
    if gaps.wanted.any():
        error = start.errors(spectrum, gaps, 2, np.random.default_rng(0))[0]
        anomalies[gaps.wanted] = start.estimate(spectrum, gaps).mean + error
    return AutoregressivePredictor(_regress(anomalies - spectrum.mean, slots))


def _regress(series: Floats, slots: Ints) -> Dynamics:
    """Ridge regression of each step on those before, robust to storms, made stable."""
    sites = series.shape[1]
    order = 2 if sites <= _MOST_SITES // 2 else 1
    rows = order + np.flatnonzero(slots[order:] - slots[:-order] == order)
    now, past = series[rows], np.hstack([series[rows - lag] for lag in range(1, order + 1)])
    persistence = np.vdot(now, past[:, :sites]) / np.vdot(series, series)
    prior = persistence * np.eye(order * sites, sites)
    error, weights = now - past @ prior, np.ones(len(now))
    level = np.mean(error**2) + 1e-12 * np.mean(series**2)
    penalty = _SHRINKAGE * level * np.repeat(np.arange(1.0, order + 1), sites)
    for _ in range(3):
        weighted = past.T * weights
        solution = np.linalg.solve(
            weighted @ past + np.diag(penalty), weighted @ now + penalty[:, None] * prior
        )
        error = now - past @ solution
        innovation = (error.T * weights) @ error / weights.sum() + 1e-6 * level * np.eye(sites)
        squares = np.einsum("ij,ji->i", error, np.linalg.solve(innovation, error.T))
        weights = (_TAILS + sites) / (_TAILS + squares)
        weights /= weights.mean()
    radius = np.abs(np.linalg.eigvals(Dynamics(solution.T, innovation).transition)).max()
    damping = (0.999 / max(radius, 0.999)) ** np.repeat(np.arange(1, order + 1), sites)
    return Dynamics(solution.T * damping, innovation)


def _slots(times: Floats | None) -> Ints:
    slots = None if times is None else lattice(times)
    assert slots is not None
    return slots


def _spaced(problem: Problem, rows: Ints, slots: Ints) -> Problem:
    """Some rows of a problem, with an empty step wherever the series skips one."""
    source = rows[np.searchsorted(slots, np.arange(slots[-1] + 1))]
    seen = np.zeros((len(source), problem.seen.shape[1]), bool)
    seen[slots] = problem.seen[rows]
    return Problem(problem.values[:, source], seen, ~seen, problem.noise[source])


def _normal(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    root = np.linalg.cholesky(covariance + 1e-12 * np.diag(covariance.diagonal()))
    return rng.standard_normal((count, len(root))) @ root.T
