"""Overlapping tiles of sites, and the observations that inform each tile."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import reproducible
from corrkernel._prior.parameters import Sites
from corrkernel._solve.nearest import in_rings

_OVERLAP = 0.5  # half-width of the band in which neighbouring tiles blend, in tile radii
_ADJACENT = 5  # a cell of a grid, and the four beside it
# Tiles by metric and size. On a million sites they take seconds, and most stages need the same.
_BUILT: "WeakKeyDictionary[Sites, dict[bytes, dict[int, Tiling]]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Space:
    """Points in one metric, among which neighbours are searched."""

    positions: Floats
    order: Ints  # the points along a space-filling walk: every n-th of them is an even sample

    def rim(self, gaps: Bools) -> Bools:
        """The points that are in a gap or next to one."""
        return np.asarray(gaps[self._adjacent].any(axis=0))

    @cached_property
    def _adjacent(self) -> Ints:
        """Each point and those nearest to it: (few, points). Ties go by the walk's order."""
        found = neighbours(self.positions[self.order], self.positions, _ADJACENT)[1]
        return np.asarray(self.order[found.T.copy()])

    def around(
        self, centres: Floats, seen: Bools, count: int, first: Bools | None = None
    ) -> NDArray[np.int32]:
        """About `count` observed points around each of the `centres`, in rows padded with −1.

        They are the nearest ones, then ever sparser rings out to the whole domain. The rings
        thin a fixed order of points, so that signals with different gaps share most neighbours.
        The nearest are taken among the `first`, if there are enough of those.
        """
        if np.count_nonzero(seen) <= count:
            return np.tile(np.flatnonzero(seen).astype(np.int32), (len(centres), 1))
        preferred = seen if first is None else seen & first
        chosen = in_rings(self.positions, self.order, np.array([seen, preferred]), centres, count)
        chosen.sort(axis=1)
        chosen[:, 1:][chosen[:, 1:] == chosen[:, :-1]] = -1
        return chosen


@dataclass(frozen=True, eq=False)
class Tiling:
    """Tiles whose weights sum to one at every site and fall to zero at each tile's rim."""

    space: Space
    centres: Floats
    starts: Ints  # (tiles + 1,): where each tile begins in the next two arrays
    members: Ints
    weights: Floats
    home: Ints  # the tile that weighs most at each site

    @classmethod
    def build(cls, sites: Sites, positions: Floats, size: int) -> "Tiling":
        """Cover `sites` at these `positions` with tiles of about `size`, before their overlap.

        The sites are taken in the canonical order, so their own plays no part. The tiles are kept
        for as long as the sites are.
        """
        metric = hashlib.sha256(positions.tobytes()).digest()
        by_size = _BUILT.setdefault(sites, {}).setdefault(metric, {})
        if size not in by_size:
            canonical = sites.ranks.argsort()
            space = by_size[min(by_size)].space if by_size else _walked(positions, canonical)
            by_size[size] = cls._cut(space, canonical, size)
        return by_size[size]

    @classmethod
    def _cut(cls, space: Space, canonical: Ints, size: int) -> Self:
        positions = space.positions[canonical]
        leaves = compact_parts(positions, -(-len(positions) // size))
        centres, variances = np.stack([_extent(positions[leaf]) for leaf in leaves], axis=1)
        radii = np.sqrt(variances.sum(axis=1))
        distance, tile = neighbours(centres, positions, 4)
        band = 2 * _OVERLAP * radii[tile[:, :1]] + 1e-300
        weight = np.maximum(0, 1 - np.minimum(distance - distance[:, :1], band) / band) ** 2
        weight[weight < 0.04] = 0
        weight /= weight.sum(axis=1, keepdims=True)
        site, slot = np.nonzero(weight)
        by_tile = np.argsort(tile[site, slot], kind="stable")
        site, slot = site[by_tile], slot[by_tile]
        starts = np.searchsorted(tile[site, slot], np.arange(len(leaves) + 1))
        home = tile[canonical.argsort(), 0]
        return cls(space, centres, starts, canonical[site], weight[site, slot], home)

    def __len__(self) -> int:
        return len(self.centres)

    def tile(self, number: int) -> tuple[Ints, Floats]:
        """The sites of a tile, and its weights there."""
        part = slice(*self.starts[number : number + 2])
        return self.members[part], self.weights[part]


def _walked(positions: Floats, canonical: Ints) -> Space:
    return Space(np.ascontiguousarray(positions), canonical[walk(positions[canonical])])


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
    sites = sites[np.argsort(points[:, _extent(points)[1].argmax()], kind="stable")]
    first = _split(positions, sites[:cut], parts // 2)
    return first + _split(positions, sites[cut:], parts - parts // 2)


@reproducible
def _extent(points: Floats) -> Floats:
    """The mean and the variance along each axis, in a fraction of NumPy's time for so few axes."""
    out = np.zeros((2, points.shape[1]))
    for axis in range(points.shape[1]):
        total, squares = 0.0, 0.0
        for value in points[:, axis]:
            total += value
        for value in points[:, axis]:
            squares += (value - total / len(points)) ** 2
        out[0, axis], out[1, axis] = total / len(points), squares / len(points)
    return out
