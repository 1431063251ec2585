"""Everything learned from an archive, on the sites of its domain, and how it fills signals."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Floats, Ints
from corrkernel._core.archives import fold_rows
from corrkernel._core.autoregression import lattice
from corrkernel._core.calibration import Calibration
from corrkernel._core.held_out import Row
from corrkernel._core.kernel import Kernel
from corrkernel._core.localised import Sites
from corrkernel._core.parallel import thread_map
from corrkernel._core.predictor import Estimate, Predictor, Task
from corrkernel._core.spectrum import Spectrum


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
    helps: bool  # if not, time is used for wholly empty steps alone


@dataclass(frozen=True, eq=False)
class Members:
    """The gappy signals that the spectrum was made from, so that it can leave them out again.

    A signal inside its own kernel only confirms the fill it had, and its error bars collapse.
    """

    fingerprints: NDArray[np.uint64]
    scores: Floats  # (signals, rank)


def fingerprints(values: Floats) -> NDArray[np.uint64]:
    """A hash of each signal's gaps and values, the latter rounded to single precision."""
    rows = (np.where(np.isnan(row), np.inf, row).astype("<f4") for row in values)
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8").copy()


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
            task = replace(task, times=(task.times - task.times[0]) / self.timing.step)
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
            ratio[cells] = std[cells] / np.sqrt(np.maximum(found.variance, 1e-300))
            misfit = found.misfit / calibration.high_misfit
            sums, counts = (np.bincount(row, w, len(rows)) for w in (misfit, None))
            strangeness[rows[counts > 0]] = sums[counts > 0] / counts[counts > 0]

        def errors(count: int, rng: np.random.Generator) -> Floats:
            out = np.zeros((count, *mean.shape))
            for method, spectrum, signals in parts:
                focus, rows = task.focused(signals, method.predictor.reach)
                row, site = np.nonzero(focus.wanted)
                draws = method.predictor.errors(spectrum(), focus, count, rng)
                out[:, rows[row], site] = draws * ratio[rows[row], site]
            return out

        for _ in thread_map(estimate, parts, label if len(parts) > 1 else ""):
            pass
        calibrations = [(part.rows, part.method.calibration) for part in parts]
        return Filled(mean, std, calibrations, strangeness, errors)

    def _parts(self, task: Task, causal: bool) -> list[Part]:
        """Group the signals by the predictor that suits them and the spectrum that they need."""
        needed = np.count_nonzero(task.wanted, axis=1) > 0
        methods = [(self.alone, needed)]
        if (timing := self.timing) and task.times is not None and len(task.times) > 1:
            even = timing.autoregressive if lattice(task.times) is not None else None
            method = even or timing.layered
            in_time = needed & (timing.helps | ~task.seen.any(axis=1))
            methods = [
                (self.alone, needed & ~in_time),
                (method.causal() if causal else method, in_time),
            ]

        spectra: list[Callable[[], Spectrum]] = [lambda: self.spectrum]
        fold = np.zeros(len(needed), int)
        if members := self.members:
            count = len(members.scores)
            fold_of: dict[int, int] = {}
            for rows in fold_rows(count):
                fold_of |= dict.fromkeys(members.fingerprints[rows].tolist(), len(spectra))
                spectra.append(partial(self.spectrum.without, members.scores[rows], count))
            fold[:] = [fold_of.get(mark, 0) for mark in fingerprints(task.values).tolist()]
        return [
            Part(method, spectra[number], np.flatnonzero(chosen & (fold == number)))
            for method, chosen in methods
            for number in np.unique(fold[chosen])
        ]


def calibrated_std(calibration: Calibration, estimate: Estimate, task: Task) -> Floats:
    """Calibrated error bars. Denoised cells, whose truth no trial knows, keep the kernel's own."""
    std = calibration.std(estimate)
    observed = task.seen[task.wanted]
    std[observed] = np.sqrt(estimate.variance[observed])
    return std
