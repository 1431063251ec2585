"""Learn how steps inform each other: the kernel's terms in time, the window, an autoregression."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Bools
from corrkernel._base.parallel import thread_map
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.dynamics import improved, regress
from corrkernel._learn.held_out import calibrate, hold_out
from corrkernel._learn.trials import EMPTY_STEPS, Trial, TrialSet
from corrkernel._learn.tuning import tune
from corrkernel._prior.moments import Moments
from corrkernel._solve.autoregression import (
    WINDOW,
    AutoregressivePredictor,
    DynamicTile,
    is_even,
    lattice,
)
from corrkernel._solve.fitted import Calibrated, GapScore
from corrkernel._solve.predictor import LocalisedPredictor, Predictor
from corrkernel._solve.task import Task
from corrkernel._solve.tiling import Tiling

_ALL = 2**40  # patches
_EFFORT = 0.15  # of that for lone signals, whose parameters are the start


class SeriesMethods(NamedTuple):
    """The fields of a `Timing` that are learned, and their scores."""

    layered: Calibrated
    autoregressive: Calibrated | None
    helps: bool
    scores: list[GapScore]


def learn_series(
    archive: Archive,
    alone: LocalisedPredictor,
    tiling: Tiling,
    transform: str,
    window: int | None,
    whole: bool,
) -> SeriesMethods:
    """The methods for signals with times. An autoregression needs the `whole` domain to be seen."""
    count, sites = archive.filled.shape
    probe = policy.series_probe(count, sites, window)
    parameters = tune(archive, alone.parameters, probe, _EFFORT, "Tuning in time")
    rivals = [
        LocalisedPredictor(archive.sites, parameters, policy.in_series(sites, width))
        for width in ([window] if window else policy.windows(count))
    ]
    sets, patches = archive.trials(rivals[-1].window), policy.scored_patches(sites) // 2
    without, *losses = (
        hold_out(rival, sets, tiling, patches // 2, label="Choosing the window").loss(transform)
        for rival in (alone, *rivals)
    )
    choice = int(
        np.argmax(policy.WORTHWHILE**0.5 * np.array(losses) <= min(losses))
    )  # the shortest
    helps = bool(window) or policy.time_helps(losses[choice] / (without or 1.0), count)
    validate = partial(
        calibrate, tiling=tiling, variance=archive.sites.variance, transform=transform
    )
    layered, scores = validate(rivals[choice], sets, patches=patches)

    autoregressive = None
    best = rivals[choice] if helps else alone
    if whole and not window and (rival := _autoregression(archive, best, tiling, transform)):
        autoregressive, scores = validate(
            rival, archive.trials(WINDOW, leave_out=False), patches=10 * patches
        )
        helps = True
    scores = scores if helps else [score for score in scores if score.regime == EMPTY_STEPS]
    return SeriesMethods(layered, autoregressive, helps, scores)


def refined(
    predictor: AutoregressivePredictor, moments: Moments, task: Task
) -> AutoregressivePredictor:
    """An autoregression after one more round of learning in every tile."""

    def refine(tile: DynamicTile) -> DynamicTile:
        there = moments.at(tile.sites), task.columns(tile.sites)
        return tile._replace(dynamics=improved(tile.dynamics, *there))

    tiles = thread_map(refine, predictor.tiles, "Learning an autoregression")
    return AutoregressivePredictor(tuple(tiles))


def _autoregression(
    archive: Archive, rival: Predictor, tiling: Tiling, transform: str
) -> AutoregressivePredictor | None:
    """An autoregression in every tile, if a first regression beats the `rival` in one of them."""
    rows, moments = archive.unscored(), archive.folds.moments
    task, ranks = archive.task.rows(rows), archive.sites.ranks
    if task.times is None or not is_even(task.times):
        return None
    slots = lattice(task.times)
    if not policy.tries_autoregression(int((slots[2:] - slots[:-2] == 2).sum()), len(ranks)):
        return None
    tiles = Tiling.build(tiling.positions, policy.DYNAMIC_TILE, ranks)
    anomalies = archive.filled[rows] - moments.mean(task.times)

    def first(number: int) -> DynamicTile:
        sites, weights = tiles.tile(number)
        return DynamicTile(sites, weights, regress(anomalies[:, sites], slots))

    tested = int(np.bincount(tiles.home, archive.task.wanted.sum(axis=0) + 1.0).argmax())
    tile, asked = first(tested), tiles.home == tested
    trial = AutoregressivePredictor((tile._replace(weights=np.ones(len(tile.sites))),))
    last = task.times[: policy.COMPARED_STEPS][-1] if len(rows) > policy.COMPARED_STEPS else np.inf
    ours, theirs = (
        hold_out(predictor, _within(sets, asked, last), tiling, _ALL).loss(transform)
        for predictor, sets in (
            (trial, archive.trials(WINDOW, leave_out=False)),
            (rival, archive.trials(max(1, rival.window))),
        )
    )
    if not ours < theirs:
        return None
    start = AutoregressivePredictor(tuple(thread_map(first, range(len(tiles)))))
    return refined(start, moments, task)


def _within(sets: list[TrialSet], sites: Bools, last: float) -> list[TrialSet]:
    """The main trials, asking about some `sites` alone, and no time after the `last`."""

    def narrowed(trials: TrialSet) -> list[Trial]:
        return [
            replace(trial, roles=trial.roles * np.outer(trial.task.times <= last, sites))
            for trial in trials.trials()
            if trial.weight == 1 and trial.task.times is not None
        ]

    return [trials._replace(trials=partial(narrowed, trials)) for trials in sets]
