"""An archive's trials, in sets that each leave some of its signals out of the moments."""

from dataclasses import replace
from functools import partial

import numpy as np

from corrkernel._base.arrays import Ints
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.splits import Roles
from corrkernel._learn.trials import OWN_GAPS, Trial, TrialSet, own_gap_trials, synthetic_trials
from corrkernel._solve.task import Task


def trial_sets(
    archive: Archive, window: int = 0, leave_out: bool = True, unseen: bool = False
) -> list[TrialSet]:
    """The trials for a predictor with this window: of the archive's own gaps, and synthetic.

    A predictor that does not use the spectrum has no need to `leave_out` signals from it. One that
    can learn cells by heart must be tried on own gaps that are `unseen` by all learning.
    """
    own = own_gap_sets(archive, archive.task, archive.split.hidden, window, leave_out)
    for roles in () if unseen else archive.split.others:
        task = replace(archive.task, seen=archive.observed & (roles == 0), wanted=roles > 0)
        own += own_gap_sets(archive, task, roles, window, leave_out)
    share = archive.own_share(window > 0) if own else 0.0
    return [
        trials._replace(weight=weight * trials.weight / sum(each.weight for each in kind))
        for kind, weight in ((_synthetic_sets(archive, window), 1 - share), (own, share))
        for trials in kind
        if weight
    ]


def own_gap_sets(
    archive: Archive, task: Task, roles: Roles, window: int, leave_out: bool, variants: bool = True
) -> list[TrialSet]:
    """Sets that ask for the wanted cells of a `task` on all the archive's signals.

    With `variants` they also have trials whose gaps are shallower or deeper.
    """
    folds = archive.seasonal if window else archive.folds
    if not leave_out or policy.forgets_members(folds.count, folds.moments.spectrum.rank):
        folds = replace(folds, fold=0 * folds.fold)
    # An empty step goes with the signal before it, and is asked about in time alone.
    fold_of = folds.fold[
        np.maximum(0, np.searchsorted(archive.rows, np.arange(len(roles)), "right") - 1)
    ]
    tested = task.wanted.any(axis=1) & (task.seen.any(axis=1) | (window > 0))

    def trials(fold: int) -> list[Trial]:
        part, rows = task.focused(np.flatnonzero(tested & (fold_of == fold)), window)
        own = Trial(replace(part, times=part.times if window else None), roles[rows], OWN_GAPS)
        rng = policy.generator(policy.Stream.OWN_GAP_TRIALS, fold)
        return own_gap_trials(own, rng) if variants else [own]

    tried = np.unique(fold_of[tested]).tolist()
    return [
        TrialSet(partial(folds.without, fold, archive.rank), partial(trials, fold), 1 / len(tried))
        for fold in tried
    ]


def unscored(archive: Archive) -> Ints:
    """The signals about which no synthetic trial in time will ask."""
    kept = np.ones(len(archive.observed), bool)
    if archive.own_share(True) < 1:
        for stretch in np.unique(policy.stretches(len(archive.rows))):
            kept[archive.rows[_tried(archive, stretch, True)]] = False
    return np.flatnonzero(kept)


def _synthetic_sets(archive: Archive, window: int) -> list[TrialSet]:
    folds = archive.seasonal if window else archive.folds
    of_signal = policy.stretches(folds.count)

    def trials(stretch: int) -> list[Trial]:
        tried = _tried(archive, stretch, window > 0)
        task = archive.task.rows(archive.rows[tried])
        roles = archive.split.roles_in(stretch) * (task.seen & archive.variables.targets)
        roles *= archive.precise[archive.rows[tried]]
        for gaps in archive.split.others:  # whose cells have a role already
            roles *= gaps[archive.rows[tried]] == 0
        values = np.where(task.seen, task.values, archive.filled[tried])
        task = replace(task, values=values, times=task.times if window else None)
        return synthetic_trials(
            task, roles, archive.places, policy.generator(policy.Stream.SYNTHETIC_TRIALS, stretch)
        )

    return [
        TrialSet(
            partial(folds.without_members, of_signal == stretch, archive.rank),
            partial(trials, stretch),
            1.0,
        )
        for stretch in range(of_signal[-1] + 1)
    ]


def _tried(archive: Archive, stretch: int, in_time: bool) -> Ints:
    """The filled signals of a stretch that synthetic trials ask about."""
    rows = np.flatnonzero(policy.stretches(len(archive.rows)) == stretch)
    count = policy.trial_signals(len(rows), len(archive.places), in_time)
    return rows[:count] if in_time else rows[np.arange(count) * len(rows) // count]
