"""What users would get without a correlation kernel, on the same held-out cells."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, Ints, cells_of
from corrkernel._learn.distances import steps_around
from corrkernel._prior.moments import Moments
from corrkernel._solve.nearest import nearest_sites
from corrkernel._solve.task import Task

POD_RANKS = (1, 2, 4, 8, 16, 32, 64)
_POD_SITES = 10_000  # an even sample of so many readings fixes its few coefficients as all would
MEAN, INTERPOLATION, POD, IN_TIME = "mean", "interpolation", "gappy POD", "linear in time"
CYCLE, CYCLE_IN_TIME = "mean cycle", "cycle + linear"


def baselines(moments: Moments, positions: Floats, walk: Ints, task: Task) -> dict[str, Floats]:
    """Estimates at the wanted cells. Gappy POD has a column for each of `POD_RANKS`.

    `walk` has all the sites in an order that keeps near ones together.
    """
    rows = np.flatnonzero(task.wanted.any(axis=1))
    interpolated, projected = [], []
    centre = np.broadcast_to(moments.mean(task.times), task.seen.shape)
    for group in [rows] if task.shares_pattern else rows[:, None]:
        seen, wanted = walk[task.seen[group[0], walk]], np.flatnonzero(task.wanted[group[0]])
        anomalies = task.values[group] - centre[group]
        interpolated.append(_inverse_distance(positions, anomalies, seen, wanted).ravel())
        basis = moments.spectrum.basis[:, : POD_RANKS[-1]]
        used = seen[:: 1 + len(seen) // _POD_SITES]
        projected.append(_gappy_pod(basis[used], anomalies[:, used], basis[wanted]))
    mean = centre[task.wanted]
    found = {
        MEAN: mean,
        INTERPOLATION: mean + np.concatenate(interpolated),
        POD: mean[:, None] + np.concatenate(projected),
    }
    if task.times is not None:
        found[IN_TIME] = _in_time(task, task.times, mean)
    if task.times is not None and moments.mean.parts:
        anomalies = replace(task, values=task.values - centre)
        found[CYCLE], found[MEAN] = mean, moments.mean.level[cells_of(task.wanted)[1]]
        found[CYCLE_IN_TIME] = mean + _in_time(anomalies, task.times, 0 * mean)
    return found


def _inverse_distance(positions: Floats, values: Floats, seen: Ints, wanted: Ints) -> Floats:
    if not len(seen):
        return np.zeros((len(values), len(wanted)))
    distance, nearest = nearest_sites(positions, seen, wanted, min(8, len(seen)))
    weights = 1 / (distance / (distance.max() or 1) + 1e-9) ** 2
    return np.asarray((values[:, nearest] * weights).sum(axis=2) / weights.sum(axis=1))


def _gappy_pod(given: Floats, values: Floats, targets: Floats) -> Floats:
    """Least squares on the leading components, never more than half as many as observations."""
    gram, along = given.T @ given, given.T @ values.T
    gram += (1e-10 * gram.trace() + 1e-300) * np.eye(len(gram))
    ranks = np.minimum(POD_RANKS, min(len(gram), len(given) // 2))
    fits = {r: (targets[:, :r] @ np.linalg.solve(gram[:r, :r], along[:r])).T for r in set(ranks)}
    return np.column_stack([fits[rank].ravel() for rank in ranks])


def _in_time(task: Task, times: Floats, mean: Floats) -> Floats:
    """Each site's own series, joined by straight lines; the mean where it has none."""
    step, site = cells_of(task.wanted)
    (before, after), count = steps_around(task), len(times)
    before, after = np.where(before < 0, after, before), np.where(after == count, before, after)
    known = before < count
    before, after, site = before[known], after[known], site[known]
    span = times[after] - times[before]
    share, out = (
        (times[step[known]] - times[before]) / np.where(span > 0, span, np.inf),
        mean.copy(),
    )
    out[known] = (1 - share) * task.values[before, site] + share * task.values[after, site]
    return out
