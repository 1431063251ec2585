"""Learn a model from an archive, stage by stage: transform, refill, tune, calibrate, time."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import single_blas
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive, final_moments
from corrkernel._learn.held_out import calibrate, hold_out
from corrkernel._learn.scales import spikes
from corrkernel._learn.series import learn_series, refined
from corrkernel._learn.tuning import tune
from corrkernel._learn.unseen import extended
from corrkernel._prior import transforms
from corrkernel._prior.parameters import KernelParameters
from corrkernel._solve.autoregression import AutoregressivePredictor
from corrkernel._solve.fitted import Calibrated, Fitted, Timing
from corrkernel._solve.members import Folds, fingerprints, repeats
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor, Predictor
from corrkernel._solve.tiling import Tiling

_ROUGH = 0.15  # the share of the effort in a tuning that a refill or a choice follows


@dataclass(frozen=True)
class Options:
    """What the user fixed. None leaves the choice to validation."""

    d: float | None = None  # given for the paper's kernel alone
    gamma: float | None = None
    rank: int | None = None
    transform: str | None = None
    window: int | None = None


def learn(
    values: Floats, times: Floats | None, positions: Floats, groups: Ints, options: Options
) -> Fitted:
    """Learn from (signals, sites) in time order, with NaN for gaps."""
    positions, order = _canonical(positions, values)
    counts, copies = np.isfinite(values).sum(axis=0)[order], repeats(values)
    # An empty step says nothing about the class, and a copy would give its twin's answers away.
    rows, known = np.flatnonzero(np.isfinite(values).any(axis=1) & ~copies), order[counts > 0]
    step, steps = _steps(None if times is None or options.window == 0 else times[rows])

    # The matrices are small or thin, and the thread pool does better with them than BLAS.
    with single_blas:
        cells = values[np.ix_(rows, known)]
        archive, transform, parameters = _open(cells, steps, positions[known], groups, options)
        _warn_of_spikes(archive)
        parameters = _refill(archive, parameters)
        if options.d is None:
            parameters = tune(
                archive,
                parameters,
                policy.LONE_PROBE,
                1 - 0.3 * archive.own_share,
                "Tuning the kernel",
            )
        localised = LocalisedPredictor(archive.sites, parameters, policy.LONE)
        tiling = replace(localised, neighbourhood=policy.LONE_PROBE).tiling
        predictor = (
            localised if options.d is None else _papers(archive, tiling, options.d, options.gamma)
        )
        patches = policy.scored_patches(len(known))
        alone, scores = calibrate(
            predictor, archive.trials(), tiling, patches, archive.sites.variance, transform
        )
        series = None
        if step and options.d is None:
            series = learn_series(
                archive, localised, tiling, transform, options.window, bool(counts.all())
            )
        archive.finish(localised)

    moments, members = archive.folds.moments, _members(archive)
    count = len(rows)
    if copies.any() and archive.observed.all():  # the spectrum is that of the archive as given
        everything = transforms.forward(
            transform, values[np.ix_(np.isfinite(values).any(axis=1), known)]
        )
        moments, count = final_moments(everything).truncated(archive.rank), len(everything)
    sites = replace(archive.sites, positions=positions[order], ranks=np.arange(len(order)))
    moments, sites, filled = extended(moments, sites, parameters, counts, archive.filled[members])
    back = order.argsort()
    folds = Folds(moments.at(back), count, moments.scores(filled), archive.folds.fold[members])
    sites = sites.at(back)

    def placed(method: Calibrated) -> Calibrated:
        return method._replace(predictor=method.predictor.on(sites))

    timing = None
    if series and step and times is not None:
        if even := series.autoregressive:
            assert isinstance(even.predictor, AutoregressivePredictor)
            final = refined(even.predictor, archive.folds.moments, archive.task)
            even = placed(even._replace(predictor=final))
        timing = Timing(step, float(times[rows[0]]), placed(series.layered), even, series.helps)
        scores += series.scores
    marks = fingerprints(transforms.forward(transform, values[rows[members]]))
    return Fitted(folds, marks, sites, placed(alone), timing, transform, scores)


def _canonical(positions: Floats, values: Floats) -> tuple[Floats, Ints]:
    """Positions without their last bits, and an order of the sites that the input's cannot move.

    Every random draw and every tie is settled in this order. Sites at one position go by value.
    """
    unit = 2.0 ** (np.frexp(np.ptp(positions, axis=0))[1] - 28)
    positions = np.round(positions / unit) * unit
    return positions, np.lexsort([np.fmax.reduce(values), *positions.T[::-1]])


def _steps(times: Floats | None) -> tuple[float, Floats | None]:
    """The usual interval and the times counted in it, or zero and None."""
    if times is None or not (lags := np.diff(times)).any():
        return 0.0, None
    step = float(np.median(lags[lags > 0]))
    return step, (times - times[0]) / step


def _open(
    values: Floats, times: Floats | None, positions: Floats, groups: Ints, options: Options
) -> tuple[Archive, str, KernelParameters]:
    """The archive under the transform that predicts best in the user's units."""
    paper = options.d is not None
    rank = options.rank or (None if paper else policy.DEFAULT_RANK)
    # The paper's kernel is that of the data as they are, unless the user asks otherwise.
    asked = options.transform or ("none" if paper else None)
    names, least = [asked] if asked else transforms.candidates(values), np.inf
    for name in names:
        archive = Archive(transforms.forward(name, values), times, positions, groups, rank)
        parameters = archive.guess
        if len(names) == 1:
            return archive, name, parameters
        parameters = tune(
            archive, parameters, policy.LONE_PROBE, 2 * _ROUGH, "Choosing a transform"
        )
        predictor = LocalisedPredictor(archive.sites, parameters, policy.LONE_PROBE)
        tiling = Tiling.build(archive.places, policy.LONE_PROBE.tile, archive.sites.ranks)
        held = hold_out(predictor, archive.trials(), tiling, policy.scored_patches(len(positions)))
        loss = np.sqrt(held.loss(name, 1) * held.loss(name, 2))
        if name == "none" or loss < least:
            best, least = (
                (archive, name, parameters),
                loss * (policy.WORTHWHILE if name == "none" else 1),
            )
    return best


