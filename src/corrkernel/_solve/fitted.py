"""Everything learned from an archive, on the sites of its domain, and how it fills signals."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Bools, Floats, Ints, cells_of
from corrkernel._base.parallel import thread_map
from corrkernel._base.warning import warn
from corrkernel._prior.kernel import Kernel
from corrkernel._prior.mean import Mean
from corrkernel._prior.parameters import Sites, untuned_places
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.variables import Variables
from corrkernel._solve.autoregression import is_even
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.drift import Drift, with_drift
from corrkernel._solve.folding import FoldedPredictor
from corrkernel._solve.members import Folds
from corrkernel._solve.predictor import GaussianPredictor, LocalisedPredictor, Predictor, nested
from corrkernel._solve.response import RespondingPredictor
from corrkernel._solve.task import Task
from corrkernel._solve.texture import smoothed

_NEARLY_EMPTY = 0.05  # of the sites observed
_FOREIGN = 1000  # times this much finer or coarser than the archive's are in other units


class Band(NamedTuple):
    """Held-out scores at about one distance from the nearest data."""

    direction: str  # in space or in time
    distance: float
    cells: int
    coverage: float
    rmse: float


class GapScore(NamedTuple):
    """Held-out scores under one kind of gap, in the user's units."""

    regime: str
    in_time: bool  # whether neighbouring steps were used
    cells: int
    rmse: float
    mae: float
    coverage: float  # of 95% intervals
    baselines: dict[str, float]  # RMSE
    variable: str = ""  # its name, in a model of several
    by_distance: tuple[Band, ...] = ()


class Forecast(NamedTuple):
    """What to expect in the gaps that one variable of the archive has."""

    variable: str
    cells: int
    rmse: float  # in the user's units
    untried: float  # the share of the archive's gaps that nothing held out resembles


class Calibrated(NamedTuple):
    """A predictor, and the error bars that it earned."""

    predictor: Predictor
    calibration: Calibration

    def on(self, sites: Sites) -> "Calibrated":
        """The same method on these sites, as `Predictor.on` gives it."""
        return self._replace(predictor=self.predictor.on(sites))


@dataclass(frozen=True, eq=False)
class Timing:
    """How neighbouring steps inform each other."""

    step: float  # the archive's usual interval, in the units of its times
    origin: float  # its first time
    folds: Folds  # the moments about the mean with its trend and cycles
    layered: Calibrated  # the localised kernel in time, which takes any times
    even: Calibrated | None  # an autoregression or folded time: better, but for even times alone
    corrected: Calibrated | None  # the better of those with a learned correction, if that gains
    helps: bool  # if not, time is used for nearly empty steps alone
    drift: Drift | None = None  # if any target has long gaps

    def informs(self, times: Floats) -> bool:
        """Whether these times tell anything. One alone still has its place in the cycles."""
        return len(times) > (0 if self.folds.moments.mean.parts else 1)

    def method(self, times: Floats, causal: bool) -> Calibrated:
        """The best method that can take these times. The correction looks at later steps."""
        usual = self.even or self.layered
        method = usual if is_even(times) else self.layered
        if causal:
            return method._replace(predictor=method.predictor.causal())
        return self.corrected if self.corrected and method is usual else method

    @property
    def reach(self) -> int:
        """The most steps on either side that any of the methods looks at."""
        methods = self.layered, self.even, self.corrected
        return max(method.predictor.reach for method in methods if method)

    def counted(self, times: Floats) -> Floats:
        """Times in steps of the archive, from its start."""
        return np.asarray((times - self.origin) / self.step)

    def in_steps(self, times: Floats) -> Floats | None:
        """Increasing times as `counted`, or None if they cannot be of the archive's kind."""
        steps = self.counted(times)
        if len(times) == 1:  # it has no spacing, so its distance from the archive must tell
            return steps if abs(steps[0]) < _FOREIGN * self.folds.count else None
        lags = np.diff(times) / self.step
        if not lags.any() or 1 / _FOREIGN < np.median(lags[lags > 0]) < _FOREIGN:
            return steps
        warn(
            "The signals' times are spaced quite unlike the archive's, so they are not used. "
            "Give dates for both, or numbers in one unit for both."
        )
        return None


class ErrorDraws(Protocol):
    """Draws of the errors of a fill, of shape (count, signals, sites)."""

    def __call__(self, count: int, rng: np.random.Generator, /) -> Floats: ...


