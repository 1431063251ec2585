"""Overlapping tiles of sites, and the observations that inform each tile."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._solve.nearest import in_rings

_OVERLAP = 0.5  # half-width of the band in which neighbouring tiles blend, in tile radii
_ADJACENT = 5  # a cell of a grid, and the four beside it
# Predictors in one metric share their tiles, which on a million sites take seconds and 80 MB.
_IN_USE: "WeakValueDictionary[object, Tiling]" = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Tiling:
    """Tiles whose weights sum to one at every site and fall to zero at each tile's rim."""

    positions: Floats
    centres: Floats
    starts: Ints  # (tiles + 1,): where each tile begins in the next two arrays
    members: Ints
    weights: Floats
    home: Ints  # the tile that weighs most at each site
    order: Ints  # the sites along a space-filling walk: every n-th of them is an even sample

    @classmethod
    def build(cls, positions: Floats, size: int, ranks: Ints) -> "Tiling":
        """Cover `positions` with tiles of about `size` sites each, before their overlap.

        The sites are taken in the order of their `ranks`, so their own order plays no part.
        """
        canonical = ranks.argsort()
        key = size, hashlib.sha256(positions[canonical].tobytes() + canonical.tobytes()).digest()
        if (tiling := _IN_USE.get(key)) is None:
            cut, back = cls._cut(positions[canonical], size), canonical.argsort()
            tiling = _IN_USE[key] = replace(
                cut,
                positions=np.ascontiguousarray(positions),
                members=canonical[cut.members],
                home=cut.home[back],
                order=canonical[cut.order],
            )
        return tiling

    @classmethod
    def _cut(cls, positions: Floats, size: int) -> Self:
        order = walk(positions)
        leaves = compact_parts(positions, -(-len(positions) // size))
        centres = np.array([positions[leaf].mean(axis=0) for leaf in leaves])
        radii = np.array([np.sqrt(positions[leaf].var(axis=0).sum()) for leaf in leaves])
        distance, tile = neighbours(centres, positions, 4)
        band = 2 * _OVERLAP * radii[tile[:, :1]] + 1e-300
        weight = np.maximum(0, 1 - np.minimum(distance - distance[:, :1], band) / band) ** 2
        weight[weight < 0.04] = 0
        weight /= weight.sum(axis=1, keepdims=True)
        site, slot = np.nonzero(weight)
        by_tile = np.argsort(tile[site, slot], kind="stable")
        site, slot = site[by_tile], slot[by_tile]
        starts = np.searchsorted(tile[site, slot], np.arange(len(leaves) + 1))
        return cls(positions, centres, starts, site, weight[site, slot], tile[:, 0].copy(), order)

    def __len__(self) -> int:
        return len(self.centres)

    def tile(self, number: int) -> tuple[Ints, Floats]:
        """The sites of a tile, and its weights there."""
        part = slice(*self.starts[number : number + 2])
        return self.members[part], self.weights[part]

    def rim(self, gaps: Bools) -> Bools:
        """The sites that are in a gap or next to one."""
        return np.asarray(gaps[self._adjacent].any(axis=0))

    @cached_property
    def _adjacent(self) -> Ints:
        """Each site and those nearest to it: (few, sites). Ties go by the walk's order."""
        found = neighbours(self.positions[self.order], self.positions, _ADJACENT)[1]
        return np.asarray(self.order[found.T.copy()])

    def neighbours(
        self, seen: Bools, count: int, tiles: Ints, first: Bools | None = None
    ) -> NDArray[np.int32]:
        """About `count` observed sites for each of `tiles`, in rows padded with −1.

        They are the nearest ones, then ever sparser rings out to the whole domain. The rings
        thin a fixed order of sites, so that signals with different gaps share most neighbours.
        The nearest are taken among the `first`, if there are enough of those.
        """
        if np.count_nonzero(seen) <= count:
            return np.tile(np.flatnonzero(seen).astype(np.int32), (len(tiles), 1))
        preferred = seen if first is None else seen & first
        masks = np.array([seen, preferred])
        chosen = in_rings(self.positions, self.order, masks, self.centres[tiles], count)
        chosen.sort(axis=1)
        chosen[:, 1:][chosen[:, 1:] == chosen[:, :-1]] = -1
        return chosen


def walk(positions: Floats) -> Ints:
    """The sites in the order of a space-filling walk."""
    return np.asarray(cKDTree(positions, leafsize=2).indices)


def neighbours(known: Floats, targets: Floats, most: int, skip: int = 0) -> tuple[Floats, Ints]:
    """The distances and numbers of the nearest known points, but for the first `skip`."""
    distance, numbers = cKDTree(known).query(targets, np.arange(skip, len(known))[:most] + 1)
    return distance, numbers


def compact_parts(positions: Floats, parts: int) -> list[Ints]:
    """Cut the sites into equal, compact parts, always across the widest axis."""
    return _split(positions, np.arange(len(positions)), parts)


def part_numbers(positions: Floats, count: int) -> Ints:
    """For each site, which of `count` compact parts holds it."""
    parts = compact_parts(positions, count)
    return np.repeat(np.arange(len(parts)), list(map(len, parts)))[np.concatenate(parts).argsort()]


def _split(positions: Floats, sites: Ints, parts: int) -> list[Ints]:
    if parts == 1:
        return [sites]
    points = positions[sites]
    cut = len(sites) * (parts // 2) // parts
    # A grid is full of ties, and only a stable sort breaks them alike on every processor.
    sites = sites[np.argsort(points[:, points.var(axis=0).argmax()], kind="stable")]
    first = _split(positions, sites[:cut], parts // 2)
    return first + _split(positions, sites[cut:], parts - parts // 2)