def _warn_of_spikes(archive: Archive) -> None:
    if far := spikes(archive.task.values, archive.observed):
        warnings.warn(
            f"About {far:,} of the archive's values stand far apart from all others. If they "
            "are faults they spoil the model, and spread into gaps: mark them as missing.",
            stacklevel=5,
        )


def _refill(archive: Archive, parameters: KernelParameters) -> KernelParameters:
    """Tune roughly, and fill the gaps again with that kernel."""
    if not archive.observed.all():
        share = _ROUGH * archive.own_share
        parameters = tune(archive, parameters, policy.LONE_PROBE, share, "Tuning the kernel")
        archive.refill(LocalisedPredictor(archive.sites, parameters, policy.ROUGH_REFILL))
    return parameters


def _papers(archive: Archive, tiling: Tiling, d: float, gamma: float | None) -> Predictor:
    """The paper's kernel, with the γ that was given, or lowered while the held-out error falls."""
    if gamma is not None:
        return CorrelationPredictor(d, gamma)
    sets = archive.trials()
    sets = [trials._replace(weight=0.5) for trials in sets[:: max(1, len(sets) // 2)]]
    scale = archive.folds.moments.spectrum.truncated(archive.rank).kernel(d).diagonal().mean()
    tried = [CorrelationPredictor(d, float(scale or 1.0) * 10.0**k) for k in range(0, -10, -1)]
    best, least = tried[0], np.inf
    for predictor in tried:
        if (loss := hold_out(predictor, sets, tiling, 20).loss()) >= least:
            break
        best, least = predictor, loss
    return best


def _members(archive: Archive) -> Ints:
    """The signals that the model must know again, to leave them out when it fills them.

    Those with gaps are. Where they are the rule the clear ones are too, as users try gaps on them.
    """
    gappy = np.count_nonzero(~archive.observed, axis=1) > 0
    forgets = policy.forgets_members(len(gappy), archive.folds.moments.spectrum.rank)
    return np.flatnonzero((gappy | (gappy.mean() > 0.5)) & (not forgets))
