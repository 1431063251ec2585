"""Learn how steps inform each other: the kernel in time, its window, and what adds to them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.correction import learn_correction
from corrkernel._learn.cycles import Clock, calendar_periods
from corrkernel._learn.dynamics import try_autoregression
from corrkernel._learn.folding import try_folding
from corrkernel._learn.held_out import Scorer
from corrkernel._learn.response import try_response
from corrkernel._learn.splits import Role
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._learn.trials import EMPTY_STEPS
from corrkernel._learn.tuning import tune
from corrkernel._prior.memory import DECAY_LENGTHS
from corrkernel._prior.parameters import KernelParameters
from corrkernel._solve.fitted import Calibrated, GapScore
from corrkernel._solve.predictor import LocalisedPredictor, Predictor


class SeriesMethods(NamedTuple):
    """The fields of a `Timing` that are learned, and their scores."""

    layered: Calibrated
    even: Calibrated | None
    corrected: Calibrated | None
    helps: bool
    scores: list[GapScore]


def learn_series(
    scorer: Scorer,
    alone: LocalisedPredictor,
    clock: Clock,
    window: int | None,
    correct: bool,
    whole: bool,
    region: bool,
) -> SeriesMethods:
    """The methods for signals with times. The optional ones need the `whole` domain to be seen."""
    archive, sites = scorer.archive, len(scorer.archive.places)
    patches = policy.calibrating_patches(sites, region)
    patches += policy.further_patches(archive.observed, region)
    in_time, helps = _layered(scorer, alone, window, policy.scored_patches(sites) // 4, region)
    best: Predictor = in_time
    scorer = replace(scorer, lone=replace(in_time, neighbourhood=policy.LONE_REPORT))

    rival = None
    if whole and not window:
        rival = try_autoregression(scorer, best)
        rival = try_folding(scorer, rival or best) or rival
        if correct:
            rival = try_response(scorer, rival or best, _phases(archive, clock)) or rival
    correction = None
    if whole and correct:
        correction = learn_correction(scorer, rival or best, _periods(archive, clock))
    better = correction and correction.predictor

    def validated(predictor: Predictor, patches: int) -> tuple[Calibrated, list[GapScore]]:
        """Only the method that will fill gaps is scored. The others need their error bars."""
        sets = trial_sets(archive, predictor.window, predictor.uses_spectrum)
        reports = predictor is (better or rival or best)
        return scorer.calibrated(predictor, scorer.validate(predictor, sets, patches, reports))

    even = corrected = None
    # Beside a rival, the kernel in time serves uneven times alone.
    layered, scores = validated(best, patches // (3 if rival else 1))
    if rival:
        best, helps = rival, True
        # An autoregression solves whole stretches, so more cells cost it nothing.
        even, scores = validated(best, patches * (1 if best.uses_spectrum else 4))
    if correction and better:
        sets, helps = trial_sets(archive, better.window, better.uses_spectrum, unseen=True), True
        held = scorer.validate(better, sets, 2 * patches)
        if archive.split.others:
            calibration = correction.calibration(held.at(held.roles == Role.CALIBRATE))
            corrected = Calibrated(better, calibration)
            scores = held.at(held.roles == Role.REPORT).scores(calibration, True)
        else:
            corrected, scores = scorer.calibrated(better, held)
    scores = scores if helps else [score for score in scores if score.regime == EMPTY_STEPS]
    return SeriesMethods(layered, even, corrected, helps, scores)


def _phases(archive: Archive, clock: Clock) -> list[float]:
    """The cycles whose phases the response sees: the mean's, and the longest of the calendar."""
    return sorted({*archive.seasonal.moments.mean.periods, *calendar_periods(clock)[-1:]})


def _periods(archive: Archive, clock: Clock) -> list[float]:
    """The cycles whose phases the correction sees, with the main one first."""
    # The phase of a cycle that turns only once would let the trees learn the dates by heart.
    calendar, periods = (
        [period for period in each if 2 * period < len(archive.observed)]
        for each in (calendar_periods(clock), archive.seasonal.moments.mean.periods)
    )
    periods.sort(key=lambda own: own not in calendar)
    return list(dict.fromkeys([*periods[:1], *calendar, *periods]))


def _layered(
    scorer: Scorer, alone: LocalisedPredictor, window: int | None, patches: int, region: bool
) -> tuple[LocalisedPredictor, bool]:
    """The kernel in time with the shortest window that is about the best, and whether it helps."""
    archive, (count, sites) = scorer.archive, scorer.archive.observed.shape
    probe = policy.series_probe(count, sites, window)
    echoes = sorted(p for p in archive.seasonal.moments.mean.periods if p <= probe.window)[-1:]
    share = policy.series_effort(count, sites, archive.own_share(False), bool(archive.parts))
    start = _remembering(alone.parameters.with_echoes(tuple(echoes)), archive.seasonal.scores)
    parameters = tune(archive, start, probe, share, "Tuning in time")
    rivals = [
        LocalisedPredictor(archive.sites, parameters, policy.in_series(sites, width, region))
        for width in ([window] if window else policy.windows(count, sites))
    ]
    certain = bool(window or archive.parts)  # the mean's cycles need the times too
    if certain and len(rivals) == 1:
        return rivals[0], True
    # The rivals share one tuned kernel, and differ only in the readings that they take. Its
    # variances rank them far more steadily than the errors on as many patches would.
    lone = [] if certain else [replace(alone, parameters=parameters)]
    sets = trial_sets(archive, rivals[-1].window)
    tried = scorer.compare(rivals + lone, sets, patches, "Choosing the window")
    losses = np.array([held.expected_loss() for held in tried[: len(rivals)]])
    choice = int(np.argmax(policy.WORTHWHILE * losses <= losses.min()))
    ratio = losses[choice] / (tried[-1].expected_loss() or 1.0)
    return rivals[choice], certain or policy.time_helps(ratio, count, archive.own_share(False))


def _remembering(parameters: KernelParameters, scores: Floats) -> KernelParameters:
    """Start from decays about as long as the signals' `scores` last from one step to the next."""
    change = np.sum(np.diff(scores, axis=0) ** 2) / (2 * np.sum(scores**2) + 1e-300)
    misses = np.log(np.maximum(DECAY_LENGTHS, 0.3) * np.clip(change, 1e-3, 1))
    memory = np.full_like(parameters.memory, -2.0)
    memory[:, : len(misses)] = -np.abs(misses).clip(max=3)
    return replace(parameters, memory=memory)
