"""Learn a model from an archive, stage by stage: transform, cycles, refill, kernel, time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import single_blas
from corrkernel._base.warning import warn
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.assembly import Selection, assemble
from corrkernel._learn.cycles import SHORTEST_PERIOD, Clock
from corrkernel._learn.forecast import forecasts
from corrkernel._learn.held_out import Scorer
from corrkernel._learn.scales import spikes
from corrkernel._learn.series import learn_series
from corrkernel._learn.staggered import warn_of_staggered_times
from corrkernel._learn.transform import AUTO, open_archive
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._learn.tuning import tune
from corrkernel._prior.parameters import KernelParameters
from corrkernel._prior.transforms import outside
from corrkernel._prior.variables import Variables
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor, Predictor
from corrkernel._solve.suspects import suspects

_MOST_IMPOSSIBLE = 0.05  # of a variable's readings. More are no faults, but a state such as "dry"


class Period(NamedTuple):
    """The length of a cycle: in the units of the times, or else in the archive's steps."""

    length: float
    in_steps: bool = False


@dataclass(frozen=True)
class Options:
    """What the user fixed. None leaves the choice to validation."""

    d: float | None = None  # given for the paper's kernel alone
    gamma: float | None = None
    rank: int | None = None
    window: int | None = None
    cycles: tuple[Period, ...] | None = None
    correction: bool = True
    robust: bool = False
    # A region takes the patches of a large grid, and its gaps keep the fill that they had while
    # cells were hidden.
    region: bool = False
    year: float | None = None  # its length in seconds, if the times are seconds since 1970


def learn(
    values: Floats,
    times: Floats | None,
    positions: Floats,
    groups: Ints,
    options: Options,
    variables: Variables,
    noise: Floats | None = None,
) -> Fitted:
    """Learn from (signals, sites) in time order and in the user's units, with NaN for gaps.

    The transform of each of the `variables` is its own, or "auto". `noise` is the standard
    deviation of each value.
    """

    def learned(values: Floats, options: Options) -> Fitted:
        return _learned(values, times, positions, groups, options, variables, noise)

    if times is not None:
        warn_of_staggered_times(values, times, options.year is not None)
    if options.robust:  # a first model, which finds the suspects, does without the wildest values
        rough = learned(_tamed(values, variables), replace(options, correction=False))
        values = np.where(suspects(rough, values, times, noise), np.nan, values)
    fitted = learned(values, options)
    return replace(fitted, forecasts=forecasts(fitted, fitted.task(values, times, noise)))


def _tamed(values: Floats, variables: Variables) -> Floats:
    """Without the values that stand far apart from all others, or that a transform cannot take.

    If too many of a variable's values are impossible, its transform is at fault, and they stay.
    """
    wild, known = np.zeros(values.shape, bool), np.isfinite(values).any(axis=0)
    wild[:, known] = spikes(values[:, known]) & (len(values) > 1)
    for number, variable in enumerate(variables.each):
        if variable.transform != AUTO:
            own = variables.of_site == number
            impossible = outside(variable.base, values[:, own])
            few = impossible.sum() <= _MOST_IMPOSSIBLE * np.isfinite(values[:, own]).sum()
            wild[:, own] |= impossible & few
    return np.where(wild, np.nan, values)


