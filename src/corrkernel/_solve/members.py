"""The gappy signals that a spectrum was made from, so that it can leave them out again.

A signal inside its own kernel only confirms the fill it had, and its error bars collapse.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._learn.archives import fold_rows
from corrkernel._prior.spectrum import Spectrum

_COMPARED_SITES = 1000
_LEAST_EVIDENCE = 10  # values that must agree before it cannot be chance
_SAME = 0.02  # of the anomaly: a difference that rounding or repacking explains


@dataclass(frozen=True, eq=False)
class Members:
    """How to know each signal again, and its coefficients in the spectrum's basis."""

    fingerprints: NDArray[np.uint64]
    scores: Floats  # (signals, rank)

    def spectra(
        self, spectrum: Spectrum, values: Floats
    ) -> list[tuple[Callable[[], Spectrum], Ints]]:
        """The rows of `values` that are members, in groups, each with a spectrum without them."""
        found, count = self._identify(spectrum, values), len(self.scores)
        return [
            (partial(spectrum.without, self.scores[fold], count), rows)
            for fold in fold_rows(count)
            if len(rows := np.flatnonzero(np.isin(found, fold)))
        ]

    def _identify(self, spectrum: Spectrum, values: Floats) -> Ints:
        """Each row's member, or −1. One that was rounded or given more gaps is still known."""
        numbers = {mark: number for number, mark in enumerate(self.fingerprints.tolist())}
        found = np.array([numbers.get(mark, -1) for mark in fingerprints(values).tolist()], np.intp)
        if len(rows := np.flatnonzero(found < 0)):
            sites = np.unique(np.linspace(0, values.shape[1] - 1, _COMPARED_SITES).astype(np.intp))
            known = spectrum.basis[sites] @ self.scores.T
            for part in np.array_split(rows, 1 + len(rows) // 1000):
                given = values[np.ix_(part, sites)] - spectrum.mean[sites]
                seen, given = np.isfinite(given), np.nan_to_num(given)
                size = (given**2).sum(axis=1)
                apart = size[:, None] - 2 * given @ known + seen @ known**2
                same = (apart.min(axis=1) < _SAME**2 * size) & (seen.sum(axis=1) >= _LEAST_EVIDENCE)
                found[part[same]] = apart.argmin(axis=1)[same]
        return found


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
