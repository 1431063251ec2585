"""What stands in for an unknown cell while an archive's moments are taken."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._prior.directions import wrapped
from corrkernel._prior.moments import Moments
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.task import Task


def stand_ins(predictor: LocalisedPredictor, moments: Moments, task: Task) -> Floats:
    """The estimate in each wanted gap, and for each noisy reading a value of the right variance.

    A reading's estimate varies less than the truth, so a site whose readings are all noisy would
    lose some of its variance in every refill. Of the reading's departure from what the others
    predict, the estimate keeps the share k² that is signal. Keeping k of it keeps the variance.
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
    return np.asarray(found.mean + apart * (1 - noise / whole / (1 + kept)))
