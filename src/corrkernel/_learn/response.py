"""Learn how variables respond to their drivers, and keep that if held-out cells show a gain."""

from dataclasses import dataclass, replace

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, evenly
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.held_out import HeldOut, Scorer
from corrkernel._learn.kernel_ridge import FOLDS, kernel_ridge
from corrkernel._learn.shares import best_share, error_left, gains
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._prior.moments import Moments
from corrkernel._solve.autoregression import is_even
from corrkernel._solve.predictor import Predictor, nested
from corrkernel._solve.response import Basis, Drivers, RespondingPredictor, matern
from corrkernel._solve.task import Task
from corrkernel._solve.tiling import neighbours

_STRETCHES = 60  # of time, which take turns to be left out
_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)
_MISFIT = 0.3  # of a site's variance, about what a response leaves: so much noise halves a reading
_LEAST_LEFT = 1e-3  # of the error, however exact a response is
# How much the drivers' recent means and their changes count in the distance between two steps.
_RECENT, _CHANGE = 0.5, 0.3
_LENGTH = 2.0  # of the kernel, in units of the spread of all the conditions together


@dataclass(frozen=True, eq=False)
class CrossFitted(RespondingPredictor):
    """For trials on the archive itself: each step takes weights that were learned without it.

    They have a first axis for the folds.
    """

    span: float  # the archive's last time

    def weighted(self, functions: Floats, times: Floats, sites: Bools) -> Floats:
        by_fold = functions @ self.weights[..., sites]
        return np.asarray(by_fold[_folds(times, self.span), np.arange(len(times))])


def try_response(scorer: Scorer, gaussian: Predictor, periods: list[float]) -> CrossFitted | None:
    """The `gaussian` predictor with the response of each variable for which that gains."""
    archive, task = scorer.archive, scorer.archive.task
    if task.times is None or not is_even(task.times):
        return None
    drivers = _drivers(archive, periods)
    if not drivers or not policy.response_centres(len(task.seen), len(drivers.sites)):
        return None
    basis, weights = _regressed(drivers, nested(gaussian)[-1], archive.seasonal.moments, task)
    ones = np.ones(len(drivers.sites))
    whole = CrossFitted(gaussian, drivers, basis, weights[:FOLDS], ones, ones, task.times[-1])
    sets = trial_sets(archive, whole.window, gaussian.uses_spectrum)
    patches = 2 * policy.scored_patches(len(archive.places))
    plain, moved = scorer.compare([gaussian, whole], sets, patches)
    # The estimate is linear in the shares, so two solves tell of all.
    change, of_site = moved.estimate.mean - plain.estimate.mean, archive.variables.of_site
    responding, of_responding = np.unique(of_site[drivers.sites], return_inverse=True)
    of_each = (plain.variables.of_site == variable for variable in responding)
    shares, left = np.transpose([_kept(plain.at(cells), change[cells]) for cells in of_each])
    # It doubles the work of every fill, and among many variables one may gain by chance.
    if left.min() > policy.WORTHWHILE ** np.sqrt(len(left)):
        return None
    return replace(whole, shares=shares[of_responding], left=left[of_responding])


def _kept(held: HeldOut, change: Floats) -> tuple[float, float]:
    """The share of the `change` to take for one variable, and the share of its error then left."""
    share = best_share(held, change, _SHARES)
    share *= share > 0 and gains(held, share * change)
    return share, max(error_left(held, share * change), _LEAST_LEFT)


def relearned(trial: RespondingPredictor, moments: Moments, task: Task) -> RespondingPredictor:
    """The predictor for any signals, learned from the whole `task`."""
    basis, weights = _regressed(trial.drivers, nested(trial)[-1], moments, task)
    return RespondingPredictor(
        trial.gaussian, trial.drivers, basis, weights[FOLDS], trial.shares, trial.left
    )


