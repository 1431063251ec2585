"""Filling one block of signals, in the light of the steps around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.warning import warn
from corrkernel._prior.variables import Variables
from corrkernel._run.bundle import Bundle, Reader
from corrkernel._run.long_gaps import GapLimit
from corrkernel._run.natural_limits import breaches_in_series, limits
from corrkernel._run.parts import ModelParts
from corrkernel._run.regional import RegionalFitted
from corrkernel._solve.fitted import Filled
from corrkernel._solve.other_losses import fill_by
from corrkernel._solve.suspects import suspects

NOTHING_OBSERVED = "The input has no observed cell inside the model's domain."
METHODS = ("ridge", "svr", "pca")
_UNUSUAL_MISFIT = 9.0  # observations three times as far out as those of nearly any held-out signal
_DRAWN_CELLS = 2**23  # samples are drawn in batches of this size, which bounds their workspace


@dataclass(frozen=True, eq=False)
class FilledBlock:
    """The estimates for some signals, in time order.

    The methods give matrices (signals, columns) in the user's units, with the columns of `inside`.
    """

    rows: Ints  # the signals' numbers in the input
    given: Floats  # (signals, columns)
    noise: Floats | None  # the user's standard deviations, like `given`
    wanted: Bools  # (signals, sites of the domain)
    estimates: Filled  # in transformed units
    inside: Bools
    variables: Variables
    limits: Floats  # (signals, variables, 2): the lowest and the highest that a result may be
    set_aside: Bools | None = None  # like `wanted`: the suspect readings, if they were looked for

    def mean(self) -> Floats:
        return self._values(self.estimates.mean)

    def expectation(self) -> Floats:
        mean, std = self.estimates.mean, self.estimates.std
        return self._values(mean, excess=self.variables.moment(mean, std, 1))

    def suspect(self) -> Bools:
        return self._on_columns(False if self.set_aside is None else self.set_aside)

    def trusted(self) -> Floats:
        """The readings that are not suspect, on the sites of the domain alone."""
        return np.where(self.suspect(), np.nan, self.given)[:, self.inside]

    def std(self) -> Floats:
        std = self.variables.spread(self.estimates.mean, self.estimates.std)
        return self._among(std, self._observed_std())

    def filled(self) -> Bools:
        return np.isnan(self.given) & self._estimated

    def limit(self, level: float, side: int) -> Floats:
        """The lower end of the interval if `side` is -1, and the upper if it is 1."""
        reach = self.estimates.widths(level) * self.estimates.std
        if circles := self.variables.circles:  # the two ends must not pass each other
            reach = np.minimum(reach, np.where(circles.turns, 0.499 * circles.turns, np.inf))
        shift = side * ndtri((1 + level) / 2) * self._observed_std()
        return self._values(self.estimates.mean + side * reach, shift)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws, as (count, signals, columns)."""
        out = np.empty((count, *self.given.shape))
        batch, noise = max(1, _DRAWN_CELLS // self.given.size), self._observed_std()
        for at in range(0, count, batch):
            for index, error in enumerate(self.estimates.errors(min(batch, count - at), rng), at):
                jitter = 0.0 if self.noise is None else noise * rng.standard_normal(noise.shape)
                out[index] = self._values(self.estimates.mean + error, jitter)
        return out

    def _observed_std(self) -> Floats:
        return np.where(np.isnan(self.given), np.nan, 0.0 if self.noise is None else self.noise)

    def _values(
        self, estimates: Floats, shift: Floats | float = 0.0, excess: Floats | float = 0.0
    ) -> Floats:
        """Estimates in the user's units, plus `excess`, among the observed values plus `shift`."""
        (lower, upper), shape = np.split(self.limits, 2, axis=-1), (*self.limits.shape[:2], -1)
        out = self.given.copy()
        cells = out.reshape(shape)  # a view, by variable
        if self.noise is not None:  # an observation beyond the bounds stays as it is
            widened = np.minimum(lower, cells), np.maximum(upper, cells)
            out += shift
            cells.clip(*widened, out=cells)
        self._among(self.variables.inverse(estimates) + excess, out)
        cells.clip(lower, upper, out=cells, where=self._estimated.reshape(shape))
        return out

    def _among(self, estimates: Floats, elsewhere: Floats) -> Floats:
        elsewhere[self._estimated] = estimates[self.wanted]
        return elsewhere

    @cached_property
    def _estimated(self) -> Bools:
        return self._on_columns(self.wanted)

    def _on_columns(self, marks: Bools | bool) -> Bools:
        """Marks on the sites of the domain, on all the columns."""
        out = np.zeros(self.given.shape, bool)
        out[:, self.inside] = marks
        return out


@dataclass(frozen=True, eq=False)
class FillJob:
    """The checked arguments of `Model.reconstruct`. Blocks are stretches of the time order."""

    model: ModelParts
    signals: Bundle
    method: str
    noise: Reader | None
    denoise: bool
    causal: bool
    max_gap: GapLimit | None
    robust: bool

    @cached_property
    def halo(self) -> int:
        """How many steps with data a block needs on either side."""
        fitted = self.model.fitted
        if fitted.timing is None or self.signals.layout.times is None or self.method != "ridge":
            return 0
        reach = fitted.reach if isinstance(fitted, RegionalFitted) else fitted.timing.reach
        return reach * (1 + self.robust)

    @property
    def by_region(self) -> bool:
        """Whether each block spreads its regions over the cores or the cluster by itself."""
        return isinstance(self.model.fitted, RegionalFitted)

    @cached_property
    def spans(self) -> list[range]:
        fitted, steps = self.model.fitted, range(self.signals.layout.n_signals)
        if isinstance(fitted, RegionalFitted) and self.signals.lazy:
            return [steps[at : at + fitted.stretch] for at in steps[:: fitted.stretch]]
        return self.signals.spans(self.halo)

    def padded(self, number: int) -> range:
        """A block and its halo, which is enough unless some of the halo's steps are empty."""
        span, after = self.spans[number], 0 if self.causal else self.halo
        return range(max(0, span.start - self.halo), min(self.spans[-1].stop, span.stop + after))

    def read(self, number: int) -> Floats:
        """The values of a block's padded steps."""
        return self._read(self.padded(number))

    def solve(self, number: int, values: Floats | None = None) -> FilledBlock:
        """Fill one block. `values` are its padded steps, if they have been read already."""
        fitted, _, inside, bounds = self.model
        span, times = self.spans[number], self._times
        steps, values = self._with_neighbours(number, values)
        rows = self.signals.order[steps]
        own = slice(*np.searchsorted(steps, [span.start, span.stop]))
        raw = values if inside.all() else values.compress(inside, axis=1)
        seen = np.isfinite(raw)
        # One block looks for data on behalf of all, so that the input is read once more at most.
        later = (self._informative(self._read(other)).any() for other in self.spans[1:])
        if number == 0 and not seen.any() and not any(later):
            raise ValueError(NOTHING_OBSERVED)
        wanted = np.zeros_like(seen)
        wanted[own] = self._asked & (True if self.denoise else ~seen[own])
        if self.max_gap:
            known = seen[own] | ~self._asked
            wanted[own] &= ~self.max_gap.too_long(span, known, self._seen)
        noise = deviations = aside = None
        if self.noise is not None:
            noise = checked_noise(self.noise(rows), np.isfinite(values))
            deviations, noise = noise.compress(inside, 1), noise[own]
        times = None if times is None else times[rows]
        if self.robust:
            aside = suspects(fitted, raw, times, deviations, self.causal)
            raw, aside = np.where(aside, np.nan, raw), aside[own]
        times = times if self.method == "ridge" else None
        task = replace(fitted.task(raw, times, deviations), wanted=wanted, numbers=steps)
        if self.method == "ridge" or not seen.any():
            filled = fitted.fill(task, self.causal, "Filling")
        else:
            filled = fill_by(self.method, fitted, task)
        found = rows[own], values[own], noise, wanted[own], _without_halo(filled, own)
        reach = self.halo // (1 + self.robust)
        breached = breaches_in_series(fitted.variables, raw, reach, 0 if self.causal else reach)
        within = limits(fitted.variables, bounds, breached[own])
        return FilledBlock(*found, inside, fitted.variables, within, aside)

    @property
    def _times(self) -> Floats | None:
        """The signals' times. One number alone does not show whether its unit is the archive's."""
        layout = self.signals.layout
        return layout.times if layout.n_signals > 1 or layout.calendar.year else None

    @cached_property
    def _asked(self) -> Bools:
        """The sites of the domain that belong to the input's targets."""
        asked = np.zeros_like(self.model.inside)
        for target in self.signals.targets:
            asked[target.columns] = True
        return asked[self.model.inside]

    def _seen(self, steps: Ints) -> Bools:
        return np.asarray(np.isfinite(self._read(steps))[:, self.model.inside])

    def _with_neighbours(self, number: int, values: Floats | None) -> tuple[Ints, Floats]:
        """The block's steps and values, read on past empty steps until the halo is full."""
        span, padded = self.spans[number], self.padded(number)
        steps = np.asarray(padded)
        values = self.read(number) if values is None else values
        informative = self._informative(values)
        before = np.arange(padded.start)[::-1], informative[steps < span.start].sum()
        after = np.arange(padded.stop, self.spans[-1].stop), informative[steps >= span.stop].sum()
        for beyond, found in [before] if self.causal else [before, after]:
            while found < self.halo and len(beyond):
                tried, beyond = np.split(beyond, [len(span) + self.halo])
                more = self._read(tried)
                kept = np.flatnonzero(self._informative(more))[: self.halo - found]
                steps, values = np.append(steps, tried[kept]), np.vstack([values, more[kept]])
                found += len(kept)
        if len(steps) == len(padded):
            return steps, values
        return np.sort(steps), values[steps.argsort()]

    def _read(self, steps: Ints | range) -> Floats:
        return self.signals.read(self.signals.order[steps])

    def _informative(self, values: Floats) -> Any:
        return (np.isfinite(values) & self.model.inside).any(axis=1)


def checked_noise(noise: Floats, seen: Bools, where: str = "observed cell") -> Floats:
    """The noise where there is an observation, and zero elsewhere."""
    if not (np.isfinite(noise[seen]) & (noise[seen] >= 0)).all():
        raise ValueError(
            "The noise is a standard deviation: it must be finite and not negative at every "
            f"{where}."
        )
    return np.where(seen, noise, 0.0)


def warn_of_misfits(
    misfit_ratio: Floats,
    rows: Ints,
    remedy: str = "use robust=True (--robust)",
) -> None:
    """Warn of signals whose observations are very unlikely under the model."""
    unusual = np.sort(rows[misfit_ratio > _UNUSUAL_MISFIT])
    if len(unusual):
        listed = ", ".join(map(str, unusual[:5])) + (", ..." if len(unusual) > 5 else "")
        warn(
            f"{len(unusual)} of {len(rows)} signals (number {listed}, counting from 0) are "
            "unlike the archive, so their estimates may be poor. Check their units and "
            f"alignment; if they hold outliers, {remedy}."
        )


def _without_halo(filled: Filled, own: slice) -> Filled:
    calibrations = [(rows - own.start, calibration) for rows, calibration in filled.calibrations]
    errors = partial(_own_errors, filled.errors, own)
    return Filled(filled.mean[own], filled.std[own], calibrations, filled.misfit_ratio[own], errors)


def _own_errors(errors: Callable[..., Floats], own: slice, *arguments: Any) -> Floats:
    return errors(*arguments)[:, own]
