"""Reconstruction without the Gaussian model: principal components, and support vectors.

Neither has a posterior, so both take their error bars from errors on observations held out of
the very signals that they fill. The kernel's own variances only say how to spread those.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._core.fitted import Filled, Fitted
from corrkernel._core.kernel import Kernel
from corrkernel._core.low_rank import ridge
from corrkernel._core.parallel import thread_map
from corrkernel._core.posterior import Problem
from corrkernel._core.predictor import CorrelationPredictor, Task
from corrkernel._core.sparse import SparseSolver

_FOLDS = 8
_TRIAL_SIGNALS = 12  # that choose a method's one parameter
_BOUNDS = (0.1, 0.3, 1.0, 3.0, 10.0)  # C, in units of the ridge solution's typical coefficient
_EPSILON = 0.1  # in units of the typical error at an observation left out

# Maps (anomalies, seen) to estimated anomalies at every site, all of shape (signals, sites).
Method = Callable[[Floats, Bools], Floats]


def fill_by(name: str, fitted: Fitted, task: Task) -> Filled:
    """Estimate the wanted cells of each signal alone, by "pca" or "svr"."""
    task = replace(task, times=None)
    anomalies = np.where(task.seen, task.values - fitted.spectrum.mean, 0.0)
    # A fixed order of the sites says which observations are held out.
    rank = np.cumsum(task.seen[:, order := _shuffled(task.seen.shape[1])], axis=1)
    held = np.zeros_like(task.seen)
    held[:, order] = task.seen[:, order] & (rank % _FOLDS == 2)
    kept = task.seen & ~held

    rows = np.argsort(-held.sum(axis=1), kind="stable")[:_TRIAL_SIGNALS]
    candidates = _components(fitted, task) if name == "pca" else _machines(fitted, task, rows)

    def loss(method: Method) -> float:
        return float(
            np.abs(method(anomalies[rows], kept[rows]) - anomalies[rows])[held[rows]].sum()
        )

    method = candidates[0] if len(candidates) == 1 else min(candidates, key=loss)
    estimate = method(anomalies, task.seen)
    # The kernel's error bars, as if the observations had agreed with it on average.
    shape = fitted.fill(task, steady=True)
    trial = fitted.fill(replace(task, seen=kept, wanted=held), steady=True)
    sizes = np.abs(method(anomalies, kept) - anomalies)[held] / trial.std[held]
    # The median ignores the outliers that support vectors expect among the held-out cells too.
    level = 0.9 if name == "pca" else 0.5
    usual = fitted.alone.calibration.width(level)
    scale = float(np.quantile(np.append(sizes, [usual] * 3), level)) / usual
    mean = np.where(task.wanted, estimate + fitted.spectrum.mean, 0.0)
    return shape._replace(
        mean=mean,
        std=scale * shape.std,
        strangeness=np.full(len(mean), np.nan),
        errors=lambda count, rng: scale * shape.errors(count, rng),
    )


def _shuffled(count: int) -> Ints:
    return np.random.default_rng(0).permutation(count)


def _components(fitted: Fitted, task: Task) -> list[Method]:
    """Least squares on the components (eq. 18): all of the paper's, or a number to be chosen."""
    spectrum = fitted.spectrum

    def with_rank(rank: int) -> Method:
        basis = spectrum.basis[:, :rank]

        def method(anomalies: Floats, seen: Bools) -> Floats:
            out = np.zeros_like(anomalies)

            def solve(rows: Ints) -> None:
                sites = np.flatnonzero(seen[rows[0]])
                values = anomalies[np.ix_(rows, sites)].T
                out[rows] = (basis @ ridge(basis[sites], values, np.zeros(len(sites)))[0]).T

            groups = Problem(anomalies[None], seen, np.ones_like(seen), out).patterns()
            list(thread_map(solve, groups))
            return out

        return method

    if isinstance(fitted.alone.predictor, CorrelationPredictor):
        return [with_rank(spectrum.rank)]
    counts = task.seen.sum(axis=1)
    most = max(1, min(spectrum.rank, int(counts[counts > 0].min() * (1 - 2 / _FOLDS))))
    return [with_rank(rank) for rank in np.unique(np.geomspace(1, most, 10).round().astype(int))]


def _machines(fitted: Fitted, task: Task, rows: Ints) -> list[Method]:
    """Support vector regression (eq. 21-23) at several C, scaled to the kernel and the gaps."""
    kernel, nugget = fitted.alone.predictor.split(fitted.spectrum)
    held = task.seen[rows] & (np.random.default_rng(0).random(task.seen[rows].shape) < 0.1)
    probe = Task(
        task.values[rows], task.seen[rows] & ~held, held if held.any() else ~task.seen[rows]
    )
    error = float(np.median(fitted.fill(probe, steady=True).std[probe.wanted]))
    variance = float(np.median(fitted.alone.predictor.estimate(fitted.spectrum, probe).variance))
    # A ridge coefficient is the error at an observation left out, over the kernel's variance there.
    typical = error / variance
    solver = SparseSolver(_WithNoise(kernel, nugget + 1e-3 * variance))
    tube = _EPSILON * error

    def with_bound(bound: float) -> Method:
        def method(anomalies: Floats, seen: Bools) -> Floats:
            def solve(row: int) -> Floats:
                values = np.where(seen[row], anomalies[row], np.nan)
                outcome = solver.solve(values, tube, bound, tol=0.1 * tube)
                outcome.require()
                return np.asarray(outcome.fitted - (nugget + 1e-3 * variance) * outcome.coef)

            return np.array(list(thread_map(solve, range(len(seen)), "Support vectors")))

        return method

    return [with_bound(factor * typical) for factor in _BOUNDS]


class _WithNoise(Kernel):
    """A kernel plus a diagonal."""

    def __init__(self, kernel: Kernel, noise: Floats) -> None:
        self._kernel, self._noise = kernel, noise

    @property
    def size(self) -> int:
        return self._kernel.size

    def diagonal(self) -> Floats:
        return self._kernel.diagonal() + self._noise

    def block(self, rows: Ints, columns: Ints) -> Floats:
        same = np.equal.outer(rows, columns)
        return self._kernel.block(rows, columns) + same * self._noise[rows, None]
