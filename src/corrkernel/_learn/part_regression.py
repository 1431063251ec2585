"""Fit one part of the mean, a cycle or the trend, and learn how much of it to believe.

A climatology taken site by site from gappy data is mostly noise. So a part is fitted to the scores
of the filled archive's components, which pool the sites, by ridge regressions that prefer smooth
shapes. Each component's ridge is the one that best predicts stretches of time that were left out.
A shape that does not repeat, or is seen only once, predicts nothing.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn.ridge_folds import RidgeFold
from corrkernel._prior.mean import Cycle, Part

_FOLDS = 4
_MANY_TURNS = 12
# Of a lone wave. Fewer leave it open, and with more the whole shape is learned as well without it.
_LEAST_TURNS, _MOST_TURNS = 0.5, 1.75
_WAVE_STRETCH = 1 / 8  # of a turn. Weather does not last so long, and few gaps last longer
_RIDGES = np.append(np.inf, 10.0 ** np.arange(3, -3.1, -0.5))  # per 100 signals, at harmonic 1
_BLOCKS = 24  # of time, whose gains count as independent


class PartFit(NamedTuple):
    """What one part of the mean makes of some scores."""

    weights: Floats  # (functions, rank)
    gain: float  # the share of the variance that it predicts in stretches that are left out
    standard_error: float  # of that share


class PartRegression:
    """One part at some times, ready to be fitted to any scores (signals, rank) at those times."""

    def __init__(self, part: Part, times: Floats) -> None:
        self.functions, self._times, self._turns = part.functions(times), times, _turns(part, times)
        self._prior = 1 / part.roughness  # the standard deviation of each weight
        design, fold = self._quick(self.functions) * self._prior, _folds(part, times)
        gram = design.T @ design
        self._folds = [RidgeFold(design, fold == number, gram) for number in range(_FOLDS)]
        self._whole = RidgeFold(design, np.zeros(len(times), bool), gram)  # it leaves nothing out

    def fit(self, scores: Floats) -> PartFit:
        """Choose each component's ridge, and see what it gains."""
        scores, count = self._quick(scores - scores.mean(axis=0)), len(scores)
        products = [fold.design.T @ scores[fold.members] for fold in self._folds]
        whole, ridges = np.sum(products, axis=0), _RIDGES * count / 100
        pairs = list(zip(self._folds, products, strict=True))
        gains = sum(fold.gains(own, whole, ridges) for fold, own in pairs)
        # Components of like rank share their evidence, or some would gain by chance.
        totals, ranks = (scores**2).sum(axis=0) + 1e-300, np.log(np.arange(1, scores.shape[1] + 1))
        best = ridges[((gains / totals) @ (np.abs(ranks[:, None] - ranks) < 0.25)).argmax(axis=0)]

        saved = np.zeros(count)
        for fold, own in pairs:
            predicted = fold.design @ fold.weights(whole - own, best)
            saved[fold.members] = (predicted * (2 * scores[fold.members] - predicted)).sum(axis=1)
        weights = self._prior[:, None] * self._whole.weights(whole, best)
        return PartFit(weights, *share_saved(saved, totals.sum()))

    def _quick(self, series: Floats) -> Floats:
        """Without slower changes, which can dwarf a cycle but are no part of the error in a gap."""
        if not self._turns:
            return series
        return high_pass(series, self._times, 2 * self._times[-1] / self._turns)


def share_saved(saved: Floats, total: float) -> tuple[float, float]:
    """What the steps have `saved`, as a share of a `total`, and the standard error of that."""
    shares = np.bincount(np.arange(len(saved)) * _BLOCKS // len(saved), saved) / total
    return float(shares.sum()), float(np.sqrt(len(shares) * shares.var()))


def _turns(part: Part, times: Floats) -> float:
    """How often a cycle repeats, if that is enough to tell it from slower changes; else zero."""
    turns = float(times[-1] / part.whole) if isinstance(part, Cycle) else 0.0
    return turns * (turns > _MANY_TURNS)


def high_pass(series: Floats, times: Floats, width: float) -> Floats:
    """Each column less its running mean over a `width` of time."""
    first, last = np.searchsorted(times, [times - width / 2, times + width / 2])
    sums = np.cumsum(np.pad(series, ((1, 0), (0, 0))), axis=0)
    return np.asarray(series - (sums[last] - sums[first]) / (last - first)[:, None])


def is_lone_wave(cycle: Cycle, times: Floats) -> bool:
    """Whether it is one harmonic that turns about once."""
    return cycle.harmonics == 1 and bool(_LEAST_TURNS < times[-1] / cycle.whole < _MOST_TURNS)


def _folds(part: Part, times: Floats) -> Ints:
    """Long stretches of whole turns, so that weather that lasts is not taken for a cycle.

    A lone wave has too few numbers to follow the weather, and is left out by parts of its turn.
    """
    length = times[-1] / _FOLDS * (1 + 1e-9)
    if isinstance(part, Cycle):
        turns = _WAVE_STRETCH if is_lone_wave(part, times) else max(1, length // (2 * part.whole))
        length = part.whole * turns
    return np.asarray(times // length % _FOLDS, np.intp)
