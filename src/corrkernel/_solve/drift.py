"""Wider bars and lasting errors deep in a site's long gaps, where it may drift from its peers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Floats, Ints, cells_of
from corrkernel._solve.task import Task


class Drift(NamedTuple):
    """The variance to add at some times of the archive, as a share of each site's own."""

    times: Floats  # increasing, in steps
    shares: NDArray[np.float32]  # (times, sites)

    def at(self, times: Floats, steps: Ints, sites: Ints) -> Floats:
        """The share at cells of signals with these `times`. It stays level beyond the archive."""
        position = np.interp(times, self.times, np.arange(len(self.times)))
        before = np.minimum(position.astype(np.intp), len(self.times) - 2)
        earlier, later = (self.shares[(before + side)[steps], sites] for side in (0, 1))
        return np.asarray(earlier + (position - before)[steps] * (later - earlier))

    def in_task(self, task: Task, reach: int) -> Floats:
        """The share at the wanted cells, of a task that has times and `reach` steps before each.

        Readings that the archive lacked tie a site down again, for as long as one stretch lasts.
        """
        assert task.times is not None
        steps, sites = cells_of(task.wanted)
        shares = self.at(task.times, steps, sites)
        if (lasts := min(reach, np.diff(self.times).min())) > 0:
            cells = np.flatnonzero(shares)
            drifting, column = np.unique(sites[cells], return_inverse=True)
            count = np.cumsum(task.seen.any(axis=1))[:, None]
            latest = np.maximum.accumulate(np.where(task.seen[:, drifting], count, -np.inf))
            shares[cells] *= np.minimum((count - latest)[steps[cells], column] / lasts, 1)
        return shares


def with_drift(
    errors: Callable[[int, np.random.Generator], Floats],
    std: Floats,
    drifts: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Draws (count, signals, sites) of `errors`, in which the part `drifts` of each `std` lasts.

    A run of cells that drift takes one value, from its middle in the next draw. So sites that share
    a gap drift together as far as they err together. A random sign keeps the draws uncorrelated.
    """
    site, step = cells_of(drifts.T > 0)
    starts = (np.diff(step, prepend=-2) != 1) | (np.diff(site, prepend=-1) != 0)
    bounds = np.append(np.flatnonzero(starts), len(step))
    middle = np.repeat(step[(bounds[:-1] + bounds[1:]) // 2], np.diff(bounds))
    draws, own = errors(count + 1, rng), drifts[step, site]
    lasting = rng.choice([-1, 1], (count, 1)) * draws[1:, middle, site] / std[middle, site]
    passing = np.sqrt(1 - (own / std[step, site]) ** 2)
    draws[:-1, step, site] = passing * draws[:-1, step, site] + own * lasting
    return draws[:-1]
