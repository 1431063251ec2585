"""Try folding time by the shortest cycle, and keep that if held-out cells show a gain."""

from dataclasses import replace

import numpy as np

from corrkernel._learn import policy
from corrkernel._learn.held_out import HeldOut, Scorer
from corrkernel._learn.shares import best_share, gains
from corrkernel._learn.trial_sets import own_gap_sets
from corrkernel._solve.autoregression import is_even
from corrkernel._solve.folding import FoldedPredictor, own_means
from corrkernel._solve.predictor import Predictor
from corrkernel._solve.task import Task

_SHARES = (0.2, 0.4, 0.6, 0.8)


def try_folding(scorer: Scorer, gaussian: Predictor) -> FoldedPredictor | None:
    """The `gaussian` predictor about each turn's own mean, as far as that gains in hidden cells."""
    archive = scorer.archive
    task, moments, sites = archive.task, archive.seasonal.moments, len(archive.places)
    if task.times is None or task.circles or not moments.mean.periods or not task.wanted.any():
        return None
    period = min(moments.mean.periods)
    held = len(np.unique(task.times[archive.rows] // period))
    if not (turns := policy.folded_turns(held, period, sites)) or not is_even(task.times):
        return None
    moved = replace(task, values=task.values - own_means(moments, task, period, turns))
    for patches in policy.scored_patches(sites) // 6, 2 * policy.scored_patches(sites):
        # The estimate is linear in the share, so two solves tell of all.
        plain, other = (_held_out(scorer, gaussian, each, patches) for each in (task, moved))
        change = (other.estimate.mean - other.truth) - (plain.estimate.mean - plain.truth)
        if not (share := best_share(plain, change, _SHARES)):  # most archives end at the pilot
            return None
    return FoldedPredictor(gaussian, period, turns, share) if gains(plain, share * change) else None


def _held_out(scorer: Scorer, predictor: Predictor, task: Task, patches: int) -> HeldOut:
    """The estimates of the hidden cells that tune, in their own gaps and no variant of those."""
    hidden, leave_out = scorer.archive.split.hidden, predictor.uses_spectrum
    sets = own_gap_sets(scorer.archive, task, hidden, predictor.window, leave_out, variants=False)
    return scorer.hold_out(predictor, sets, patches)
