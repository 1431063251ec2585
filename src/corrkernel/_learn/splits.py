"""Three disjoint sets of held-out cells: one tunes and chooses, one calibrates, one reports."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._learn import policy
from corrkernel._learn.unseen import kept_apart
from corrkernel._prior.variables import Variables
from corrkernel._solve.tiling import part_numbers

Roles = NDArray[np.int8]
_STRETCHES = 60  # of steps, each of which borrows the gaps of another
# Multiples of these irrational numbers spread evenly, and fall in step with no season.
_GOLDEN, _PLASTIC = 0.6180339887498949, (0.7548776662466927, 0.5698402909980532)


class Role(IntEnum):
    """What a held-out cell is for."""

    TUNE = 1
    CALIBRATE = 2
    REPORT = 3


_TURNS = np.array([Role.TUNE, Role.CALIBRATE, Role.TUNE, Role.REPORT], np.int8)


@dataclass(frozen=True, eq=False)
class Split:
    """Observed cells that are hidden from the moments, in the shapes of the archive's own gaps.

    Trials may give some of them back as readings, but ask about a cell in its own role alone.
    """

    hidden: Roles  # (signals, sites): the role of each hidden cell, and zero elsewhere
    others: tuple[Roles, ...]  # like it: further gaps for trials, which learning does see
    part: Ints  # (sites,): small parts of the domain, among which the roles take turns

    @classmethod
    def of(cls, seen: Bools, places: Floats, variables: Variables, precise: Bools) -> "Split":
        """Hide `precise` cells of the targets, the more the more gaps they have."""
        (count, sites), scored = seen.shape, seen[:, variables.targets]
        readings = int(scored.sum())
        budget = policy.own_gap_share(scored) * policy.hidden_cells(count, sites, readings)
        part = part_numbers(places, policy.role_parts(min(count, _STRETCHES), sites))
        hidden = borrowed_gaps(seen, places, variables, budget) & precise
        # Roles turn with the stretches that have hidden cells, so that each gets its share.
        stretch = _stretches(count)
        turn = np.cumsum(np.bincount(stretch, hidden.any(axis=1)) > 0)[stretch] % len(_TURNS)
        turns = _TURNS[(np.arange(len(_TURNS))[:, None] + part) % len(_TURNS)]
        draws = range(1, 1 + policy.redraws(count, sites, readings, _effective_runs(hidden)))
        others = (borrowed_gaps(seen, places, variables, budget, draw) & precise for draw in draws)
        return cls(hidden * turns[turn], tuple(gaps * turns[turn] for gaps in others), part)

    def roles_in(self, stretch: int) -> Roles:
        """The role of each site's other cells, in a stretch that is left out."""
        return _TURNS[(stretch + self.part) % len(_TURNS)]


def borrowed_gaps(
    seen: Bools, places: Floats, variables: Variables, cells: float, draw: int = 0
) -> Bools:
    """About so many `cells` of the targets, which are seen but are gaps at another time.

    Each stretch of steps borrows the gaps of another, so that gaps keep their real shape, in time
    as well. A lone signal borrows its own, turned or shifted anew in each `draw`. Of these gaps,
    whole blocks are kept that are as long and as wide as gaps tend to be: part of a gap would be
    given away by the rest of it, whereas hiding all of many scattered ones would leave the data far
    sparser than they are.
    """
    (count, sites), rng = seen.shape, policy.generator(policy.Stream.HIDDEN_CELLS, draw)
    if cells < 1:
        return np.zeros_like(seen)
    stretch, apart = _stretches(count), kept_apart(places, variables.of_site)
    spread = (1 + stretch + draw * _STRETCHES) * _GOLDEN % 1
    donors = seen[(np.arange(count) + 1 + (spread * (count - 1)).astype(np.intp)) % count]
    if count == 1:
        donors = np.roll(seen if draw % 2 else seen[:, ::-1], int(draw * _GOLDEN % 1 * sites))
    gaps = seen & ~donors & variables.targets
    if gaps.sum() < min(cells / 2, 2000):  # real gaps are too rare; clouds make up the number
        for row in rng.permutation(count)[: round(cells / 0.3 / variables.targets.sum())]:
            gaps[row] |= seen[row] & variables.targets & ~observed_pattern(places, True, 0.7, rng)

    tested = np.flatnonzero(variables.targets)
    tested = tested[:: 1 + len(tested) // 5000]
    beside = cKDTree(apart).query(apart[tested], [min(2, sites)])[1][:, 0]
    length = min(_extent(seen[1:, tested], seen[:-1, tested]), -(-count // _STRETCHES))
    width = _extent(seen[:, tested], seen[:, beside]) ** 2
    parts = int(np.clip(sites // width, policy.fewest_parts(sites), 2000))
    start = np.searchsorted(stretch, stretch)  # blocks begin anew with every stretch
    block = np.cumsum((np.arange(count) - start) % length == 0) + draw
    chance = (block[:, None] * _PLASTIC[0] + np.arange(parts) * _PLASTIC[1]) % 1
    gaps &= (chance < cells / max(1, gaps.sum()))[:, part_numbers(apart, parts)]
    # Every site keeps an observation, or its mean could not be learned at all.
    return np.asarray(gaps & ((seen & ~gaps).any(axis=0) | (count == 1)))


def _effective_runs(hidden: Bools) -> float:
    """How many runs of one length would weigh as evenly as those of the hidden cells in time."""
    edges = np.flatnonzero(np.diff(hidden.T, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return float(lengths.sum() ** 2 / np.sum(lengths**2)) if len(lengths) else np.inf


def _extent(here: Bools, beside: Bools) -> int:
    """A few times the length of a typical gap, in cells, from how often neighbours differ."""
    if not here.size:
        return 1
    by_chance = 2 * here.mean() * (1 - here.mean())
    return max(1, round(4 * (by_chance / max(np.mean(here != beside), 1e-9) - 1)))


def _stretches(count: int) -> Ints:
    return np.arange(count) * min(count, _STRETCHES) // count


def observed_pattern(
    positions: Floats, clouds: bool, share: float, rng: np.random.Generator
) -> Bools:
    """A `share` of the sites: scattered ones, or the clearings of a smooth random field."""
    field = rng.random(len(positions))
    if clouds:
        extent = np.sqrt(sum(axis.var() for axis in positions.T)) or 1.0
        length = extent * np.exp(rng.uniform(np.log(0.04), np.log(0.4)))
        angles = (positions - positions[0]) @ rng.standard_normal((positions.shape[1], 16)) / length
        field = 1e-3 * field + np.cos((angles + rng.uniform(0, 7, 16)).astype(np.float32)).sum(1)
    count = min(max(3, round(share * len(field))), len(field) - 1)
    return np.asarray(field < np.partition(field, count)[count])
