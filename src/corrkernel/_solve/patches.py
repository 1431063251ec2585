"""Cut a large problem into patches: small linear systems whose answers blend into the whole."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import compiled, thread_map
from corrkernel._solve.task import runs
from corrkernel._solve.tiling import Tiling

_THREADED_SEARCH = 1000  # among fewer sites, a search is over before a thread could be woken


@dataclass(frozen=True)
class Neighbourhood:
    """How much of the data one patch takes in."""

    tile: int  # sites whose values it gives
    neighbours: int  # observations from each step that it fills
    exact: int = 0  # observations of a lone signal up to which one solve takes them all
    window: int = 0  # steps on either side that inform it
    steps: int = 0  # how many of those it takes, at most
    others: int = 0  # observations from each of them
    run: int = 1  # steps that it fills
    spare: int = 0  # further observations from each of those steps, if its own are nearly empty
    # Whether the nearest observations of a step that it fills are taken on the rims of the gaps.
    # Those screen the ones behind them, so the same number goes much further round a cloud.
    # Only models of format 1 do without.
    rims: bool = True
    # The fewest sites that are solved in single precision. It must repay compiling the loops again.
    single: int = 2**13
    causal: bool = False
    variances: bool = True  # False saves their work, and gives the prior's

    @cached_property
    def offsets(self) -> Ints:
        """The steps of the window that a patch takes: the nearest, then ever fewer."""
        count = min(self.window, self.steps)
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
    """The patches that estimate the `wanted` cells of signals in time order.

    `steps` are the signals' numbers in their whole series, if they are a part of one.
    """

    def __init__(
        self,
        tiling: Tiling,
        neighbourhood: Neighbourhood,
        seen: Bools,
        wanted: Bools,
        steps: Ints | None = None,
    ) -> None:
        self.tiling, self.neighbourhood = tiling, neighbourhood
        self._wanted = np.require(wanted, None, ["C", "W"])
        self._empty = np.count_nonzero(seen, axis=1) < neighbourhood.neighbours / 4
        self._informative = np.flatnonzero(seen.any(axis=1))
        self.run_of = runs(np.arange(len(seen)) if steps is None else steps, neighbourhood.run)
        starts = np.flatnonzero(np.diff(self.run_of, prepend=-1))
        in_run = (
            np.logical_or.reduceat(self._wanted, starts) if neighbourhood.run > 1 else self._wanted
        )
        # needed[run, tile] says whether that patch has anything to estimate.
        self.needed = _touched(in_run, tiling.starts, tiling.members)
        own, other, ample = np.zeros((3, len(seen), len(tiling)), bool)
        asked: list[int] = np.flatnonzero(self.needed.any(axis=1)).tolist()
        self._runs = {run: self.steps(run) for run in asked}
        for run, (inside, around) in self._runs.items():
            own[inside] = self.needed[run]
            (ample if self._empty[inside].all() else other)[around] |= self.needed[run]
        self._own = self._neighbours(seen, own, neighbourhood.neighbours, neighbourhood.rims)
        self._other = self._neighbours(seen, other, neighbourhood.others)
        self._ample = self._neighbours(seen, ample, neighbourhood.others + neighbourhood.spare)

    def patch(self, run: int, tile: int) -> Patch:
        """The patch for one tile in one run of steps."""
        inside, around = self._runs[run]
        others = self._ample if self._empty[inside].all() else self._other
        observed = (inside, self._own), (around, others)
        return Patch(*_cells(observed, tile, self._wanted, *self.tiling.tile(tile)))

    def steps(self, run: int) -> tuple[Ints, Ints]:
        """The steps of a run, and the nearest others that hold observations."""
        inside = np.arange(*self.run_of.searchsorted([run, run + 1]))
        if not self.neighbourhood.window:
            return inside, inside[:0]
        return inside, self.neighbourhood.around(self._informative, inside[0], inside[-1])

    def _neighbours(
        self, seen: Bools, needed: Bools, count: int, rims: bool = False
    ) -> NDArray[np.int32]:
        """Observed sites by (step, tile), padded with −1."""
        # On few sites most steps repeat a pattern of gaps, and share its search.
        steps, keys = np.flatnonzero(needed.any(axis=1)), dict[bytes, int]()
        packed = np.packbits(np.hstack([seen[steps], needed[steps]]), axis=1)
        twins = [
            keys.setdefault(row.tobytes(), step)
            for row, step in zip(packed, steps.tolist(), strict=True)
        ]

        def search(step: int) -> NDArray[np.int32]:
            first = self.tiling.rim(~seen[step] | self._wanted[step]) if rims else None
            return self.tiling.neighbours(seen[step], count, np.flatnonzero(needed[step]), first)

        many, distinct = seen.shape[1] > _THREADED_SEARCH, list(keys.values())
        found = list(thread_map(search, distinct) if many else map(search, distinct))
        table = np.full((*needed.shape, max((f.shape[1] for f in found), default=0)), -1, np.int32)
        for step, rows in zip(distinct, found, strict=True):
            table[step, needed[step], : rows.shape[1]] = rows
        table[steps] = table[twins]
        return table


@compiled
def _touched(wanted: Bools, starts: Ints, members: Ints) -> Bools:
    """For each row of `wanted` and each tile, whether any of the tile's members is wanted."""
    out = np.zeros((len(wanted), len(starts) - 1), np.bool_)
    for row in range(len(wanted)):
        for tile in range(len(starts) - 1):
            for site in members[starts[tile] : starts[tile + 1]]:
                if wanted[row, site]:
                    out[row, tile] = True
                    break
    return out


@compiled
def _cells(
    observed: tuple[tuple[Ints, NDArray[np.int32]], ...],
    tile: int,
    wanted: Bools,
    members: Ints,
    weights: Floats,
) -> tuple[Ints, Ints, int, Floats]:
    """A `Patch`'s fields. `observed` pairs steps with their tables, the patch's own first."""
    inside = observed[0][0]
    most = len(inside) * len(members)
    for rows, table in observed:
        most += len(rows) * table.shape[2]
    steps, sites, shares = np.empty(most, np.intp), np.empty(most, np.intp), np.empty(most)
    at = 0
    for rows, table in observed:
        for step in rows:
            for site in table[step, tile]:
                if site >= 0:
                    steps[at], sites[at], at = step, site, at + 1
    given = at
    for step in inside:
        for member in range(len(members)):
            if wanted[step, members[member]]:
                steps[at], sites[at], shares[at] = step, members[member], weights[member]
                at += 1
    return steps[:at], sites[:at], given, shares[given:at]
