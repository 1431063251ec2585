"""The signals that a spectrum was made from, so that it can leave them out again.

A signal inside its own kernel only confirms the fill it had, and its error bars collapse.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints, evenly
from corrkernel._prior.moments import Moments

_COMPARED_SITES = 1000
_LEAST_EVIDENCE = 10  # values that must agree before it cannot be chance
_SAME = 0.02  # of the anomaly: a difference that rounding or repacking explains


@dataclass(frozen=True, eq=False)
class Folds:
    """Moments, and what it takes to leave groups of their signals out."""

    moments: Moments
    count: int  # of all the signals that the moments were made from
    scores: Floats  # (members, rank): the coefficients of those that can be left out
    fold: Ints  # (members,): the group of each

    def without(self, fold: int, rank: int | None = None, sites: Ints | None = None) -> Moments:
        """The moments without one group, up to `rank`. No member is in the group −1."""
        return self.without_members(self.fold == fold, rank, sites)

    def without_members(
        self, members: Bools, rank: int | None, sites: Ints | None = None
    ) -> Moments:
        """The moments without these members, up to `rank`, on some `sites` or all."""
        moments = self.moments if sites is None else self.moments.at(sites)
        if not 0 < members.sum() < self.count:
            return moments.truncated(rank)
        return moments.expanded(self._downdate(members, rank))

    def _downdate(self, members: Bools, rank: int | None) -> Moments:
        return self.moments.downdate(self.scores[members], self.count, rank)

    def identify(self, known_by: NDArray[np.uint64], values: Floats) -> Ints:
        """The group of each row of `values`, or −1, given each member's fingerprint.

        A member that was rounded or given more gaps is still known.
        """
        if not len(known_by):
            return np.full(len(values), -1)
        numbers = {mark: number for number, mark in enumerate(known_by.tolist())}
        found = np.array([numbers.get(mark, -1) for mark in fingerprints(values).tolist()], np.intp)
        if len(rows := np.flatnonzero(found < 0)):
            sites = evenly(values.shape[1], _COMPARED_SITES)
            known = self.moments.spectrum.basis[sites] @ self.scores.T
            for part in np.array_split(rows, 1 + len(rows) // 1000):
                given = values[np.ix_(part, sites)] - self.moments.mean.level[sites]
                seen, given = np.isfinite(given), np.nan_to_num(given)
                size = (given**2).sum(axis=1)
                apart = size[:, None] - 2 * given @ known + seen @ known**2
                same = (apart.min(axis=1) < _SAME**2 * size) & (seen.sum(axis=1) >= _LEAST_EVIDENCE)
                found[part[same]] = apart.argmin(axis=1)[same]
        return np.where(found < 0, -1, self.fold[found])


class RememberingFolds(Folds):
    """Folds that keep their downdates, since every stage of learning leaves out the same groups.

    Those of full rank are not kept, as each could be as large as the archive.
    """

    @cached_property
    def _kept(self) -> dict[tuple[bytes, int], Moments]:
        return {}

    def _downdate(self, members: Bools, rank: int | None) -> Moments:
        if rank is None:
            return super()._downdate(members, rank)
        if (key := (members.tobytes(), rank)) not in self._kept:
            self._kept[key] = super()._downdate(members, rank)
        return self._kept[key]


def fingerprints(values: Floats) -> NDArray[np.uint64]:
    """A hash of each signal's gaps and values, the latter rounded to single precision."""
    rows = (np.where(np.isnan(row), np.inf, row).astype("<f4") for row in values)
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8").copy()


def repeats(values: Floats) -> Bools:
    """The signals that are copies of an earlier one, and too varied to be so by chance."""
    _, first, kind = np.unique(fingerprints(values), return_index=True, return_inverse=True)
    copies = np.zeros(len(values), bool)
    for row in np.flatnonzero(first[kind] != np.arange(len(values))):
        signal = values[row]
        varied = len(np.unique(signal[np.isfinite(signal)])) >= _LEAST_EVIDENCE
        copies[row] = varied and np.array_equal(signal, values[first[kind[row]]], equal_nan=True)
    return copies
