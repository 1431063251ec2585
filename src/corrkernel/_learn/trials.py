"""Trials: tasks whose answers are known, and moments that were learned without those answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints, cells_of
from corrkernel._learn import policy
from corrkernel._learn.splits import Role, Roles, observed_pattern
from corrkernel._prior.moments import Moments
from corrkernel._solve.task import Task, runs
from corrkernel._solve.tiling import Tiling

OWN_GAPS = "the archive's own gaps"
EMPTY_STEPS = "empty steps"
# `fit` cannot know the gaps to come: (in clouds?, share of the sites observed)
_REGIMES = (
    *((False, share) for share in (0.02, 0.06, 0.2, 0.6)),
    *((True, share) for share in (0.05, 0.2, 0.6)),
)
_PATTERN_LASTS = 0.3  # the chance that a step has the gaps of the one before
_MISNAMED = 1.5  # a regime with so many times its share observed is named by the share that it has


@dataclass(frozen=True, eq=False)
class Trial:
    """A task whose answers are known."""

    task: Task
    roles: Roles  # of its cells
    regime: str
    weight: float = 1.0  # its share of the patches that are sampled
    shared: bool = False  # whether its signals are lone, without stated noise, with the same gaps
    main: bool = True  # as opposed to a variant of another trial

    def changed(self, regime: str, weight: float, **cells: Any) -> "Trial":
        """The same signals with other cells `seen` or `wanted`."""
        task, main = replace(self.task, **cells), self.main and regime == self.regime
        return replace(self, task=task, regime=regime, weight=weight, main=main)


class TrialSet(NamedTuple):
    """Trials that share their moments. Both are made when needed."""

    moments: Callable[..., Moments]  # on the sites given, or else on all
    trials: Callable[[], list[Trial]]
    weight: float  # the weights of all sets sum to one

    def shares(
        self, patches: int, roles: Sequence[Role], rng: np.random.Generator
    ) -> Iterator[tuple[Trial, int]]:
        """Each trial, asking only for cells of these `roles`, and its part of all `patches`."""
        trials = self.trials()
        weights = np.cumsum([trial.weight for trial in trials])
        counts = np.floor(patches * self.weight * weights / weights[-1] + rng.random())
        for trial, count in zip(trials, np.diff(counts, prepend=0).astype(int), strict=True):
            if count:
                wanted = trial.task.wanted & np.isin(trial.roles, roles)
                yield trial.changed(trial.regime, trial.weight, wanted=wanted), count


def synthetic_trials(
    signals: Task, roles: Roles, positions: Floats, rng: np.random.Generator
) -> list[Trial]:
    """Complete `signals` under a mix of densities and shapes of gaps.

    Lone signals share one pattern per trial, and so one factorisation. In a series the pattern
    changes at most steps, and at one site it runs along time.
    """
    trials, shape, lone = [], signals.values.shape, signals.times is None
    for clouds, share in _REGIMES * (policy.trial_repeats(shape[1]) if lone else 1):
        if signals.times is not None and shape[1] == 1:
            seen = observed_pattern(signals.times[:, None], clouds, share, rng)[:, None]
        else:
            seen = np.broadcast_to(observed_pattern(positions, clouds, share, rng), shape)
        if not lone and shape[1] > 1:
            seen = seen.copy()
            for step, lasts in enumerate(rng.random(shape[0] - 1) < _PATTERN_LASTS, 1):
                seen[step] = (
                    seen[step - 1] if lasts else observed_pattern(positions, clouds, share, rng)
                )
        if seen.mean() > _MISNAMED * share:  # a few sites cannot be observed so sparsely
            share = seen.mean()
        regime = f"{share:.0%} observed, {'between clouds' if clouds else 'scattered'}"
        shared = lone and signals.noise is None
        trials.append(Trial(replace(signals, seen=seen, wanted=~seen), roles, regime, 1.0, shared))
    return trials if lone or shape[1] == 1 else [*trials, _emptied(trials[-1])]


def own_gap_trials(own: Trial, rng: np.random.Generator) -> list[Trial]:
    """A trial of the archive's own gaps, and others that are shallower and deeper.

    Deep gaps alone would let tuning drop the short-range structure that small gaps need.
    """
    task, chance = own.task, rng.random(own.roles.shape, np.float32)
    given = task.wanted & (chance < 0.1)
    cells = {"seen": task.seen | given, "wanted": task.wanted & ~given}
    trials = [own, own.changed("own gaps, 10% of their cells observed", 0.25, **cells)]
    if task.times is not None:
        return [*trials, _emptied(own)] if task.seen.shape[1] > 1 else trials
    for share in 0.2, 0.03:
        regime = f"own gaps, {share:.0%} of the rest observed"
        trials.append(own.changed(regime, 0.15, seen=task.seen & (chance < share)))
    return trials


def _emptied(trial: Trial) -> Trial:
    """A trial that asks about some of its steps with nothing at all observed in them."""
    task = trial.task
    asked = np.flatnonzero(task.wanted.any(axis=1))
    empty = np.isin(np.arange(len(task.seen)), asked[len(asked) // 2 % 7 :: 7])[:, None]
    return trial.changed(EMPTY_STEPS, 0.15, seen=task.seen & ~empty, wanted=task.wanted & empty)


def sampled(task: Task, tiling: Tiling, run: int, count: int, rng: np.random.Generator) -> Task:
    """The task with only `count` patches of `run` steps wanted, chosen at random.

    Signals that share a pattern go on sharing it.
    """
    if task.times is None and task.shares_pattern:
        run = len(task.seen)
    patches = patch_numbers(task, tiling, run)
    occupied = np.bincount(patches) > 0
    occupied[rng.permutation(np.flatnonzero(occupied))[count:]] = False
    wanted = np.zeros(task.seen.shape, bool)
    wanted[task.wanted] = occupied[patches]
    return replace(task, wanted=wanted)


def patch_numbers(task: Task, tiling: Tiling, run: int) -> Ints:
    """For each wanted cell, the number of its patch: one tile in one `run` of steps."""
    step, site = cells_of(task.wanted)
    return np.asarray(runs(task.steps, run)[step] * len(tiling) + tiling.home[site])
