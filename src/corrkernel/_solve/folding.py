"""Time folded by a cycle: each turn is a signal, and the turns around it are its archive.

Some days are like others at every site and hour at once, as a holiday is like a Sunday. Neither the
mean cycle nor a kernel over nearby steps can know that. A regression of one turn's readings on the
same cells of other turns does, and gives that turn a mean of its own.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corrkernel._base.arrays import Floats, Ints, cells_of
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites
from corrkernel._solve.predictor import Predictor, WrappingPredictor
from corrkernel._solve.task import Estimate, Task

_PASSES = 2  # the first fills the gaps of the other turns with more than the mean cycle
_RIDGE = 150.0  # in cells, each with the variance of its site's anomalies
_MISFIT = 0.3  # of that variance, about what a regression leaves: noise so large halves a reading
_FEW_READINGS = 30  # a turn with so many moves half of the way from the mean cycle


@dataclass(frozen=True, eq=False)
class FoldedPredictor(WrappingPredictor):
    """A predictor of even series, about a mean that moves a `share` toward each turn's own."""

    period: float  # in steps
    turns: int  # the nearest others, on which each is regressed
    share: float

    @property
    def window(self) -> int:
        return self.gaussian.reach + math.ceil((_PASSES * self.turns + 1) * self.period)

    def causal(self) -> Predictor:
        """A turn's mean depends on its later steps, so the fold is left out."""
        return self.gaussian.causal()

    def on(self, sites: Sites) -> Self:
        return replace(self, gaussian=self.gaussian.on(sites))

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        near, rows = task.focused(np.flatnonzero(task.wanted.any(axis=1)), self.gaussian.reach)
        shift = self.share * own_means(moments, task, self.period, self.turns)[rows]
        found = self.gaussian.estimate(moments, replace(near, values=near.values - shift), label)
        return found._replace(mean=found.mean + shift[cells_of(near.wanted)])


def own_means(moments: Moments, task: Task, period: float, turns: int) -> Floats:
    """How far each cell's turn lies from the mean cycle, by regression on so many other `turns`."""
    assert task.times is not None
    number = np.floor((task.times + 0.5) / period)
    numbers, turn = np.unique(number, return_inverse=True)
    # Rounding halves to the even number would put two steps into one cell.
    phases, phase = np.unique(np.floor(task.times + 0.5 - number * period), return_inverse=True)
    level, spread = moments.mean.level, np.sqrt(moments.spectrum.variance)
    unit = (spread + 0.1 * spread.mean()) / 1.1 + 1e-150

    shape = len(numbers), len(phases), len(level)
    times = (numbers[:, None] * period + phases).ravel()
    usual = np.broadcast_to((moments.mean(times) - level) / unit, (len(times), len(level)))
    usual = usual.reshape(shape)
    worth, readings = np.zeros(shape), np.zeros(shape)
    worth[turn, phase] = np.where(task.seen, 1 / (1 + task.variances / (_MISFIT * unit**2)), 0)
    readings[turn, phase] = np.where(task.seen, task.values - level, 0) / unit
    # With these two a whole turn can rise, by an amount or by a factor.
    levels = np.array([unit.mean() / unit, (level - level.mean()) / unit])
    own = usual
    for _ in range(_PASSES):
        filled = own + worth * (readings - own)
        own = _regressed(readings, worth, filled, usual, levels, numbers, turns)
    return np.asarray((own - usual)[turn, phase] * unit)


def _regressed(
    readings: Floats,
    worth: Floats,
    filled: Floats,
    usual: Floats,
    levels: Floats,
    numbers: Floats,
    turns: int,
) -> Floats:
    """Each turn as the `filled` others give it, or `usual` as far as they or its readings are few.

    A reading's `worth` is its weight, which is one without noise and zero in a gap.
    """
    out, held = usual.copy(), np.flatnonzero(worth.any(axis=(1, 2)))
    design = np.empty((len(levels) + turns, *worth.shape[1:]))
    design[: len(levels)] = levels[:, None]
    for place, turn in enumerate(held.tolist()):
        others = _nearest(numbers, held[max(0, place - turns) : place + turns + 1], turn, turns)
        rows, seen = design[: len(levels) + len(others)], worth[turn] > 0
        rows[len(levels) :] = filled[others]
        count, roots = worth[turn].sum(), np.sqrt(worth[turn][seen])
        known = rows.reshape(len(rows), -1).compress(seen.ravel(), axis=1)
        known *= roots
        gram = known @ known.T + _RIDGE * np.eye(len(rows))
        weights = np.linalg.solve(gram, known @ (roots * readings[turn][seen]))
        trust = (len(others) / turns) ** 2 * count / (count + _FEW_READINGS)
        out[turn] += trust * (np.tensordot(weights, rows, 1) - usual[turn])
    return out


def _nearest(numbers: Floats, among: Ints, turn: int, count: int) -> Ints:
    """Up to `count` other turns `among` some, none of which is more than `count` away."""
    apart = np.abs(numbers[among] - numbers[turn])
    order = apart.argsort(kind="stable")[1 : count + 1]
    return np.asarray(among[order[apart[order] <= count]])
