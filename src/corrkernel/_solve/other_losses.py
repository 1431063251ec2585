"""Reconstruction without the Gaussian model: principal components, and support vectors.

Neither has a posterior, so both take their error bars from errors on observations held out of
the very signals that they fill. The kernel's own variances only say how to spread those.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, patterns
from corrkernel._base.parallel import thread_map
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.fitted import Filled, Fitted
from corrkernel._solve.low_rank import ridge
from corrkernel._solve.predictor import CorrelationPredictor
from corrkernel._solve.task import Task
from corrkernel._sparse import SparseSolver

_FOLDS = 8
_TRIAL_SIGNALS = 12  # that choose a method's one parameter
_BOUNDS = (0.1, 0.3, 1.0, 3.0, 10.0)  # C, in units of the ridge solution's typical coefficient
_EPSILON = 0.1  # in units of the typical error at an observation left out

# From anomalies (signals, sites) with NaN for gaps, to estimates at every site for each parameter.
Estimator = Callable[[Spectrum, Floats, Sequence[float]], list[Floats]]


def fill_by(name: str, fitted: Fitted, task: Task) -> Filled:
    """Estimate the wanted cells of signals without times, by "pca" or "svr"."""
    # A fixed order of the sites says which observations are held out.
    order = np.random.default_rng(0).permutation(fitted.sites.ranks.argsort())
    rank, held = np.cumsum(task.seen[:, order], axis=1), np.zeros_like(task.seen)
    held[:, order] = task.seen[:, order] & (rank % _FOLDS == 2)
    kept = task.seen & ~held
    rows = np.argsort(-held.sum(axis=1), kind="stable")[:_TRIAL_SIGNALS]
    method, tried = (_components if name == "pca" else _machines)(fitted, task, rows)

    def estimates(values: Floats, seen: Bools, parameters: Sequence[float]) -> Floats:
        out = np.empty((len(parameters), *values.shape))
        for fold, group in fitted.groups(values):
            moments = fitted.folds.without(fold)
            anomalies = np.where(seen[group], values[group] - moments.mean.level, np.nan)
            out[:, group] = moments.mean.level + method(moments.spectrum, anomalies, parameters)
        return out

    if len(tried) > 1:
        errors = estimates(task.values[rows], kept[rows], tried) - task.values[rows]
        tried = [tried[np.abs(errors[:, held[rows]]).sum(axis=1).argmin()]]
    mean = np.where(task.wanted, estimates(task.values, task.seen, tried)[0], 0.0)
    # The kernel's error bars, as if the observations had agreed with it on average.
    shape = fitted.fill(task, steady=True)
    trial = fitted.fill(replace(task, seen=kept, wanted=held), steady=True)
    sizes = np.abs(estimates(task.values, kept, tried)[0] - task.values)[held] / trial.std[held]
    # The median ignores the outliers that support vectors expect among the held-out cells too.
    level = 0.95 if name == "pca" else 0.5
    usual = fitted.alone.calibration.width(level)
    # Cells that the model learned from can flatter a method, but none beats the kernel's own.
    scale = max(1.0, float(np.quantile(np.append(sizes, [usual] * 3), level)) / usual)
    return shape._replace(
        mean=mean,
        std=scale * shape.std,
        misfit_ratio=np.full(len(mean), np.nan),
        errors=partial(_scaled, shape, scale),
    )


def _scaled(filled: Filled, scale: float, count: int, rng: np.random.Generator) -> Floats:
    return scale * filled.errors(count, rng)


def _components(fitted: Fitted, task: Task, rows: Ints) -> tuple[Estimator, list[float]]:
    """Least squares on the components (eq. 18): all of the paper's, or a number to be chosen.

    That number suits the trial signals in `rows`. One with fewer observations gets fewer.
    """
    paper = isinstance(fitted.lone, CorrelationPredictor)
    counts = task.seen[rows].sum(axis=1)
    usual = float(np.median(counts[counts > 0])) if counts.any() else 1.0

    def method(spectrum: Spectrum, anomalies: Floats, ranks: Sequence[float]) -> list[Floats]:
        out = [np.zeros_like(anomalies) for _ in ranks]

        def solve(pattern: tuple[Ints, Ints]) -> None:
            rows, sites = pattern
            values = anomalies[np.ix_(rows, sites)].T
            share = 1.0 if paper else min(1.0, len(sites) / (usual * (1 - 1 / _FOLDS)))
            for estimate, rank in zip(out, ranks, strict=True):
                basis = spectrum.basis[:, : max(1, round(share * rank))]
                estimate[rows] = (basis @ ridge(basis[sites], values, np.zeros(len(sites)))[0]).T

        list(thread_map(solve, list(patterns(anomalies))))
        return out

    if paper:
        return method, [fitted.spectrum.rank]
    most = max(1, min(fitted.spectrum.rank, int(usual * (1 - 2 / _FOLDS))))
    return method, np.unique(np.geomspace(1, most, 10).round()).tolist()


def _machines(fitted: Fitted, task: Task, rows: Ints) -> tuple[Estimator, list[float]]:
    """Support vector regression (eq. 21-23) at several C, scaled to the kernel and the gaps."""
    predictor, seen = fitted.lone, task.seen[rows]
    held = seen & (np.random.default_rng(0).random(seen.shape)[:, fitted.sites.ranks] < 0.1)
    probe = Task(task.values[rows], seen & ~held, held if held.any() else np.ones_like(seen))
    error = float(np.median(fitted.fill(probe, steady=True).std[probe.wanted]))
    variance = float(np.median(predictor.estimate(fitted.folds.moments, probe).variance))
    tube = _EPSILON * error

    def method(spectrum: Spectrum, anomalies: Floats, bounds: Sequence[float]) -> list[Floats]:
        kernel, nugget = predictor.split(spectrum)
        noise = nugget + 1e-3 * variance
        solver = SparseSolver(NoisyKernel(kernel, noise))

        def solve(bound: float, values: Floats) -> Floats:
            outcome = solver.solve(values, tube, bound, tol=0.1 * tube)
            outcome.require()
            return np.asarray(outcome.fitted - noise * outcome.coef)

        return [
            np.array(list(thread_map(partial(solve, bound), list(anomalies), "Support vectors")))
            for bound in bounds
        ]

    # A ridge coefficient is the error at an observation left out, over the kernel's variance there.
    return method, [factor * error / variance for factor in _BOUNDS]
