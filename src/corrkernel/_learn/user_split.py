"""The simple methods, on cells that the user held out."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._learn.baselines import baselines
from corrkernel._learn.distances import distances
from corrkernel._learn.unseen import kept_apart
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.task import Task

USERS_CELLS = "the cells that were hidden"


def simple_estimates(fitted: Fitted, task: Task) -> tuple[dict[str, Floats], Floats]:
    """Those of each method at the wanted cells, as (variants, cells) in the user's units.

    The cells' `distances` from the data come with them. The times are in the user's units. As in
    a fill, each signal is left out of the moments.
    """
    timing, positions = fitted.timing, fitted.places
    times = timing.in_steps(task.times) if timing and task.times is not None else None
    folds = timing.folds if timing and times is not None else fitted.folds
    task, variables = replace(task, times=times), fitted.variables
    apart = distances(positions, variables.of_site, task)
    positions = kept_apart(positions, variables.of_site)
    row, site = np.nonzero(task.wanted)
    found: dict[str, Floats] = {}
    for fold, rows in fitted.groups(task.values):
        if (cells := np.isin(row, rows)).any():
            wanted = task.wanted & np.isin(np.arange(len(task.seen)), rows)[:, None]
            own = replace(task, wanted=wanted)
            for name, values in baselines(folds.without(fold), positions, own).items():
                variants = np.atleast_2d(values.T)
                found.setdefault(name, np.empty((len(variants), len(row))))[:, cells] = variants
    return {name: variables.at(site).inverse(values) for name, values in found.items()}, apart
