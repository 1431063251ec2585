"""Learn a vector autoregression from a gappy series, by stochastic EM."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, cells_of
from corrkernel._base.parallel import thread_map
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.held_out import Scorer
from corrkernel._learn.lag_regression import regress, with_whole_past
from corrkernel._learn.response import relearned
from corrkernel._learn.splits import Role
from corrkernel._learn.trial_sets import trial_sets, unscored
from corrkernel._learn.trials import TrialSet
from corrkernel._prior.directions import wrapped
from corrkernel._prior.moments import Moments
from corrkernel._prior.variables import Variables
from corrkernel._solve.autoregression import (
    AutoregressivePredictor,
    DynamicTile,
    is_even,
    lattice,
    one_tile,
)
from corrkernel._solve.blend import BlendedPredictor
from corrkernel._solve.predictor import Predictor, WrappingPredictor
from corrkernel._solve.response import RespondingPredictor
from corrkernel._solve.task import Task
from corrkernel._solve.tiling import Tiling

_SHARES = (0.0, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0)  # of the rival in a blend


def try_autoregression(scorer: Scorer, rival: Predictor) -> Predictor | None:
    """An autoregression in every tile, alone or blended with the `rival`, if that gains in one."""
    archive = scorer.archive
    rows, moments, sites = unscored(archive), archive.seasonal.moments, archive.sites
    task, size = archive.task.rows(rows), len(sites.ranks)
    times = archive.task.times
    if times is None or not len(rows) or not is_even(times):
        return None
    order = _order(task, size)
    slots = lattice(times[rows], order)
    if not policy.tries_autoregression(len(with_whole_past(slots, order)), size):
        return None
    places = scorer.tiling.space.positions
    if len(archive.variables.each) > 1:  # a variable's own kind tells most, wherever it is
        factor = moments.spectrum.truncated(6).kernel().factor
        places = (factor / (np.linalg.norm(factor, axis=1, keepdims=True) + 1e-300)).round(6)
    tiles = Tiling.build(sites, places, policy.dynamic_tile(len(rows), 1 - float(task.seen.mean())))

    @cache
    def first(number: int) -> DynamicTile:
        members, weights = tiles.tile(number)
        tile = DynamicTile(
            members, weights, regress(_first_series(archive, members)[rows], slots, order)
        )
        for _ in range(policy.early_rounds(len(members))):
            (tile,) = _refined(AutoregressivePredictor((tile,)), moments, task).tiles
        return tile

    asked = archive.task.wanted.sum(axis=0) + archive.variables.targets
    tested = int(np.bincount(tiles.home, asked).argmax())
    tile = first(tested)
    trial = AutoregressivePredictor((tile._replace(weights=np.ones(len(tile.sites))),))
    last = times[rows[0]] + policy.compared_steps(len(tile.sites))
    variables, truth, ours = _answers(archive, trial, tiles.home == tested, last)
    theirs = _answers(archive, rival, tiles.home == tested, last)[2]
    # Where signals are left out in folds, a blend would smooth the whole series for each fold.
    shares = _SHARES if policy.forgets_members(len(archive.rows), moments.spectrum.rank) else (0, 1)
    if not len(truth):
        return None
    prices = {
        share: policy.price_of_dynamics(len(tiles), share) + policy.doubt_of_share(size, share)
        for share in shares
    }
    if (share := _best_share(variables, truth, ours, theirs, prices)) == 1:
        return None
    whole = AutoregressivePredictor(tuple(thread_map(first, range(len(tiles)))))
    whole = _refined(whole, moments, task)
    return BlendedPredictor(whole, rival, share) if share else whole


def _order(task: Task, sites: int) -> int:
    """The order that the policy asks for, or less if the series skips steps too often for that."""
    most = policy.lag_order(int(task.seen.any(axis=1).sum()), sites)
    slots = lattice(task.times, most)
    for order in range(most, 2, -1):
        if len(with_whole_past(slots, order)) >= len(slots) / 2:
            return order
    return 2


def _answers(
    archive: Archive, predictor: Predictor, sites: Bools, last: float
) -> tuple[Variables, Floats, Floats]:
    """The variables, truths and estimates of the tuning cells at some `sites`, up to a `last` time.

    They come in the same order for every predictor.
    """

    def of_half(job: tuple[TrialSet, int]) -> list[Floats]:
        """Half of the work of the smoother, which would run a short series on one core."""
        found, (trials, half), moments = [], job, cache(job[0].moments)
        for trial in trials.trials():
            times = trial.task.times
            assert times is not None
            wanted = trial.task.wanted & (trial.roles == Role.TUNE) & np.outer(times <= last, sites)
            gaps = trial.task.unknown[:, sites].sum(axis=1)
            work = np.cumsum((times <= last) * (1.0 + gaps**3))
            rows = np.flatnonzero(wanted.any(axis=1) & ((work > work[-1] / 2) == half))
            if trial.main and len(rows):
                task, near = replace(trial.task, wanted=wanted).focused(rows, predictor.reach)
                mean, (step, site) = predictor.estimate(moments(), task).mean, cells_of(task.wanted)
                found.append(np.array([site, times[near[step]], task.values[task.wanted], mean]))
        return found

    sets = trial_sets(archive, max(1, predictor.window), predictor.uses_spectrum)
    halves = thread_map(of_half, list(product(sets, range(2))))
    cells = np.hstack([np.empty((4, 0)), *(part for found in halves for part in found)])
    site, _, truth, mean = cells[:, np.lexsort(cells[:2])]
    return archive.variables.at(site.astype(np.intp)), truth, mean


def _best_share(
    variables: Variables, truth: Floats, ours: Floats, theirs: Floats, prices: dict[float, float]
) -> float:
    """The share of `theirs` with the least error, between MAE and RMSE, after adding its price."""
    weights, losses = np.sqrt(np.bincount(variables.of_site)), dict[float, float]()
    apart = wrapped(theirs - ours, variables.circles.turns if variables.circles else 0.0)
    for share, price in prices.items():
        errors = np.abs(variables.errors(truth, ours + share * apart))
        sums = [np.bincount(variables.of_site, errors**power) + 1e-300 for power in (1, 2)]
        loss = np.average(np.log(sums[0]) / 2 + np.log(sums[1]) / 4, weights=weights)
        losses[share] = float(loss) + price
    return min(losses, key=losses.__getitem__)


def finished(predictor: Predictor, moments: Moments, task: Task) -> Predictor:
    """The predictor with any autoregression or response in it learned from the whole `task`."""
    if isinstance(predictor, WrappingPredictor):
        predictor = replace(predictor, gaussian=finished(predictor.gaussian, moments, task))
    if isinstance(predictor, RespondingPredictor):
        return relearned(predictor, moments, task)
    if isinstance(predictor, AutoregressivePredictor):
        return _refined(predictor, moments, task)
    return predictor


def _refined(
    predictor: AutoregressivePredictor, moments: Moments, task: Task
) -> AutoregressivePredictor:
    """One round of EM in every tile: fill the gaps with a draw, and regress again."""
    order = predictor.order

    def refine(tile: DynamicTile) -> DynamicTile:
        there, part = moments.at(tile.sites), task.columns(tile.sites)
        gaps, alone = (
            replace(part, wanted=part.unknown),
            AutoregressivePredictor((one_tile(tile.dynamics),)),
        )
        if gaps.wanted.any():
            rng = policy.generator(policy.Stream.EM_DRAWS)
            (error,) = alone.errors(there.spectrum, gaps, 1, rng)
            part.values[gaps.wanted] = alone.estimate(there, gaps).mean + error
        return tile._replace(
            dynamics=regress(part.anomalies(there)[0], lattice(task.times, order), order)
        )

    return AutoregressivePredictor(
        tuple(thread_map(refine, predictor.tiles, "Learning an autoregression"))
    )


def _first_series(archive: Archive, sites: Ints) -> Floats:
    """Anomalies whose gaps follow a straight line near their ends, and the lone fill within."""
    task, steps = archive.task.columns(sites), np.arange(len(archive.observed))
    filled = replace(task.rows(archive.rows), values=archive.filled[:, sites])
    series = np.zeros(task.seen.shape)
    series[archive.rows] = filled.anomalies(archive.seasonal.moments.at(sites))[0]
    for column, seen in zip(series.T, task.seen.T, strict=True):
        known, pairs = steps[seen], seen[1:] & seen[:-1]
        jumps = np.sum(np.diff(column)[pairs] ** 2) / max(1, pairs.sum())
        memory = np.clip(1 - jumps / (2 * np.mean(column[seen] ** 2) + 1e-300), 0, 1) * pairs.any()
        after = np.searchsorted(known, steps).clip(0, len(known) - 1)
        distance = np.minimum(np.abs(known[after] - steps), np.abs(known[after - 1] - steps))
        column += memory**distance * (np.interp(steps, known, column[seen]) - column)
    return series
