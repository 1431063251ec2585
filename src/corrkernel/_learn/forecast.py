"""The error to expect in an archive's own gaps: the calibrated error bars of a sample of them."""

from dataclasses import replace

import numpy as np

from corrkernel._learn import policy
from corrkernel._solve.fitted import Fitted, Forecast
from corrkernel._solve.task import Task

_CELLS = 300  # of each variable, which gives its RMSE to about 5%


def forecasts(fitted: Fitted, task: Task) -> tuple[Forecast, ...]:
    """For each variable that has wanted cells. The task is as `Fitted.fill` takes it."""
    variables, order = fitted.variables, fitted.sites.ranks.argsort()
    rng = policy.generator(policy.Stream.FORECASTS)
    # Empty steps are few and err most, so they are sampled apart from the rest.
    empty, strata = task.seen.sum(axis=1, keepdims=True) == 0, []
    sample = np.zeros(task.seen.shape, bool)
    for number in np.unique(variables.of_site):
        sites = order[variables.of_site[order] == number]
        gaps = task.wanted[:, sites]
        for cells in map(np.flatnonzero, (gaps & empty, gaps & ~empty)):
            if len(cells):
                count = min(len(cells), round(_CELLS * np.sqrt(len(cells) / gaps.sum())) + 1)
                taken = cells[
                    ((np.arange(count) + rng.random(count)) * len(cells) // count).astype(int)
                ]
                at = taken // len(sites), sites[taken % len(sites)]
                sample[at] = True
                strata.append((number, len(cells), at))
    if not strata:
        return ()
    filled = fitted.fill(replace(task, wanted=sample))
    counts, squares, untried = np.zeros((3, len(variables.each)))
    for number, count, at in strata:
        counts[number] += count
        squares[number] += (
            count * variables.each[number].moment(filled.mean[at], filled.std[at], 2).mean()
        )
        untried[number] += count * np.mean(np.broadcast_to(filled.untried, sample.shape)[at])
    share = float(untried.sum() / counts.sum())
    return tuple(
        Forecast(variable.name, int(count), float(np.sqrt(total / count)), share)
        for variable, count, total in zip(variables.each, counts, squares, strict=True)
        if count
    )
