"""What stands in for an unknown cell while an archive's moments are taken."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._prior.directions import wrapped
from corrkernel._prior.moments import Moments
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.task import Task

_SLIGHT = 0.01  # of a site's variance: noise that matters by half


def noisiness(task: Task) -> Floats:
    """For each site, from 0 to 1: how far all its readings carry noise that matters."""
    if task.noise is None:
        return np.zeros(task.seen.shape[1])
    counts = task.seen.sum(axis=0).clip(1)
    level = np.sum(task.values, axis=0, where=task.seen) / counts
    variance = np.sum((task.values - level) ** 2, axis=0, where=task.seen) / counts
    shares = task.noise / (task.noise + _SLIGHT * variance + 1e-300)
    return np.asarray(np.sum(shares, axis=0, where=task.seen) / counts)


def stand_ins(predictor: LocalisedPredictor, moments: Moments, task: Task, noisy: Floats) -> Floats:
    """The estimate in each wanted gap, and for each noisy reading a value of the right variance.

    Of a reading's departure from what the others predict, its estimate keeps the share k² that is
    signal, and so varies less than the truth. A site would then lose variance in every refill, as
    far as it is `noisy`. There k of it is kept, which gives the right variance but a rougher value.
    """
    if not (seen := task.seen[task.wanted]).any():
        return predictor.estimate(moments, task).mean
    predictor = replace(predictor, neighbourhood=replace(predictor.neighbourhood, variances=True))
    found, site = predictor.estimate(moments, task), cells_of(task.wanted)[1]
    noise = task.variances[task.wanted]
    whole = noise + predictor.split(moments.spectrum)[1][site] + 1e-300  # the nugget is signal too
    kept = np.sqrt(1 - noise / whole * np.maximum(1 - found.variance / whole, 0))
    turns = task.circles.turns[site] if task.circles else 0.0
    apart = wrapped(np.where(seen, task.values[task.wanted] - found.mean, 0), turns)
    removed = noise / whole * (1 - noisy[site] * kept / (1 + kept))
    return np.asarray(found.mean + apart * (1 - removed))
