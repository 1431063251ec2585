"""Learn a vector autoregression from a gappy series, by stochastic EM."""

from dataclasses import replace
from functools import partial

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.held_out import ALL_PATCHES, Scorer
from corrkernel._learn.lag_regression import regress
from corrkernel._learn.trial_sets import trial_sets, unscored
from corrkernel._learn.trials import Trial, TrialSet
from corrkernel._prior.moments import Moments
from corrkernel._solve.autoregression import (
    WINDOW,
    AutoregressivePredictor,
    DynamicTile,
    is_even,
    lattice,
    one_tile,
)
from corrkernel._solve.predictor import Predictor
from corrkernel._solve.task import Task
from corrkernel._solve.tiling import Tiling


def try_autoregression(scorer: Scorer, rival: Predictor) -> AutoregressivePredictor | None:
    """An autoregression in every tile, if a first regression beats the `rival` in one of them."""
    archive = scorer.archive
    rows, moments, sites = unscored(archive), archive.seasonal.moments, archive.sites
    task = archive.task.rows(rows)
    if task.times is None or not len(rows) or not is_even(task.times):
        return None
    slots = lattice(task.times)
    if not policy.tries_autoregression(int((slots[2:] - slots[:-2] == 2).sum()), len(sites.ranks)):
        return None
    places = scorer.tiling.positions
    if len(archive.variables.each) > 1:  # a variable's own kind tells most, wherever it is
        factor = moments.spectrum.truncated(6).kernel().factor
        places = (factor / (np.linalg.norm(factor, axis=1, keepdims=True) + 1e-300)).round(6)
    tiles = Tiling.build(
        places, policy.dynamic_tile(len(rows), 1 - float(task.seen.mean())), sites.ranks
    )

    def first(number: int) -> DynamicTile:
        members, weights = tiles.tile(number)
        return DynamicTile(members, weights, regress(_first_series(archive, members)[rows], slots))

    asked = archive.task.wanted.sum(axis=0) + archive.variables.targets
    tested = int(np.bincount(tiles.home, asked).argmax())
    tile = first(tested)
    trial = AutoregressivePredictor((tile._replace(weights=np.ones(len(tile.sites))),))
    last = task.times[0] + policy.compared_steps(len(tile.sites))
    ours, theirs = (
        scorer.hold_out(predictor, _within(sets, tiles.home == tested, last), ALL_PATCHES).loss()
        for predictor, sets in (
            (trial, trial_sets(archive, WINDOW, leave_out=False)),
            (rival, trial_sets(archive, max(1, rival.window))),
        )
    )
    if not ours < theirs:
        return None
    return refined(
        AutoregressivePredictor(tuple(thread_map(first, range(len(tiles))))), moments, task
    )


def refined(
    predictor: AutoregressivePredictor, moments: Moments, task: Task
) -> AutoregressivePredictor:
    """One round of EM in every tile: fill the gaps with a draw, and regress again."""

    def refine(tile: DynamicTile) -> DynamicTile:
        there, part = moments.at(tile.sites), task.columns(tile.sites)
        gaps, alone = (
            replace(part, wanted=~part.seen),
            AutoregressivePredictor((one_tile(tile.dynamics),)),
        )
        if gaps.wanted.any():
            error = alone.errors(there.spectrum, gaps, 2, policy.generator(8))[0]
            part.values[gaps.wanted] = alone.estimate(there, gaps).mean + error
        return tile._replace(
            dynamics=regress(part.values - there.mean(task.times), lattice(task.times))
        )

    return AutoregressivePredictor(
        tuple(thread_map(refine, predictor.tiles, "Learning an autoregression"))
    )


def _first_series(archive: Archive, sites: Ints) -> Floats:
    """Anomalies whose gaps follow a straight line near their ends, and the lone fill within."""
    task, steps = archive.task.columns(sites), np.arange(len(archive.observed))
    mean = np.broadcast_to(archive.seasonal.moments.mean.at(sites)(task.times), task.seen.shape)
    series = np.zeros(task.seen.shape)
    series[archive.rows] = archive.filled[:, sites] - mean[archive.rows]
    for column, seen in zip(series.T, task.seen.T, strict=True):
        known, pairs = steps[seen], seen[1:] & seen[:-1]
        jumps = np.sum(np.diff(column)[pairs] ** 2) / max(1, pairs.sum())
        memory = np.clip(1 - jumps / (2 * np.mean(column[seen] ** 2) + 1e-300), 0, 1) * pairs.any()
        after = np.searchsorted(known, steps).clip(0, len(known) - 1)
        distance = np.minimum(np.abs(known[after] - steps), np.abs(known[after - 1] - steps))
        column += memory**distance * (np.interp(steps, known, column[seen]) - column)
    return series


def _within(sets: list[TrialSet], sites: Bools, last: float) -> list[TrialSet]:
    """The main trials, asking about some `sites` alone, and no time after the `last`."""

    def narrowed(trials: TrialSet) -> list[Trial]:
        return [
            replace(trial, roles=trial.roles * np.outer(trial.task.times <= last, sites))
            for trial in trials.trials()
            if trial.weight == 1 and trial.task.times is not None
        ]

    return [trials._replace(trials=partial(narrowed, trials)) for trials in sets]
