"""Fit one part of the mean, a cycle or the trend, and learn how much of it to believe.

A climatology taken site by site from gappy data is mostly noise. So a part is fitted to the scores
of the filled archive's components, which pool the sites, by ridge regressions that prefer smooth
shapes. Each component's ridge is the one that best predicts stretches of time that were left out.
A cycle that does not repeat, or is seen only once, predicts nothing.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.mean import Cycle, Part

_FOLDS = 4
_MANY_TURNS = 12
_RIDGES = np.append(np.inf, 10.0 ** np.arange(3, -3.1, -0.5))  # per 100 signals, at harmonic 1
_BLOCKS = 24  # of time, whose gains count as independent


class PartFit(NamedTuple):
    """What one part of the mean makes of some scores."""

    weights: Floats  # (functions, rank)
    gain: float  # the share of the variance that it predicts in stretches that are left out
    standard_error: float  # of that share


class _Ridge:
    """The solutions of normal equations under any ridge, from one eigendecomposition."""

    def __init__(self, gram: Floats, product: Floats) -> None:
        self._values, self.vectors = np.linalg.eigh(gram)
        self._along = self.vectors.T @ product

    def along_vectors(self, ridge: Floats | float) -> Floats:
        """The weights in the basis of the `vectors`. Each column may have its own `ridge`."""
        return np.asarray(self._along / (self._values[:, None] + ridge))

    def weights(self, ridge: Floats) -> Floats:
        return np.asarray(self.vectors @ self.along_vectors(ridge))


def fit_part(part: Part, design: Floats, scores: Floats, times: Floats) -> PartFit:
    """Regress the `scores` (signals, rank) on the `design`, the part's functions at the `times`."""
    if turns := _turns(part, times):
        # Slower changes can dwarf a cycle, though they are no part of the error in a gap.
        design, scores = (
            _high_pass(each, times, 2 * times[-1] / turns) for each in (design, scores)
        )
    # The prior standard deviation of a harmonic falls as its number rises.
    prior = 1 / part.roughness
    design, fold, ridges = design * prior, _folds(part, times), _RIDGES * len(times) / 100
    pieces = [(design[fold == k], scores[fold == k]) for k in range(_FOLDS)]
    sums = [(x.T @ x, x.T @ y) for x, y in pieces]
    gram, product = np.sum([g for g, _ in sums], axis=0), np.sum([p for _, p in sums], axis=0)
    without = [_Ridge(gram - own_gram, product - own_product) for own_gram, own_product in sums]
    gains = sum(_gains(rest, *own, ridges) for rest, own in zip(without, sums, strict=True))
    # Components of like rank share their evidence, or some would gain by chance.
    totals, ranks = (scores**2).sum(axis=0) + 1e-300, np.log(np.arange(1, scores.shape[1] + 1))
    best = ridges[((gains / totals) @ (np.abs(ranks[:, None] - ranks) < 0.25)).argmax(axis=0)]

    by_signal = np.zeros(len(times))
    for number, ((x, y), rest) in enumerate(zip(pieces, without, strict=True)):
        predicted = x @ rest.weights(best)
        by_signal[fold == number] = np.einsum("ik,ik->i", predicted, 2 * y - predicted)
    by_block = np.bincount(np.arange(len(times)) * _BLOCKS // len(times), by_signal) / totals.sum()
    weights = prior[:, None] * _Ridge(gram, product).weights(best)
    return PartFit(weights, float(by_block.sum()), float(np.sqrt(len(by_block) * by_block.var())))


def _gains(fitted: _Ridge, gram: Floats, product: Floats, ridges: Floats) -> Floats:
    """The squares that each ridge saves on other signals, which have these sums: (ridges, rank)."""
    gram, product = fitted.vectors.T @ gram @ fitted.vectors, fitted.vectors.T @ product
    solutions = map(fitted.along_vectors, ridges)
    return np.array([(each * (2 * product - gram @ each)).sum(axis=0) for each in solutions])


def _turns(part: Part, times: Floats) -> float:
    """How often a cycle repeats, if that is enough to tell it from slower changes; else zero."""
    turns = float(times[-1] / part.whole) if isinstance(part, Cycle) else 0.0
    return turns * (turns > _MANY_TURNS)


def _high_pass(series: Floats, times: Floats, width: float) -> Floats:
    """Each column less its running mean over a `width` of time."""
    first, last = np.searchsorted(times, [times - width / 2, times + width / 2])
    sums = np.cumsum(np.pad(series, ((1, 0), (0, 0))), axis=0)
    return np.asarray(series - (sums[last] - sums[first]) / (last - first)[:, None])


def _folds(part: Part, times: Floats) -> Ints:
    """Long stretches of whole turns, so that weather that lasts is not taken for a cycle."""
    length = times[-1] / _FOLDS * (1 + 1e-9)
    if isinstance(part, Cycle):
        length = part.whole * max(1, length // (2 * part.whole))
    return np.asarray(times // length % _FOLDS, np.intp)
