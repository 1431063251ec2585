"""The mean of a class of signals: a level at each site, a trend, and cycles."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.summer_time import SummerTime

_SEASONAL_HARMONICS = 2  # of the year, with which a cycle may change


class Cycle(NamedTuple):
    """A part of the mean that repeats, as a sum of harmonics. Times are in steps."""

    name: str
    period: float
    harmonics: int
    weekend: float | None = None  # if given, it is zero but for two turns in seven from this time
    year: float | None = None  # if given, it changes with the seasons, and is zero on their average
    span: float = 0.0  # with a year: the archive's last time. Its first is zero
    summer: SummerTime | None = None  # if given, it follows clocks that are set forward in summer

    @property
    def whole(self) -> float:
        """The time after which it repeats."""
        return self.period * (1 if self.weekend is None else 7)

    def functions(self, times: Floats) -> Floats:
        """A constant, then the cosine and the sine of each harmonic: (times, functions).

        With a `year`, each of those comes once for each wave of the seasons, and times that wave.
        """
        times = self.summer.on_the_wall(times) if self.summer else times
        waves = _waves(times, self.period, self.harmonics)
        if self.year is not None:
            # A season that the archive lacks is taken to be like the nearest that it has.
            start = (self.span - self.year) / 2
            known = np.clip(start + (times - start) % self.year, 0, self.span)
            seasons = _waves(known, self.year, _SEASONAL_HARMONICS)
            waves = (waves[:, :, None] * seasons[:, None]).reshape(len(times), -1)
        found = np.column_stack([np.ones(len(times)), waves])
        if self.weekend is not None:
            found *= ((times - self.weekend + 1e-6) / self.period % 7 < 2)[:, None]
        return found

    @property
    def roughness(self) -> Floats:
        """For each of the functions, the number of its harmonic, times that of its season's."""
        numbers = np.repeat(np.arange(1.0, self.harmonics + 1), 2)
        if self.year is not None:
            numbers = np.outer(numbers, np.repeat(np.arange(1, _SEASONAL_HARMONICS + 1), 2))
        return np.append(1, numbers)


def _waves(times: Floats, period: float, harmonics: int) -> Floats:
    """The cosine and the sine of each harmonic: (times, 2 · harmonics)."""
    turn = np.exp(2j * np.pi * (times / period % 1))
    return np.cumprod(np.repeat(turn[:, None], harmonics, axis=1), axis=1).view(float)


class Trend(NamedTuple):
    """A straight line through the archive, which stays level before and after it."""

    span: float  # the archive's last time; its first is zero

    def functions(self, times: Floats) -> Floats:
        """A constant and the line: (times, 2)."""
        return np.column_stack([np.ones(len(times)), 2 * np.clip(times / self.span, 0, 1) - 1])

    @property
    def roughness(self) -> Floats:
        """As a `Cycle`'s."""
        return np.ones(2)


Part = Cycle | Trend


@dataclass(frozen=True, eq=False)
class Mean:
    """What a site holds on average, at any time."""

    level: Floats  # (sites,)
    parts: tuple[Part, ...] = ()
    # (sites, functions): the weight of each function of the parts
    loadings: Floats = field(default_factory=lambda: np.empty((0, 0)))
    # The last times and the mean at them. Each stage of a solve asks for it, and on few sites its
    # functions cost as much as the solve.
    _last: list[tuple[Floats, Floats]] = field(default_factory=list, init=False, repr=False)

    @property
    def periods(self) -> tuple[float, ...]:
        """Of the cycles."""
        return tuple(dict.fromkeys(part.period for part in self.parts if isinstance(part, Cycle)))

    def __call__(self, times: Floats | None) -> Floats:
        """The mean at `times`, which broadcasts to (signals, sites). Without times, the level."""
        if times is None or not self.parts:
            return self.level[None]
        for asked, found in self._last[:]:
            if np.array_equal(asked, times):
                return found.copy()
        functions = np.hstack([part.functions(times) for part in self.parts])
        found = self.level + functions @ self.loadings.T
        if found.size < functions.size:
            self._last[:] = [(times.copy(), found.copy())]
        return np.asarray(found)

    def at(self, sites: Ints) -> Self:
        """The mean on some of the sites."""
        loadings = self.loadings[sites] if self.parts else self.loadings
        return replace(self, level=self.level[sites], loadings=loadings)
