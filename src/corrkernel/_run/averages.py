"""Weighted means of filled signals, with error bars that count the correlation of the errors.

The error of a mean is Σ w e over its cells. Its variance is measured on draws of the errors e,
which pass through the same transforms and bounds as the estimates do.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.progress import track
from corrkernel._run.fill import FilledBlock
from corrkernel._run.passes import each_block
from corrkernel._run.results import Fill

# A standard deviation from n draws is off by 1 / √(2n) of itself: by 4% to 12% between these.
_FEWEST_DRAWS, _MOST_DRAWS = 32, 256
_EFFORT = 2**25  # cells drawn for a block, which sets the number of draws between those limits
_STEP_COST = 768  # what a step costs beside its sites, in cells, for the draw's random waves
_HELD_CELLS = 2**23  # of the draws that are in memory at once
_LABEL = "Averaging"


class SiteShares(NamedTuple):
    """How the cells of one variable count in each of some regions."""

    columns: Ints  # of the matrix
    shares: Floats  # (columns, regions), which sum to one in each region
    linear: bool  # whether the variable has no transform


def averages(fill: Fill, weights: Sequence[SiteShares]) -> Floats:
    """The means and their standard deviations, as (2, variables, signals, regions)."""
    count = fill.layout.n_signals
    out = np.empty((2, len(weights), count, weights[0].shares.shape[1]))

    def sink(rows: Ints, found: Floats) -> None:
        out[:, :, rows] = found

    each_block(fill, partial(_averaged, weights), sink, _LABEL)
    return out


def _averaged(weights: Sequence[SiteShares], block: FilledBlock) -> Floats:
    values, std = block.expectation(), np.nan_to_num(block.std())
    means = np.array([_mean(values[:, columns], shares) for columns, shares, _ in weights])
    # Each group of signals that was solved apart is drawn apart, with the steps around it.
    cost = len(block.estimates.calibrations) * len(values) * (block.wanted.shape[1] + _STEP_COST)
    draws = int(np.clip(_EFFORT // max(cost, 1), _FEWEST_DRAWS, _MOST_DRAWS))
    # The mean squared error of each average, and what it would be if errors were independent.
    together, apart = np.zeros((2, *means.shape))
    rng, batch = np.random.default_rng(block.rows[0]), max(1, _HELD_CELLS // values.size)
    starts = range(0, draws if block.wanted.any() or std.any() else 0, batch)
    for start in track(starts, _LABEL, len(starts)):
        errors = np.nan_to_num(block.sample(min(batch, draws - start), rng) - values, copy=False)
        for number, (columns, shares, _) in enumerate(weights):
            own = errors[..., columns]
            together[number] += ((own @ shares) ** 2).sum(axis=0) / draws
            apart[number] += (own**2).sum(axis=0) @ shares**2 / draws
    for number, (columns, shares, linear) in enumerate(weights):
        if linear:
            # Each cell's variance is known, so the draws need tell only what correlation adds.
            known = std[:, columns] ** 2 @ shares**2
            together[number] *= known / np.where(apart[number] > 0, apart[number], 1.0)
    return np.array([means, np.where(np.isnan(means), np.nan, np.sqrt(together))])


def _mean(values: Floats, shares: Floats) -> Floats:
    """It is NaN where a cell of the region was left missing, as a mean of the rest would lean."""
    return np.where(np.isnan(values) @ shares > 0, np.nan, np.nan_to_num(values) @ shares)
