"""Three disjoint sets of held-out cells: one tunes and chooses, one calibrates, one reports."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import product

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._learn import policy
from corrkernel._solve.tiling import compact_parts

Roles = NDArray[np.int8]
_GOLDEN = (5**0.5 - 1) / 2
_STRETCHES = 60  # of steps, each of which borrows the gaps of another


class Role(IntEnum):
    """What a held-out cell is for."""

    TUNE = 1
    CALIBRATE = 2
    REPORT = 3


_TURNS = np.array([Role.TUNE, Role.CALIBRATE, Role.TUNE, Role.REPORT], np.int8)


@dataclass(frozen=True, eq=False)
class Split:
    """Observed cells that are hidden from all learning, in the shapes of the archive's own gaps.

    Each stretch of steps borrows the gaps of another, so that gaps keep their real shape, in time
    as well. They are hidden whole within large quarters of the domain: a smaller part of a gap
    would be given away by the rest of it, through the fills of other signals.
    """

    hidden: Roles  # (signals, sites): the role of each hidden cell, and zero elsewhere
    region: Ints  # (sites,): small parts of the domain, among which the roles take turns

    @classmethod
    def of(cls, seen: Bools, positions: Floats, cells: float) -> "Split":
        """Hide about so many `cells`."""
        rng, (count, sites) = policy.generator(1), seen.shape
        stretches = np.array_split(np.arange(count), min(count, _STRETCHES))
        quarters = compact_parts(positions, min(sites, 4))
        split = cls(np.zeros(seen.shape, np.int8), np.empty(sites, np.intp))
        for number, part in enumerate(
            compact_parts(positions, policy.regions(len(stretches), sites))
        ):
            split.region[part] = number
        # Multiples of the golden ratio spread evenly, and fall in step with no season.
        spread = np.arange(1, len(stretches) + 1) * _GOLDEN % 1
        lags = 1 + (spread * (count - 1)).astype(np.intp)
        gaps = seen & ~seen[(np.arange(count) + np.repeat(lags, list(map(len, stretches)))) % count]
        if gaps.sum() < min(cells / 2, 2000):  # real gaps are too rare; clouds make up the number
            for row in rng.permutation(count)[: round(cells / 0.3 / sites)]:
                gaps[row] |= seen[row] & ~observed_pattern(positions, True, 0.7, rng)
        # The stretches take turns, or the clearest signals would supply nearly all the cells.
        order = spread.argsort()
        for turn, (place, stretch) in product(range(len(quarters)), enumerate(order)):
            quarter = quarters[(turn + place) % len(quarters)]
            block = np.ix_(stretches[stretch], quarter)
            if (size := gaps[block].sum()) <= 2 * cells:
                split.hidden[block] = gaps[block] * split.roles_in(place // len(quarters))[quarter]
                cells -= size
        # Every site keeps an observation, or its mean could not be learned at all.
        split.hidden[:, ~(seen & (split.hidden == 0)).any(axis=0)] = 0
        return split

    def roles_in(self, stretch: int) -> Roles:
        """The role of each site's held-out cells in a stretch."""
        return _TURNS[(stretch + self.region) % len(_TURNS)]


def observed_pattern(
    positions: Floats, clouds: bool, share: float, rng: np.random.Generator
) -> Bools:
    """A `share` of the sites: scattered ones, or the clearings of a smooth random field."""
    field = rng.random(len(positions))
    if clouds:
        extent = np.sqrt(positions.var(axis=0).sum()) or 1.0
        length = extent * np.exp(rng.uniform(np.log(0.04), np.log(0.4)))
        angles = (positions - positions[0]) @ rng.standard_normal((positions.shape[1], 16)) / length
        field = 1e-3 * field + np.cos((angles + rng.uniform(0, 7, 16)).astype(np.float32)).sum(1)
    count = min(max(3, round(share * len(field))), len(field) - 1)
    return np.asarray(field < np.partition(field, count)[count])
