"""Learn a model from an archive: choose the transform, tune, validate and calibrate."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import single_blas
from corrkernel._learn.archives import (
    EM_SITES,
    Archive,
    CompleteArchive,
    FewSignals,
    ManySignals,
    exact_spectrum,
    open_archive,
)
from corrkernel._learn.held_out import HeldOut, Row, hold_out
from corrkernel._learn.scales import spikes
from corrkernel._learn.trials import EMPTY_STEPS
from corrkernel._learn.tuning import Effort
from corrkernel._learn.unseen import Extension, doubt, short_records
from corrkernel._prior import transforms
from corrkernel._prior.localised import Sites
from corrkernel._prior.spectrum import Spectrum, from_factor
from corrkernel._solve import autoregression
from corrkernel._solve.fitted import Calibrated, Fitted, Timing
from corrkernel._solve.members import Members, fingerprints, repeats
from corrkernel._solve.patches import FEW_SITES, Reach
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor, Predictor, Task
from corrkernel._solve.tiling import Tiling

DEFAULT_RANK = 512
_SAMPLE_CELLS = 2**25
_WORTHWHILE = 0.98  # a transform or a wider window must cut the error to this share


@dataclass(frozen=True)
class Options:
    """What the user fixed. None leaves the choice to validation."""

    d: float | None = None  # given for the paper's kernel alone
    gamma: float | None = None
    rank: int | None = None
    transform: str | None = None
    window: int | None = None


def sample_rows(count: int, sites: int, most: int = 2000) -> Ints:
    """The signals to learn from: all, or even stretches if they would not fit the budget."""
    most = int(np.clip(_SAMPLE_CELLS // sites, 16, 50_000 if sites <= EM_SITES else most))
    if count <= most:
        return np.arange(count)
    stretches = int(np.clip(most // 4, 1, 24))
    length = most // stretches
    starts = np.linspace(0, count - length, stretches).astype(np.intp)
    return (starts[:, None] + np.arange(length)).ravel()


def learn(
    values: Floats, times: Floats | None, positions: Floats, groups: Ints, options: Options
) -> Fitted:
    """Learn from (signals, sites) in time order, with NaN for gaps."""
    seen = np.isfinite(values)
    counts, everything, copies = np.count_nonzero(seen, axis=0), values, repeats(values)
    # An empty step says nothing about the class, and a copy would give its twin's answers away.
    rows, known = seen.any(axis=1) & ~copies, counts > 0
    if not rows.all():
        values, seen = values[rows], seen[rows]
        times = None if times is None else times[rows]
    lags = np.diff(times) if times is not None and options.window != 0 else np.empty(0)
    step = float(np.median(lags[lags > 0])) if (lags > 0).any() else None
    steps = (times - times[0]) / step if times is not None and step else None
    inner = values if known.all() else np.ascontiguousarray(values[:, known])
    seen = np.isfinite(inner)
    task = Task(inner, seen, np.zeros_like(seen), steps)

    # The matrices are small or thin, and the thread pool does better with them than BLAS.
    with single_blas:
        archive, transform = _open(task, positions[known], groups, options)
        if far := spikes(archive.task.values, seen):
            warnings.warn(
                f"About {far:,} of the archive's values stand far apart from all others. If they "
                "are faults they spoil the model, and spread into gaps: mark them as missing.",
                stacklevel=4,
            )
        tiling = LocalisedPredictor(archive.sites, archive.settings, Reach(64)).tiling
        predictor = _lone_predictor(archive, tiling, options)
        patches = 600 if isinstance(archive, ManySignals) else 200
        held = hold_out(predictor, archive.folds(Reach(), 1), tiling, patches, True, "Validating")
        alone, validation = _calibrate(predictor, held, archive, transform)
        timing = None
        if step and options.d is None:
            timing, more = _learn_time(
                archive, tiling, step, transform, options.window, bool(known.all())
            )
            validation += more
    spectrum, filled = archive.finish()
    signals = len(values)
    if copies.any() and isinstance(archive, CompleteArchive):  # its spectrum is that of all
        everything = everything[np.ix_(rows | copies, known)]
        spectrum, signals = (
            exact_spectrum(transforms.forward(transform, everything)),
            len(everything),
        )
    spectrum = spectrum.truncated(archive.rank)
    spectrum, sites, filled = _extend(spectrum, archive, filled, positions, counts)
    members = None
    if filled is not None:
        members = Members(
            fingerprints(transforms.forward(transform, values)), spectrum.scores(filled)
        )
    if timing:
        timing = replace(timing, layered=_moved(timing.layered, sites))
    alone = _moved(alone, sites)
    return Fitted(spectrum, sites, alone, timing, members, transform, signals, validation)


def _open(task: Task, positions: Floats, groups: Ints, options: Options) -> tuple[Archive, str]:
    """The archive under the transform that predicts best, tuned for lone signals."""
    paper = options.d is not None
    rank = options.rank or (None if paper else DEFAULT_RANK)
    # The paper's kernel is that of the data as they are, unless the user asks otherwise.
    asked = options.transform or ("none" if paper else None)
    names = [asked] if asked else transforms.candidates(task.values)
    best: tuple[float, Archive, str] | None = None
    for name in names:
        transformed = replace(task, values=transforms.forward(name, task.values))
        archive, loss = open_archive(transformed, positions, groups, rank), 0.0
        if not paper:
            archive.tune()
        if len(names) > 1:
            predictor = LocalisedPredictor(archive.sites, archive.settings, Reach())
            tiling = Tiling.build(positions, 64)
            loss = hold_out(predictor, archive.folds(Reach(), 1), tiling, 600).loss(name, 1)
        if best is None or loss < best[0] * (_WORTHWHILE if best[2] == "none" else 1):
            best = loss, archive, name
    assert best is not None
    return best[1:]


def _lone_predictor(archive: Archive, tiling: Tiling, options: Options) -> Predictor:
    if options.d is None:
        return LocalisedPredictor(archive.sites, archive.settings, Reach())
    if options.gamma is not None:
        return CorrelationPredictor(options.d, options.gamma)
    folds = archive.folds(Reach())
    folds = folds[:: max(1, len(folds) // 2)]
    scale = folds[0].spectrum().kernel(options.d).diagonal().mean() if folds else 0.0
    tried = [CorrelationPredictor(options.d, (scale or 1.0) * 10.0**k) for k in range(0, -10, -1)]
    best, least = tried[0], np.inf
    for predictor in tried:
        loss = hold_out(predictor, folds, tiling, 20).loss()
        if loss >= least:
            break
        best, least = predictor, loss
    return best


def _calibrate(
    predictor: Predictor, held: HeldOut, archive: Archive, transform: str
) -> tuple[Calibrated, list[Row]]:
    unit = (
        float(held.estimate.prior.mean()) if held.estimate.prior.any() else archive.sites.variance
    )
    rows = held.rows(unit, transform, predictor.reach.window > 0)
    return Calibrated(predictor, held.calibration(unit)), rows


def _learn_time(
    archive: Archive, tiling: Tiling, step: float, transform: str, window: int | None, whole: bool
) -> tuple[Timing, list[Row]]:
    """Tune the kernel's time layers, set the window, and try an autoregression."""
    sites, task = archive.sites, archive.task
    size = len(sites.positions)
    few = size <= FEW_SITES
    windows = [window] if window else [2, 6, 24] if few else [1, 2]
    probing = Reach(48, 64, window or 8, 24, 3) if few else Reach(64, 100, min(windows), 50)
    settings = archive.tuned(probing, Effort(300, 60) if few else Effort(200, 40), "Tuning in time")

    folds = archive.folds(Reach(window=max(windows)), 1)
    patches = 300 if size < 100 else 120 if few else 160
    best: Predictor = LocalisedPredictor(sites, archive.settings, Reach())
    least = without = hold_out(best, folds, tiling, patches).loss(transform)
    for width in windows:
        predictor = LocalisedPredictor(sites, settings, Reach.of_series(size, width))
        found = hold_out(predictor, folds, tiling, patches, True, "Choosing the window")
        if best.reach.window and found.loss(transform) > _WORTHWHILE * least:
            break
        best, held, least = predictor, found, found.loss(transform)
        if least > _WORTHWHILE * without:
            break
    layered, rows = _calibrate(best, held, archive, transform)

    autoregressive = None
    if whole and not window and not isinstance(archive, FewSignals) and autoregression.suits(task):
        rival, found = _try_autoregression(archive, tiling, patches)
        if found.loss(transform) < least:
            least = found.loss(transform)
            found = hold_out(rival, archive.folds(rival.reach, 1), tiling, 10 * patches, True)
            autoregressive, rows = _calibrate(rival, found, archive, transform)
            everything = replace(task, seen=np.isfinite(task.values))
            rival = autoregression.learn_dynamics(archive.spectrum, everything, rival)
            autoregressive = autoregressive._replace(predictor=rival)
    # Time doubles the cost of filling. But few steps make a noisy test, and it gets the doubt.
    helps = bool(window) or least < (0.96 + 2.5 / len(task.seen)) * without
    rows = rows if helps else [row for row in rows if row.regime == EMPTY_STEPS]
    return Timing(step, layered, autoregressive, helps), rows


