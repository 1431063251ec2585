"""Cut a large problem into patches: small linear systems whose answers blend into the whole."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._core.parallel import thread_map
from corrkernel._core.tiling import Tiling

FEW_SITES = 1000  # up to here a patch of a series spans several steps
_MOST_STEPS = 12  # taken from either side of a patch


@dataclass(frozen=True)
class Reach:
    """How much of the data one patch takes in."""

    tile: int = 128  # sites whose values it gives
    neighbours: int = 200  # observations from each step that it fills
    window: int = 0  # steps on either side that inform it
    others: int = 0  # observations from each of those that it takes
    run: int = 1  # steps that it fills
    causal: bool = False
    exact: int = 1000  # observations of a lone signal up to which one solve takes them all
    spread: bool = True  # False saves the work of the variances, which then are the prior's

    @classmethod
    def of_series(cls, sites: int, window: int, causal: bool = False) -> "Reach":
        """Long in time where sites are few, and wide in space where they are many."""
        if sites > FEW_SITES:
            return cls(128, 140, window, max(20, 56 // max(1, window)), 1, causal)
        run = 1 if causal else min(6, max(1, window // 2))
        return cls(48, max(64, 200 // run), window, 40, run, causal)

    @cached_property
    def offsets(self) -> Ints:
        """The steps of the window that a patch takes: the nearest, then ever fewer."""
        count = min(self.window, _MOST_STEPS)
        spread = np.geomspace(1, max(1, self.window), count).round().astype(np.intp)
        return np.asarray(np.maximum(spread, np.arange(1, count + 1)))

    def around(self, informative: Ints, first: int, last: int) -> Ints:
        """Of the `informative` steps, those that inform the steps from `first` to `last`."""
        before, after = np.searchsorted(informative, [first, last + 1])
        chosen = before - self.offsets[::-1]
        if not self.causal:
            chosen = np.concatenate([chosen, after - 1 + self.offsets])
        return np.asarray(informative[chosen[(chosen >= 0) & (chosen < len(informative))]])


class Patch(NamedTuple):
    """Cells as (step, site): first the `observed` ones, then those to estimate."""

    steps: Ints
    sites: Ints
    observed: int
    weights: Floats  # of the estimates, in the blend with other tiles


class Patches:
    """The patches that estimate the `wanted` cells of signals in time order."""

    def __init__(self, tiling: Tiling, reach: Reach, seen: Bools, wanted: Bools) -> None:
        self.tiling, self.reach, self._wanted = tiling, reach, wanted
        self._informative = np.flatnonzero(seen.any(axis=1))
        starts = np.arange(0, len(seen), reach.run)
        in_run = np.logical_or.reduceat(wanted, starts) if reach.run > 1 else wanted
        # needed[run, tile] says whether that patch has anything to estimate.
        self.needed = np.column_stack([in_run[:, part].any(axis=1) for part in tiling.members])
        own, other = np.zeros((2, len(seen), len(tiling)), bool)
        for run in np.flatnonzero(self.needed.any(axis=1)).tolist():
            inside, around = self._steps(run)
            own[inside] = self.needed[run]
            other[around] |= self.needed[run]
        self._own = self._neighbours(seen, own, reach.neighbours)
        self._other = self._neighbours(seen, other, reach.others)

    def patch(self, run: int, tile: int) -> Patch:
        """The patch for one tile in one run of steps."""
        inside, around = self._steps(run)
        members = self.tiling.members[tile]
        steps, sites = [], []
        for table, rows in (self._own, inside), (self._other, around):
            if len(rows):
                chosen = table[rows, tile]
                row, slot = np.nonzero(chosen >= 0)
                steps.append(rows[row])
                sites.append(chosen[row, slot])
        row, member = np.nonzero(self._wanted[inside[:, None], members])
        return Patch(
            np.concatenate([*steps, inside[row]]),
            np.concatenate([*sites, members[member]]),
            sum(map(len, sites)),
            self.tiling.weights[tile][member],
        )

    def _steps(self, run: int) -> tuple[Ints, Ints]:
        """The steps of a run, and the nearest others that hold observations."""
        length = self.reach.run
        inside = np.arange(run * length, min((run + 1) * length, len(self._wanted)))
        if not self.reach.window:
            return inside, inside[:0]
        return inside, self.reach.around(self._informative, inside[0], inside[-1])

    def _neighbours(self, seen: Bools, needed: Bools, count: int) -> NDArray[np.int32]:
        """Observed sites by (step, tile), padded with −1."""
        steps: list[int] = np.flatnonzero(needed.any(axis=1)).tolist()

        def search(step: int) -> NDArray[np.int32]:
            return self.tiling.neighbours(seen[step], count, np.flatnonzero(needed[step]))

        # Searches among few sites are over before a thread could be woken for them.
        many = seen.shape[1] > FEW_SITES
        found = list(thread_map(search, steps) if many else map(search, steps))
        table = np.full((*needed.shape, max((f.shape[1] for f in found), default=0)), -1, np.int32)
        for step, rows in zip(steps, found, strict=True):
            table[step, needed[step], : rows.shape[1]] = rows
        return table
