"""Rebuilding signals, and the result: a distribution in the user's units and labels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from corrkernel._archive.stack import Stack
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.checks import choice, number, position, whole
from corrkernel._prior import transforms
from corrkernel._solve.fitted import Filled
from corrkernel._solve.other_losses import fill_by
from corrkernel._solve.predictor import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from corrkernel._api.model import Model

METHODS = ("ridge", "svr", "pca")
_STRANGE = 9.0  # observations three times as far out as those of nearly any held-out signal


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """Signals with their gaps filled, and how sure each value is.

    Every field comes back like the input: an array, DataArray or DataFrame with its labels.
    """

    model: "Model"
    _stack: Stack
    _order: Ints  # the signals in time order, which is the order of the arrays below
    _task: Task
    _filled: Filled
    _noise: Floats | None = None  # the user's, on the whole grid

    @cached_property
    def mean(self) -> Any:
        """The best estimate. Under a transform it is the back-transformed centre: the median."""
        return self._stack.restore(self._values(self._filled.mean))

    @cached_property
    def std(self) -> Any:
        """The calibrated standard deviation. At a cell kept as observed it is the given noise.

        Under a transform it is half the range from one deviation below to one above.
        """
        mean, std, name = self._filled.mean, self._filled.std, self.model.transform
        if name != "none":
            std = (transforms.inverse(name, mean + std) - transforms.inverse(name, mean - std)) / 2
        return self._stack.restore(self._place(std, self._observed_std()), "_std")

    @cached_property
    def filled(self) -> Any:
        """True where the value is an estimate of a cell that was missing."""
        flags = np.zeros(self._stack.values.shape, bool)
        flags[np.ix_(self._order, self.model._inside)] = self._task.wanted & ~self._task.seen
        return self._stack.restore(flags, "_filled")

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Lower and upper limits that hold the truth with probability `level`."""
        if not 0 < number(level, "level") < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        widths = np.zeros((len(self._order), 1))
        for rows, calibration in self._filled.calibrations:
            widths[rows] = calibration.width(level)
        reach, given = widths * self._filled.std, ndtri((1 + level) / 2) * self._observed_std()
        lower = self._values(self._filled.mean - reach, -given)
        upper = self._values(self._filled.mean + reach, given)
        return self._stack.restore(lower, "_lower"), self._stack.restore(upper, "_upper")

    def sample(self, n: int = 1, seed: int | np.random.Generator | None = 0) -> Any:
        """`n` plausible versions of the signals, along a new first axis.

        Their errors are correlated between cells, so the spread of a regional mean over the
        samples is its error bar.
        """
        rng = np.random.default_rng(seed)
        out = np.empty((whole(n, "n", least=1), *self._stack.values.shape))
        batch, given = max(1, 2**23 // out[0].size), self._observed_std()
        for at in range(0, n, batch):
            for index, error in enumerate(self._filled.errors(min(batch, n - at), rng), at):
                jitter = 0.0 if self._noise is None else given * rng.standard_normal(given.shape)
                out[index] = self._values(self._filled.mean + error, jitter)
        return self._stack.restore_samples(out)

    def plot(self, signal: int | None = None, *, figure: "Figure | None" = None) -> "Figure":
        """Draw a signal as given and as filled, its error bars and, of a series, one site.

        `signal` counts from 0; by default it is one with more gaps than most. Returns the
        Matplotlib `figure`, which by default is a new one of pyplot's.
        """
        from corrkernel._api import pictures

        return pictures.compose(pictures.of_reconstruction(self, signal), figure)

    def __repr__(self) -> str:
        task = self._task
        gaps = task.wanted & ~task.seen
        return (
            f"<Reconstruction of {len(gaps):,} signal{'s' * (len(gaps) != 1)}: "
            f"{gaps.sum():,} cells filled ({gaps.mean():.0%} of the domain)>"
        )

    def _excerpt(self, signal: int | None = None) -> tuple["Reconstruction", int | None]:
        """For pictures: a part in memory that holds `signal`, and its place there."""
        return self, None if signal is None else position(signal, "signal", len(self._order))

    def _observed_std(self) -> Floats:
        given = 0.0 if self._noise is None else self._noise
        return np.where(np.isnan(self._stack.values), np.nan, given)

    def _values(self, estimates: Floats, shift: Floats | float = 0.0) -> Floats:
        """Estimates in the user's units and bounds, among the observed values plus `shift`."""
        (lower, upper), given = self.model._limits, self._stack.values
        kept = given.copy()
        if self._noise is not None:  # an observation beyond the bounds stays as it is
            kept = np.clip(given + shift, np.minimum(lower, given), np.maximum(upper, given))
        return self._place(
            np.clip(transforms.inverse(self.model.transform, estimates), lower, upper), kept
        )

    def _place(self, estimates: Floats, elsewhere: Floats) -> Floats:
        row, site = np.nonzero(self._task.wanted)
        elsewhere[self._order[row], np.flatnonzero(self.model._inside)[site]] = estimates[row, site]
        return elsewhere


def reconstruct(
    model: "Model", stack: Stack, method: str, noise: Any, denoise: bool, causal: bool
) -> Reconstruction:
    """`Model.reconstruct`, for signals that are already on the model's grid."""
    method = choice(method, "method", METHODS)
    times = stack.times
    order = np.arange(len(stack.values)) if times is None else times.argsort(kind="stable")
    cells = np.ix_(order, np.flatnonzero(model._inside))
    raw = stack.values[cells]
    values = transforms.forward(model.transform, raw)
    seen = np.isfinite(values)
    if not seen.any():
        raise ValueError("The input has no observed cell inside the model's domain.")
    deviations = variance = None
    if noise is not None:
        deviations = checked_noise(stack.align(noise, "noise"), np.isfinite(stack.values))
        variance = transforms.noise_variance(model.transform, raw, deviations[cells])
    wanted = np.ones_like(seen) if denoise else ~seen
    task = Task(values, seen, wanted, None if times is None else times[order], variance)
    if method == "ridge":
        filled = model._fitted.fill(task, causal, "Filling")
    else:
        filled = fill_by(method, model._fitted, task)
    warn_if_strange(filled.strangeness, order)
    return Reconstruction(model, stack, order, task, filled, deviations)


def checked_noise(noise: Floats, seen: Bools) -> Floats:
    """The noise where there is an observation, and zero elsewhere."""
    if not (np.isfinite(noise[seen]) & (noise[seen] >= 0)).all():
        raise ValueError(
            "The noise is a standard deviation: it must be finite and not negative at every "
            "observed cell."
        )
    return np.where(seen, noise, 0.0)


def warn_if_strange(strangeness: Floats, numbers: Ints) -> None:
    """Warn of signals whose observations the kernel finds far-fetched."""
    strange = np.sort(numbers[strangeness > _STRANGE])
    if len(strange):
        listed = ", ".join(map(str, strange[:5])) + (", ..." if len(strange) > 5 else "")
        warnings.warn(
            f"{len(strange)} of {len(numbers)} signals (number {listed}, counting from 0) are "
            "unlike the archive, so their estimates may be poor. Check their units and "
            "alignment; if they hold outliers, use the method 'svr'.",
            stacklevel=4,
        )