def _drivers(archive: Archive, periods: list[float]) -> Drivers | None:
    """For each site the nearest one of each driving variable, or None if nothing responds."""
    drives, of_site, places = _driving(archive), archive.variables.of_site, archive.places
    sites = np.flatnonzero(~drives[of_site])
    kinds = list(dict.fromkeys(of_site[drives[of_site]].tolist()))  # in the canonical order
    if not kinds or not len(sites):
        return None
    of_kind = (np.flatnonzero(of_site == kind) for kind in kinds)
    nearest = [own[neighbours(places[own], places[sites], 1)[1]] for own in of_kind]
    of_group, group = np.unique(np.hstack(nearest), axis=0, return_inverse=True)
    circles = archive.variables.circles
    turns = circles.turns[of_group[0]] if circles else np.zeros(len(kinds))
    return Drivers(sites, group, of_group, turns, np.array(periods), policy.driver_memory(periods))


def _driving(archive: Archive) -> Bools:
    """The variables that drive the rest: the helpers, or else those with fewer gaps than average.

    A direction has no level to respond from, and a variable without gaps no need to.
    """
    each, of_site = archive.variables.each, archive.variables.of_site
    sites = np.bincount(of_site, minlength=len(each))
    missing = np.bincount(of_site, 1 - archive.observed.mean(axis=0), len(each)) / sites.clip(1)
    drives = np.array([not variable.target for variable in each])
    if not drives.any():
        drives = missing < missing.mean()
    elif missing[~drives].any():
        drives |= missing == 0
    return np.asarray(drives | [variable.turn > 0 for variable in each])


def _regressed(
    drivers: Drivers, filler: Predictor, moments: Moments, task: Task
) -> tuple[Basis, Floats]:
    """The functions, and their weights without each fold and then with all."""
    assert task.times is not None
    rows = np.flatnonzero(task.seen[:, drivers.sites].any(axis=1))
    rows = rows[evenly(len(rows), policy.RESPONSE_STEPS)]
    conditions = drivers.conditions(filler, moments, task, rows)[0]
    centres = policy.response_centres(len(task.seen), len(drivers.sites))
    basis = _basis(conditions, len(drivers.periods), centres)
    fold = _folds(task.times[rows], task.times[-1])
    weights = np.empty((FOLDS + 1, sum(basis.centres.shape[1:]) + 1, len(drivers.sites)))
    for group, points in enumerate(basis.centres):
        functions, among = basis(group, conditions[group]), matern(points, points)
        for number in np.flatnonzero(drivers.group == group):
            site = drivers.sites[number]
            seen, level = task.seen[rows, site], moments.mean.level[site]
            misfit = _MISFIT * moments.spectrum.variance[site] + 1e-300
            worth = misfit / (misfit + task.variances[rows[seen], site])
            lesson = functions[seen], task.values[rows[seen], site] - level, worth, fold[seen]
            weights[..., number] = kernel_ridge(*lesson, among)
            weights[:, -1, number] += level
    return basis, weights


def _basis(conditions: Floats, phases: int, centres: int) -> Basis:
    """With centres at evenly spaced steps. A phase is not stretched if little of it is seen."""
    spread, each = conditions.std(axis=1), (conditions.shape[-1] - 2 * phases - 1) // 3
    varies = spread > 1e-9 * np.abs(conditions).max(axis=1)
    scale = np.repeat([1, _RECENT, _CHANGE, 1], [each, each, each, 1 + 2 * phases])
    unit = np.where(np.arange(len(scale)) <= 3 * each, spread, 1)
    scale = np.divide(scale, unit, out=np.zeros_like(unit), where=varies)
    scale /= _LENGTH * np.linalg.norm(scale * spread, axis=1, keepdims=True) + 1e-150
    origin, some = conditions.mean(axis=1), evenly(conditions.shape[1], centres)
    return Basis(origin, scale, (conditions[:, some] - origin[:, None]) * scale[:, None])


def _folds(times: Floats, span: float) -> Ints:
    return np.asarray(times * _STRETCHES / (span + 1)).astype(np.intp) % FOLDS