def _learned(
    values: Floats,
    times: Floats | None,
    positions: Floats,
    groups: Ints,
    options: Options,
    variables: Variables,
    noise: Floats | None,
) -> Fitted:
    paper = options.d is not None
    times = None if paper or options.window == 0 else times
    chosen = Selection.of(values, times, positions, groups, variables)
    clock = _clock(chosen.times, options)
    steps = (
        None if chosen.times is None or not clock else (chosen.times - clock.origin) / clock.step
    )
    rank = options.rank or (None if paper else policy.DEFAULT_RANK)

    # The matrices are small or thin, and the thread pool does better with them than BLAS.
    with single_blas:
        known = chosen.known
        archive = open_archive(
            chosen.cells(values),
            None if noise is None else chosen.cells(noise),
            steps,
            chosen.sites.at(known),
            chosen.variables.at(known),
            rank,
        )
        if not options.robust:
            _warn_of_spikes(archive)
        if clock:
            archive.find_cycles(clock)
        parameters = _tuned(archive, paper, clock is not None)
        localised = LocalisedPredictor(archive.sites, parameters, policy.LONE)
        scorer = Scorer.of(archive, parameters)
        predictor = localised if options.d is None else _papers(scorer, options.d, options.gamma)
        patches = policy.scored_patches(len(known))
        patches += policy.further_patches(archive.observed, options.region)
        held = scorer.validate(predictor, trial_sets(archive), patches)
        alone, scores = scorer.calibrated(predictor, held)
        series = None
        if clock:
            whole = len(known) == len(positions)
            series = learn_series(
                scorer, localised, clock, options.window, options.correction, whole, options.region
            )
            if archive.parts and isinstance(
                layered := series.layered.predictor, LocalisedPredictor
            ):
                localised = layered  # its numbers suit the anomalies from the cycles
        moments = archive.finish(None if options.region else localised)
        return assemble(
            chosen, archive, moments, localised.parameters, alone, scores, clock, series
        )


def _clock(times: Floats | None, options: Options) -> Clock | None:
    """What is known of the times, if they advance at all."""
    if times is None or not (lags := np.diff(times)).any():
        return None
    step, periods = float(np.median(lags[lags > 0])), None
    if options.cycles is not None:
        periods = tuple(length / (1 if in_steps else step) for length, in_steps in options.cycles)
        if short := [period for period in periods if period < SHORTEST_PERIOD]:
            raise ValueError(
                f"A cycle of {short[0]:.3g} steps is too short for the archive's steps to show. "
                "Leave it out of the cycles; each must last two steps or more."
            )
    return Clock(step, float(times[0]), options.year, periods)


def _tuned(archive: Archive, paper: bool, in_time: bool) -> KernelParameters:
    """Tune roughly, fill the gaps again with that kernel, and tune it for lone signals."""
    parameters, share, label = archive.guess, archive.own_share(False), "Tuning the kernel"
    if archive.gaps.any():
        parameters = tune(archive, parameters, policy.LONE_PROBE, policy.ROUGH * share, label)
        archive.refill(LocalisedPredictor(archive.sites, parameters, policy.ROUGH_REFILL))
        again = policy.second_refill(archive.filled.size)
        archive.refill(LocalisedPredictor(archive.sites, parameters, policy.REFILL), again)
    share = 0.0 if paper else policy.lone_effort(share, in_time)
    return tune(archive, parameters, policy.LONE_PROBE, share, label)


def _warn_of_spikes(archive: Archive) -> None:
    step = 1 + archive.observed.size // 2**22
    values = archive.task.values[:, np.flatnonzero(archive.variables.targets)[::step]]
    if len(archive.rows) > 1 and (far := step * int(spikes(values).sum())):
        warn(
            f"About {far:,} of the archive's values stand far apart from all others. If they "
            "are faults they spoil the model, and spread into gaps: mark them as missing, or use "
            "robust=True (--robust)."
        )


def _papers(scorer: Scorer, d: float, gamma: float | None) -> Predictor:
    """The paper's kernel, with the γ that was given, or lowered while the held-out error falls."""
    if gamma is not None:
        return CorrelationPredictor(d, gamma)
    archive = scorer.archive
    sets = trial_sets(archive)
    sets = [trials._replace(weight=0.5) for trials in sets[:: max(1, len(sets) // 2)]]
    scale = archive.folds.moments.spectrum.truncated(archive.rank).kernel(d).diagonal().mean()
    tried = [CorrelationPredictor(d, float(scale or 1.0) * 10.0**k) for k in range(0, -10, -1)]
    best, least = tried[0], np.inf
    for predictor in tried:
        if (loss := scorer.hold_out(predictor, sets, 20).loss()) >= least:
            break
        best, least = predictor, loss
    return best
