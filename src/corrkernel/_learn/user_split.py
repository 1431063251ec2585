"""The scores of a fill and of the simple methods, on cells that the user held out."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._learn.baselines import baselines
from corrkernel._learn.distances import distances, gap_score, rms
from corrkernel._learn.unseen import kept_apart
from corrkernel._prior.directions import wrapped
from corrkernel._solve.fitted import Fitted, GapScore
from corrkernel._solve.task import Task

USERS_CELLS = "the cells that were hidden"


def split_scores(
    fitted: Fitted, task: Task, truth: Floats, mean: Floats, interval: tuple[Floats, Floats]
) -> list[GapScore]:
    """A score for each variable, from values at the `task`'s wanted cells in the user's units."""
    (lower, upper), (simple, apart) = interval, _simple_estimates(fitted, task)
    of_cell, rows = fitted.variables.of_site[cells_of(task.wanted)[1]], []
    for number in np.unique(of_cell):
        own, variable = of_cell == number, fitted.variables.each[number]
        errors = wrapped(mean[own] - truth[own], variable.turn)
        above, width = truth[own] - lower[own], upper[own] - lower[own]
        if variable.turn:  # the interval of a direction runs clockwise
            above, width = above % variable.turn, width % variable.turn
        covered = (above >= 0) & (above <= width)
        others = {
            name: _rmse(wrapped(found[:, own] - truth[own], variable.turn))
            for name, found in simple.items()
        }
        rows.append(gap_score(USERS_CELLS, variable.name, errors, covered, apart[:, own], others))
    return rows


def _rmse(errors: Floats) -> float:
    """The RMSE of the best of some variants, whose errors are (variants, cells)."""
    with np.errstate(over="ignore"):
        return float(np.min([rms(own) for own in errors]))


def _simple_estimates(fitted: Fitted, task: Task) -> tuple[dict[str, Floats], Floats]:
    """Those of each method at the wanted cells, as (variants, cells) in the user's units.

    The cells' `distances` from the data come with them. The times are in the user's units. As in
    a fill, each signal is left out of the moments.
    """
    timing, positions, walk = fitted.timing, fitted.places, fitted.sites.ranks.argsort()
    times = timing.in_steps(task.times) if timing and task.times is not None else None
    folds = timing.folds if timing and times is not None else fitted.folds
    task, variables = replace(task, times=times), fitted.variables
    apart = distances(positions, walk, variables.of_site, task)
    positions = kept_apart(positions, variables.of_site)
    row, site = cells_of(task.wanted)
    found: dict[str, Floats] = {}
    for fold, rows in fitted.groups(task.values):
        if (cells := np.isin(row, rows)).any():
            wanted = task.wanted & np.isin(np.arange(len(task.seen)), rows)[:, None]
            own = replace(task, wanted=wanted)
            for name, values in baselines(folds.without(fold), positions, walk, own).items():
                variants = np.atleast_2d(values.T)
                found.setdefault(name, np.empty((len(variants), len(row))))[:, cells] = variants
    return {name: variables.at(site).inverse(values) for name, values in found.items()}, apart
