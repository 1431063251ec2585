"""How far held-out cells lie from the nearest data, and their scores at each distance."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, cells_of
from corrkernel._solve.fitted import Band, GapScore
from corrkernel._solve.nearest import nearest_sites
from corrkernel._solve.task import Task

IN_SPACE, IN_TIME = "space", "time"
_FEWEST_CELLS = 20  # that tell anything of a 95% interval


def distances(positions: Floats, walk: Ints, variables: Ints, task: Task) -> Floats:
    """Those of the wanted cells, as (2, cells). One is infinite if there is nothing that way.

    The first is to the nearest reading of the same step and variable, in usual spacings of the
    sites. The second is to the nearest reading of the same site, in steps. `walk` has all the
    sites in an order that keeps near ones together.
    """
    step, site = cells_of(task.wanted)
    out = np.full((2, len(step)), np.inf)
    for variable in np.unique(variables[site]):
        own, sites = variables[site] == variable, walk[variables[walk] == variable]
        out[0, own] = _in_space(positions, sites, task, step[own], site[own])
    if task.times is not None:
        (before, after), times = steps_around(task), np.append(task.times, [np.inf, -np.inf])
        out[1] = np.minimum(times[step] - times[before], times[after] - times[step])
    return out


def steps_around(task: Task) -> tuple[Ints, Ints]:
    """For each wanted cell, the last step and the next at which its site is seen.

    Where there is none they are −1 and the number of steps.
    """
    step, site = cells_of(task.wanted)
    sites, column = np.unique(site, return_inverse=True)
    seen, steps = task.seen[:, sites], np.arange(len(task.seen))[:, None]
    before = np.maximum.accumulate(np.where(seen, steps, -1))
    after = np.minimum.accumulate(np.where(seen, steps, len(seen))[::-1])[::-1]
    return before[step, column], after[step, column]


def _in_space(positions: Floats, sites: Ints, task: Task, step: Ints, site: Ints) -> Floats:
    """From the cells `[step, site]`, in C order, to the nearest of `sites` that is seen."""
    out, rows = np.full(len(step), np.inf), np.unique(step)
    to_next = nearest_sites(positions, sites, np.unique(site), min(2, len(sites)))[0].max(axis=1)
    if not (spacing := np.median(to_next)):
        return out
    for group in [rows] if task.shares_pattern else rows[:, None]:
        if len(seen := sites[task.seen[group[0], sites]]):
            cells = slice(*np.searchsorted(step, [group[0], group[-1] + 1]))
            out[cells] = nearest_sites(positions, seen, site[cells], 1)[0][:, 0] / spacing
    return out


def octaves(distance: Floats) -> Floats:
    """The band of each distance: the nearest power of two, from a quarter on."""
    return np.asarray(np.round(np.log2(np.maximum(distance, 0.25))))


def rms(errors: Floats) -> float:
    """The root of their mean square."""
    return float(np.sqrt(np.mean(errors**2)))


def gap_score(
    regime: str,
    variable: str,
    errors: Floats,
    covered: Bools,
    apart: Floats,
    baselines: dict[str, float],
    in_time: bool = False,
) -> GapScore:
    """The score of cells with these `errors`, in the user's units, and these `distances`."""
    figures = rms(errors), np.abs(errors).mean(), covered.mean()
    rmse, mae, coverage = map(float, figures)
    bands = by_distance(apart, covered, errors)
    return GapScore(regime, in_time, len(errors), rmse, mae, coverage, baselines, variable, bands)


def by_distance(apart: Floats, covered: Bools, errors: Floats) -> tuple[Band, ...]:
    """The scores in bands that each lie twice as far. `apart` is what `distances` gives."""
    bands = []
    for direction, own in zip((IN_SPACE, IN_TIME), apart, strict=True):
        band = octaves(own)
        for number in np.unique(band[np.isfinite(band)]):
            if (cells := band == number).sum() >= _FEWEST_CELLS:
                figures = covered[cells].mean(), rms(errors[cells])
                bands.append(
                    Band(
                        direction, float(own[cells].mean()), int(cells.sum()), *map(float, figures)
                    )
                )
    return tuple(bands)
