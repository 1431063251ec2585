"""Filling one block of lazy signals, in the light of the steps around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from corrkernel._api.reconstruction import Reconstruction, checked_noise
from corrkernel._archive.layout import signal_layout
from corrkernel._archive.stack import Stack
from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior import transforms
from corrkernel._run.blocks import spans
from corrkernel._run.signals import LazySignals, is_lazy, lazy_signals
from corrkernel._solve.fitted import Filled
from corrkernel._solve.other_losses import fill_by
from corrkernel._solve.predictor import Task

if TYPE_CHECKING:
    from corrkernel._api.model import Model


@dataclass(frozen=True, eq=False)
class Job:
    """The checked arguments of `Model.reconstruct`. Blocks are stretches of the time order."""

    model: "Model"
    signals: LazySignals
    method: str
    noise: Callable[[Ints], Floats] | None  # of these rows
    denoise: bool
    causal: bool

    @cached_property
    def order(self) -> Ints:
        return self.signals.order

    @cached_property
    def halo(self) -> int:
        """How many steps with data a block needs on either side."""
        timing = self.model._fitted.timing
        if timing is None or self.signals.layout.times is None or self.method != "ridge":
            return 0
        return max(self.model.window, timing.layered.predictor.reach.window)

    @cached_property
    def spans(self) -> list[range]:
        return spans(len(self.order), self.model._grid.size, self.halo)

    def padded(self, number: int) -> range:
        """A block and its halo, which is enough unless some of the halo's steps are empty."""
        span, after = self.spans[number], 0 if self.causal else self.halo
        return range(max(0, span.start - self.halo), min(len(self.order), span.stop + after))

    def fill(self, number: int, values: Floats | None = None) -> Reconstruction:
        """The result for one block, in time order. `values` are its padded rows, if at hand."""
        model, span, layout = self.model, self.spans[number], self.signals.layout
        steps, values = self._with_neighbours(number, values)
        rows, own = self.order[steps], slice(*np.searchsorted(steps, [span.start, span.stop]))
        raw = values if model._inside.all() else values.compress(model._inside, axis=1)
        transformed = transforms.forward(model.transform, raw)
        seen = np.isfinite(transformed)
        wanted = np.zeros_like(seen)
        wanted[own] = self.denoise | ~seen[own]
        deviations = variance = None
        if self.noise is not None:
            deviations = checked_noise(self.noise(rows), np.isfinite(values))
            variance = transforms.noise_variance(model.transform, raw, deviations[:, model._inside])
        times = None if layout.times is None else layout.times[rows]
        task = Task(transformed, seen, wanted, times, variance)
        if self.method == "ridge" or not seen.any():
            filled = model._fitted.fill(task, self.causal)
        else:
            filled = fill_by(self.method, model._fitted, task)
        return Reconstruction(
            model,
            self.signals.stack(rows[own], values[own]),
            np.arange(len(span)),
            Task(transformed[own], seen[own], wanted[own]),
            _within(filled, own),
            None if deviations is None else deviations[own],
        )

    def _with_neighbours(self, number: int, values: Floats | None) -> tuple[Ints, Floats]:
        """The block's steps and values, read on past empty steps until the halo is full."""
        span, padded = self.spans[number], self.padded(number)
        steps = np.asarray(padded)
        values = self.signals.read(self.order[steps]) if values is None else values
        informative = self._informative(values)
        before = np.arange(padded.start)[::-1], informative[steps < span.start].sum()
        after = np.arange(padded.stop, len(self.order)), informative[steps >= span.stop].sum()
        for beyond, found in [before] if self.causal else [before, after]:
            while found < self.halo and len(beyond):
                tried, beyond = np.split(beyond, [len(span) + self.halo])
                more = self.signals.read(self.order[tried])
                kept = np.flatnonzero(self._informative(more))[: self.halo - found]
                steps, values = np.append(steps, tried[kept]), np.vstack([values, more[kept]])
                found += len(kept)
        if len(steps) == len(padded):
            return steps, values
        return np.sort(steps), values[steps.argsort()]

    def _informative(self, values: Floats) -> Any:
        return (np.isfinite(values) & self.model._inside).any(axis=1)


def noise_reader(noise: Any, signals: LazySignals) -> Callable[[Ints], Floats] | None:
    """What gives the user's noise for some of the signals, on the model's grid."""
    if noise is None:
        return None
    layout = signals.layout
    if is_lazy(noise) and sorted(getattr(noise, "shape", ())) == sorted(layout.labels.shape):
        dim = layout.signal_dim if hasattr(noise, "dims") else layout.signal_axis
        lazy = lazy_signals(
            noise, lambda data, _: signal_layout(data, layout.grid, dim, what="noise"), dim, "noise"
        )
        times = lazy.layout.times, layout.times
        if times[0] is not None and times[1] is not None and (times[0] != times[1]).any():
            raise ValueError("The noise has other times than the input. Align the two first.")
        return lazy.read
    blank = np.broadcast_to(np.nan, (layout.n_signals, layout.grid.size))
    matrix = Stack(blank, layout).align(noise, "noise")
    return _Noise(matrix if matrix.strides[0] else matrix[:1])


@dataclass(frozen=True, eq=False)
class _Noise:
    matrix: Floats  # a row for each signal, or one for all

    def __call__(self, rows: Ints) -> Floats:
        return self.matrix[rows % len(self.matrix)]


def detached(result: Reconstruction) -> Reconstruction:
    """A block's result without the model, so that it is cheap to send between workers."""
    return replace(result, model=None, _filled=result._filled._replace(errors=None))  # type: ignore[arg-type]


def _within(filled: Filled, own: slice) -> Filled:
    """The estimates less the halo, in which nothing was wanted."""
    return Filled(
        filled.mean[own],
        filled.std[own],
        [(rows - own.start, calibration) for rows, calibration in filled.calibrations],
        filled.strangeness[own],
        lambda count, rng: filled.errors(count, rng)[:, own],
    )