def _try_autoregression(
    archive: Archive, tiling: Tiling, patches: int
) -> tuple[autoregression.AutoregressivePredictor, HeldOut]:
    rival = autoregression.learn_dynamics(archive.spectrum, archive.unscored())
    folds = archive.folds(rival.reach, 1)
    return rival, hold_out(rival, folds, tiling, patches, label="Trying an autoregression")


def _extend(
    spectrum: Spectrum, archive: Archive, filled: Floats | None, positions: Floats, counts: Ints
) -> tuple[Spectrum, Sites, Floats | None]:
    """Give sites never seen a mean and components, and those seldom seen more variance."""
    known = counts > 0
    if not short_records(counts).any():
        return spectrum, archive.sites, filled
    sites = replace(archive.sites, positions=positions)
    places = sites.stretched(archive.settings)
    fields = np.column_stack([spectrum.mean, spectrum.kernel().factor])
    sites = replace(sites, extra=doubt(places, counts, fields))
    if known.all():
        return spectrum, sites, filled
    extend = Extension.build(places, known)
    fields = extend(fields)
    spectrum = from_factor(fields[:, 0].copy(), fields[:, 1:])
    return spectrum, sites, None if filled is None else extend(filled.T).T


def _moved(method: Calibrated, sites: Sites) -> Calibrated:
    """The same method on the whole domain."""
    if isinstance(method.predictor, LocalisedPredictor) and method.predictor.sites is not sites:
        return method._replace(predictor=replace(method.predictor, sites=sites))
    return method
