"""Sites that the archive never saw: their statistics are kriged from their neighbours'."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints

_NEIGHBOURS = 12
_CHUNK = 20_000


@dataclass(frozen=True, eq=False)
class Extension:
    """Ordinary kriging from the `seen` sites to all, under a linear variogram."""

    positions: Floats
    seen: Bools
    matrix: csr_array  # (unseen, seen)
    spread: Floats  # the kriging variance at the unseen sites, for a variogram of slope one

    @classmethod
    def build(cls, positions: Floats, seen: Bools) -> Self:
        return cls(positions, seen, *_krige(positions[seen], positions[~seen], 0))

    def __call__(self, fields: Floats) -> Floats:
        """Extend (seen sites, k) to (sites, k)."""
        out = np.empty((len(self.seen), *fields.shape[1:]))
        out[self.seen], out[~self.seen] = fields, self.matrix @ fields
        return out

    def variance(self, fields: Floats) -> Floats:
        """The expected squared error of the extension at each site, summed over the fields.

        The variogram's slope is measured by kriging some of the seen sites from the others.
        """
        known, out = self.positions[self.seen], np.zeros(len(self.seen))
        if len(known) < 2:
            out[~self.seen] = (fields[:, 1:] ** 2).sum()
            return out
        tested: Ints = np.arange(0, len(known), 1 + len(known) // 2000)
        matrix, spread = _krige(known, known[tested], 1)
        errors = ((matrix @ fields - fields[tested]) ** 2).sum(axis=1)
        out[~self.seen] = self.spread * errors.sum() / spread.sum()
        return out


def _krige(known: Floats, targets: Floats, skip: int) -> tuple[csr_array, Floats]:
    """Weights and variances, from the nearest known points but the first `skip`."""
    count = min(_NEIGHBOURS, len(known) - skip)
    distance, nearest = cKDTree(known).query(targets, np.arange(count) + 1 + skip)
    unit = distance.mean() or 1.0
    # A small nugget keeps the system regular when stations coincide.
    right = np.column_stack([distance / unit + 0.01, np.ones(len(targets))])
    solution = np.empty_like(right)
    for at in range(0, len(targets), _CHUNK):
        points = known[nearest[at : at + _CHUNK]] / unit
        apart = np.linalg.norm(points[:, :, None] - points[:, None], axis=3)
        system = np.pad(
            apart + 0.01 * (1 - np.eye(count)), ((0, 0), (0, 1), (0, 1)), constant_values=1
        )
        system[:, -1, -1] = 0
        solution[at : at + _CHUNK] = np.linalg.solve(system, right[at : at + _CHUNK, :, None])[
            ..., 0
        ]
    starts = np.arange(len(targets) + 1) * count
    matrix = csr_array(
        (solution[:, :-1].ravel(), nearest.ravel(), starts), (len(targets), len(known))
    )
    return matrix, (solution * right).sum(axis=1) * unit