class Filled(NamedTuple):
    """Estimates, as (signals, sites), with zeros where nothing was wanted."""

    mean: Floats
    std: Floats
    calibrations: list[tuple[Ints, Calibration]]  # which signals take which intervals
    # Each signal's misfit divided by a high percentile of the held-out signals' misfits, or NaN.
    misfit_ratio: Floats
    errors: ErrorDraws
    untried: Bools | bool = False  # the cells that nothing held out resembles

    def widths(self, level: float) -> Floats:
        """The half-width of each signal's intervals in standard deviations: (signals, 1)."""
        widths = np.zeros((len(self.mean), 1))
        for rows, calibration in self.calibrations:
            widths[rows] = calibration.width(level)
        return widths


class _Part(NamedTuple):
    """Signals that are estimated together, under moments that were made without them."""

    method: Calibrated
    folds: Folds
    fold: int
    rows: Ints


@dataclass(frozen=True, eq=False)
class Fitted:
    """A learned model, in transformed units."""

    folds: Folds  # the moments of the archive
    fingerprints: NDArray[np.uint64]  # of the members of those folds
    sites: Sites
    variables: Variables
    alone: Calibrated
    timing: Timing | None
    validation: list[GapScore]
    forecasts: tuple[Forecast, ...] = ()

    @property
    def transform(self) -> str:
        """The formula of the first variable's, for the jobs that take only one."""
        return self.variables.each[0].base

    @property
    def mean(self) -> Mean:
        return self.folds.moments.mean

    @property
    def spectrum(self) -> Spectrum:
        return self.folds.moments.spectrum

    @property
    def signals(self) -> int:
        """How many signals it learned from."""
        return self.folds.count

    @property
    def lone(self) -> GaussianPredictor:
        """The predictor of lone signals, which nothing wraps."""
        assert isinstance(self.alone.predictor, GaussianPredictor)
        return self.alone.predictor

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel of lone signals."""
        return self.lone.kernel(self.spectrum)

    @property
    def places(self) -> Floats:
        """The sites' positions, as near to each other as that kernel sees them."""
        if isinstance(self.lone, LocalisedPredictor):
            return self.lone.tiling.space.positions
        return self.sites.positions

    @property
    def window(self) -> int:
        """The steps on either side that inform the Gaussian solve of an even series."""
        added = FoldedPredictor, RespondingPredictor
        return next((each.window for each in self._even if not isinstance(each, added)), 0)

    @property
    def is_folded(self) -> bool:
        """Whether each turn of a cycle gets a mean of its own."""
        return any(isinstance(each, FoldedPredictor) for each in self._even)

    @property
    def responds(self) -> bool:
        """Whether some variable has a nonlinear response to its drivers."""
        return any(isinstance(each, RespondingPredictor) for each in self._even)

    @property
    def _even(self) -> list[Predictor]:
        """The predictor of even series, and those within it."""
        return nested((self.timing.even or self.timing.layered).predictor) if self.timing else []

    def groups(self, values: Floats) -> list[tuple[int, Ints]]:
        """All the signals in groups, each with the fold that holds them, or −1."""
        found = self.folds.identify(self.fingerprints, values)
        return [(fold, np.flatnonzero(found == fold)) for fold in np.unique(found).tolist()]

    def task(self, values: Floats, times: Floats | None, noise: Floats | None = None) -> Task:
        """That of filling the targets' gaps, from values and their noise in the user's units."""
        values = self.variables.with_usable_helpers(values)
        transformed, seen = self.variables.forward(values), np.isfinite(values)
        variance = None if noise is None else self.variables.noise_variance(values, noise)
        return Task(transformed, seen, ~seen & self.variables.targets, times, variance)

    def fill(
        self, task: Task, causal: bool = False, label: str = "", steady: bool = False
    ) -> Filled:
        """Estimate the wanted cells of signals in time order, with times in the user's units.

        If `steady`, error bars follow neither the misfit of the observations nor their hardness.
        """
        if self.timing and task.times is not None and len(task.times):
            task = replace(task, times=self.timing.in_steps(task.times))
        task = replace(task, circles=self.variables.circles)
        return self._filled(task, self._parts(task, causal), label, steady)

    def fill_with(self, method: Calibrated, task: Task, label: str = "") -> Filled:
        """Estimate the wanted cells of new, lone signals by a `method` other than the model's."""
        return self._filled(task, [_Part(method, self.folds, -1, np.arange(len(task.seen)))], label)

    def _filled(self, task: Task, parts: list[_Part], label: str, steady: bool = False) -> Filled:
        mean, std, ratio, drifts = (np.zeros(task.seen.shape) for _ in range(4))
        misfit_ratio, untried = np.full(len(mean), np.nan), np.zeros(mean.shape, bool)
        drift = self.timing and self.timing.drift

        def estimate(part: _Part) -> None:
            predictor, calibration = part.method
            focus, rows = task.focused(part.rows, predictor.reach)
            moments = part.folds.without(part.fold)
            found = predictor.estimate(moments, focus, label if len(parts) == 1 else "")
            if steady:
                found = found._replace(misfit=np.ones_like(found.misfit), hardness=1.0)
            row, site = cells_of(focus.wanted)
            cells, seen = (rows[row], site), focus.seen[row, site]
            variable = self.variables.of_site[site]
            least = np.sqrt(predictor.unexplained(self.sites.extra[site], found))
            # No trial knows the truth at a denoised cell, nor tells of sites hardly ever seen.
            mean[cells] = np.where(seen, found.mean, calibration.centre(found, variable))
            calibrated = calibration.std(found, variable)
            if drift and focus.times is not None:
                added = drift.in_task(focus, predictor.reach) * self.spectrum.variance[site]
                drifts[cells] = ~seen * np.sqrt(added) * found.hardness
                calibrated = np.hypot(calibrated, drifts[cells])
            std[cells] = np.where(seen, np.sqrt(found.variance), np.maximum(calibrated, least))
            untried[cells] = calibration.untried(found, variable) | (least > calibrated)
            shaped = found.variance > 1e-11 * found.prior  # else the posterior is mere rounding
            ratio[cells] = shaped * std[cells] / np.sqrt(np.maximum(found.variance, 1e-300))
            misfit = found.misfit / calibration.high_misfit
            sums, counts = (np.bincount(row, w, len(rows)) for w in (misfit, None))
            misfit_ratio[rows[counts > 0]] = sums[counts > 0] / counts[counts > 0]

        list(thread_map(estimate, parts, label if len(parts) > 1 else ""))
        calibrations = [(part.rows, part.method.calibration) for part in parts]
        errors: ErrorDraws = partial(_errors, parts, task, std, ratio)
        if drifts.any():
            errors = partial(with_drift, errors, std, drifts)
        errors = partial(self._textured, errors, task, mean)
        return Filled(mean, std, calibrations, misfit_ratio, errors, untried)

    def _textured(
        self, errors: ErrorDraws, task: Task, mean: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Draws that leave samples no rougher than the data. Dry cells and angles tell nothing."""
        out, gaps = errors(count, rng), task.wanted & ~task.seen
        places = untuned_places(self.sites)
        for number, variable in enumerate(self.variables.each):
            own = self.variables.of_site == number
            if variable.transform == variable.base and gaps[:, own].any():
                values = np.where(task.seen[:, own], task.values[:, own], np.nan)
                out[..., own] = smoothed(
                    out[..., own], mean[:, own], values, gaps[:, own], places[own]
                )
        return out

    def _parts(self, task: Task, causal: bool) -> list[_Part]:
        """Group the signals by the predictor that suits them and the moments that they need."""
        needed = np.count_nonzero(task.wanted, axis=1) > 0
        methods = [(self.alone, self.folds, needed)]
        if (timing := self.timing) and task.times is not None and timing.informs(task.times):
            method = timing.method(task.times, causal)
            in_time = needed & (timing.helps | (task.seen.mean(axis=1) < _NEARLY_EMPTY))
            methods = [(self.alone, self.folds, needed & ~in_time), (method, timing.folds, in_time)]
        # A pure autoregression has nothing to leave out, and would smooth all steps for each fold.
        groups, whole = self.groups(task.values), [(-1, np.arange(len(needed)))]
        return [
            _Part(method, folds, fold, rows[chosen[rows]])
            for method, folds, chosen in methods
            for fold, rows in (groups if method.predictor.uses_spectrum else whole)
            if chosen[rows].any()
        ]


def _errors(
    parts: list[_Part], task: Task, std: Floats, ratio: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Draws of the errors, scaled by `ratio`. Where that is zero they are white, of size `std`."""
    out = np.zeros((count, *ratio.shape))
    for (predictor, _), folds, fold, signals in parts:
        focus, rows = task.focused(signals, predictor.reach)
        row, site = cells_of(focus.wanted)
        draws = predictor.errors(folds.without(fold).spectrum, focus, count, rng)
        out[:, rows[row], site] = draws * ratio[rows[row], site]
    white = task.wanted & (ratio == 0)
    out[:, white] = std[white] * rng.standard_normal((count, white.sum()))
    return out
