"""Cut a large problem into patches: small linear systems whose answers blend into the whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corrkernel._base.arrays import Bools, Floats, Ints, plain
from corrkernel._base.parallel import compiled, thread_map
from corrkernel._solve.task import runs
from corrkernel._solve.tiling import Tiling

_THREADED_SEARCH = 1000  # among fewer sites, a search is over before a thread could be woken
_OWN, _OTHER, _AMPLE = range(3)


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


class Cut(NamedTuple):
    """The cells of several patches, one patch after another, as compiled loops take them."""

    starts: Ints  # (patches + 1,): where each patch begins among the cells
    observed: Ints  # (patches,)
    steps: Ints
    sites: Ints
    slots: Ints  # the place of each cell's step among those of `Patches.steps`
    weights: Floats  # of each estimate in the blend with other tiles, and zero for an observation

    def patches(self) -> Iterator[Patch]:
        """Each patch alone."""
        for (start, stop), observed in zip(pairwise(self.starts), self.observed, strict=True):
            yield Patch(self.steps[start:stop], self.sites[start:stop], int(observed))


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
        self.tiling, self._wanted = tiling, plain(wanted)
        empty = np.count_nonzero(seen, axis=1) < neighbourhood.neighbours / 4
        informative = np.flatnonzero(seen.any(axis=1))
        self.run_of = runs(np.arange(len(seen)) if steps is None else steps, neighbourhood.run)
        starts = np.flatnonzero(np.diff(self.run_of, prepend=-1))
        in_run = (
            np.logical_or.reduceat(self._wanted, starts) if neighbourhood.run > 1 else self._wanted
        )
        # needed[run, tile] says whether that patch has anything to estimate.
        self.needed = _touched(in_run, tiling.starts, tiling.members)
        # An observation comes from one of three tables: for the steps that a patch fills, for
        # those around them, and for those around steps that are nearly empty.
        searched = np.zeros((3, len(seen), len(tiling)), bool)
        most = neighbourhood.run + 2 * len(neighbourhood.offsets)
        asked, ends = self.needed.any(axis=1), np.append(starts[1:], len(seen))
        self._steps, self._sources = np.full((2, asked.sum(), most), -1, np.intp)
        self._rows = asked.cumsum() - 1  # of each run that is needed, in those two
        for row, run in enumerate(np.flatnonzero(asked).tolist()):
            inside = np.arange(starts[run], ends[run])
            steps = np.append(inside, neighbourhood.around(informative, inside[0], inside[-1]))
            sources = np.full(len(steps), _AMPLE if empty[inside].all() else _OTHER)
            sources[: len(inside)] = _OWN
            searched[sources, steps] |= self.needed[run]
            self._steps[row, : len(steps)], self._sources[row, : len(steps)] = steps, sources
        others = neighbourhood.others
        self._tables = (
            self._neighbours(seen, searched[_OWN], neighbourhood.neighbours, neighbourhood.rims),
            self._neighbours(seen, searched[_OTHER], others),
            self._neighbours(seen, searched[_AMPLE], others + neighbourhood.spare),
        )

    def cut(self, keys: ArrayLike) -> Cut:
        """The patches of these pairs (run, tile)."""
        (own, tiles), tiling = np.array(keys, np.intp).reshape(-1, 2).T.copy(), self.tiling
        observations = self._steps[self._rows[own]], self._sources[self._rows[own]], self._tables
        return _cut(
            *observations, self._wanted, tiles, tiling.starts, tiling.members, tiling.weights
        )

    def steps(self, run: int) -> Ints:
        """The steps of a run that is needed, and then the nearest others that hold observations."""
        steps = self._steps[self._rows[run]]
        return np.asarray(steps[steps >= 0])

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
            space = self.tiling.space
            first = space.rim(~seen[step] | self._wanted[step]) if rims else None
            return space.around(self.tiling.centres[needed[step]], seen[step], count, first)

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
def _cut(
    steps: Ints,
    sources: Ints,
    tables: tuple[NDArray[np.int32], ...],
    wanted: Bools,
    tiles: Ints,
    starts: Ints,
    members: Ints,
    weights: Floats,
) -> Cut:
    """Each patch has a row of `steps`, padded with −1, and in `sources` the table for each."""
    most = 0
    for patch, tile in enumerate(tiles):
        for source in sources[patch]:
            most += tables[source].shape[2] if source >= 0 else 0
            most += starts[tile + 1] - starts[tile] if source == _OWN else 0
    firsts, observed = np.zeros(len(tiles) + 1, np.intp), np.empty(len(tiles), np.intp)
    cells, shares, at = np.empty((3, most), np.intp), np.zeros(most), 0
    for patch, tile in enumerate(tiles):
        for slot, step in enumerate(steps[patch]):
            if step >= 0:
                for site in tables[sources[patch, slot]][step, tile]:
                    if site >= 0:
                        cells[0, at], cells[1, at], cells[2, at] = step, site, slot
                        at += 1
        observed[patch] = at - firsts[patch]
        for slot, step in enumerate(steps[patch]):
            if sources[patch, slot] == _OWN:
                for member in range(starts[tile], starts[tile + 1]):
                    if wanted[step, members[member]]:
                        cells[0, at], cells[1, at], cells[2, at] = step, members[member], slot
                        shares[at] = weights[member]
                        at += 1
        firsts[patch + 1] = at
    return Cut(firsts, observed, cells[0, :at], cells[1, :at], cells[2, :at], shares[:at])
