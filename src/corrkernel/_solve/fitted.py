"""Everything learned from an archive, on the sites of its domain, and how it fills signals."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._learn.held_out import Row
from corrkernel._prior.kernel import Kernel
from corrkernel._prior.localised import Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.autoregression import lattice
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.members import Members
from corrkernel._solve.predictor import Estimate, Predictor, Task

_NEARLY_EMPTY = 0.05  # of the sites observed
_FOREIGN = 1000  # times this much finer or coarser than the archive's are in other units


class Calibrated(NamedTuple):
    """A predictor, and the error bars that it earned."""

    predictor: Predictor
    calibration: Calibration

    def causal(self) -> "Calibrated":
        """The same, blind to later steps."""
        reach = replace(self.predictor.reach, causal=True, run=1)
        return self._replace(predictor=replace(self.predictor, reach=reach))  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Timing:
    """How neighbouring steps inform each other."""

    step: float  # the archive's usual interval, in the units of its times
    layered: Calibrated  # the localised kernel in time, which takes any times
    autoregressive: Calibrated | None  # better, where there is one and the times are even
    helps: bool  # if not, time is used for nearly empty steps alone

    def in_steps(self, times: Floats) -> Floats | None:
        """Increasing times in steps of the archive, or None if they cannot be of its kind."""
        lags = np.diff(times) / self.step
        if not lags.any() or 1 / _FOREIGN < np.median(lags[lags > 0]) < _FOREIGN:
            return np.asarray((times - times[0]) / self.step)
        warnings.warn(
            "The signals' times are spaced quite unlike the archive's, so they are not used. "
            "Give dates for both, or numbers in one unit for both.",
            stacklevel=5,
        )
        return None


class Part(NamedTuple):
    """Signals that are estimated together."""

    method: Calibrated
    spectrum: Callable[[], Spectrum]
    rows: Ints


class Filled(NamedTuple):
    """Estimates, as (signals, sites), with zeros where nothing was wanted."""

    mean: Floats
    std: Floats
    calibrations: list[tuple[Ints, Calibration]]  # which signals take which intervals
    strangeness: Floats  # (signals,): the misfit, over a high one of held-out signals; or NaN
    errors: Callable[[int, np.random.Generator], Floats]  # draws, as (count, signals, sites)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A learned model, in transformed units."""

    spectrum: Spectrum
    sites: Sites
    alone: Calibrated
    timing: Timing | None
    members: Members | None
    transform: str
    signals: int  # how many it learned from
    validation: list[Row]

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel of lone signals."""
        return self.alone.predictor.kernel(self.spectrum)

    @property
    def window(self) -> int:
        """The steps on either side that inform a step of an evenly spaced series."""
        timing = self.timing
        return (timing.autoregressive or timing.layered).predictor.reach.window if timing else 0

    def fill(
        self, task: Task, causal: bool = False, label: str = "", steady: bool = False
    ) -> Filled:
        """Estimate the wanted cells of signals in time order, with times in the user's units.

        If `steady`, error bars do not widen with the misfit of the observations.
        """
        if self.timing and task.times is not None and len(task.times):
            task = replace(task, times=self.timing.in_steps(task.times))
        parts = self._parts(task, causal)
        mean, std, ratio = (np.zeros(task.seen.shape) for _ in range(3))
        strangeness = np.full(len(mean), np.nan)

        def estimate(part: Part) -> None:
            predictor, calibration = part.method
            focus, rows = task.focused(part.rows, predictor.reach)
            found = predictor.estimate(part.spectrum(), focus, label if len(parts) == 1 else "")
            if steady:
                found.misfit[:] = 1.0
            row, site = np.nonzero(focus.wanted)
            cells = rows[row], site
            mean[cells], std[cells] = found.mean, calibrated_std(calibration, found, focus)
            # No trial tells of sites that the archive hardly saw, so calibration cannot vouch.
            doubt = np.sqrt(self.sites.extra[site]) * ~focus.seen[focus.wanted]
            std[cells] = np.maximum(std[cells], doubt)
            shaped = found.variance > 1e-11 * found.prior  # else the posterior is mere rounding
            ratio[cells] = shaped * std[cells] / np.sqrt(np.maximum(found.variance, 1e-300))
            misfit = found.misfit / calibration.high_misfit
            sums, counts = (np.bincount(row, w, len(rows)) for w in (misfit, None))
            strangeness[rows[counts > 0]] = sums[counts > 0] / counts[counts > 0]

        for _ in thread_map(estimate, parts, label if len(parts) > 1 else ""):
            pass
        calibrations = [(part.rows, part.method.calibration) for part in parts]
        return Filled(
            mean, std, calibrations, strangeness, partial(_errors, parts, task, std, ratio)
        )

    def _parts(self, task: Task, causal: bool) -> list[Part]:
        """Group the signals by the predictor that suits them and the spectrum that they need."""
        needed = np.count_nonzero(task.wanted, axis=1) > 0
        methods = [(self.alone, needed)]
        if (timing := self.timing) and task.times is not None and len(task.times) > 1:
            even = timing.autoregressive if lattice(task.times) is not None else None
            method = even or timing.layered
            in_time = needed & (timing.helps | (task.seen.mean(axis=1) < _NEARLY_EMPTY))
            methods = [
                (self.alone, needed & ~in_time),
                (method.causal() if causal else method, in_time),
            ]

        return [
            Part(method, spectrum, rows[chosen[rows]])
            for spectrum, rows in self.spectra(task.values)
            for method, chosen in methods
            if chosen[rows].any()
        ]

    def spectra(self, values: Floats) -> list[tuple[Callable[[], Spectrum], Ints]]:
        """All the signals in groups, each with a spectrum that was not made from them."""
        groups = self.members.spectra(self.spectrum, values) if self.members else []
        others = np.ones(len(values), bool)
        for _, rows in groups:
            others[rows] = False
        # A function of no arguments like the others, and unlike a lambda it can be pickled.
        whole = partial(getattr, self, "spectrum")
        return [(whole, np.flatnonzero(others))] * bool(others.any()) + groups


def _errors(
    parts: list[Part], task: Task, std: Floats, ratio: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Draws of the errors, scaled by `ratio`. Where that is zero they are white, of size `std`."""
    out = np.zeros((count, *ratio.shape))
    for method, spectrum, signals in parts:
        focus, rows = task.focused(signals, method.predictor.reach)
        row, site = np.nonzero(focus.wanted)
        draws = method.predictor.errors(spectrum(), focus, count, rng)
        out[:, rows[row], site] = draws * ratio[rows[row], site]
    white = task.wanted & (ratio == 0)
    out[:, white] = std[white] * rng.standard_normal((count, white.sum()))
    return out


def calibrated_std(calibration: Calibration, estimate: Estimate, task: Task) -> Floats:
    """Calibrated error bars. Denoised cells, whose truth no trial knows, keep the kernel's own."""
    std = calibration.std(estimate)
    observed = task.seen[task.wanted]
    std[observed] = np.sqrt(estimate.variance[observed])
    return std
