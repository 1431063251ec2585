"""What a solve is given, and what it gives back."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._prior.directions import Circles
from corrkernel._prior.moments import Moments

_NOISY = 0.1  # of its site's variance: the noise from which only a Gaussian solve uses a reading


@dataclass(frozen=True, eq=False)
class Task:
    """Signals to estimate, in time order. Arrays are (signals, sites)."""

    values: Floats  # read where `seen`; a trial also keeps its answers here
    seen: Bools
    wanted: Bools
    times: Floats | None = None
    noise: Floats | None = None  # variance of each observation, beyond the kernel's own
    circles: Circles | None = None  # if any of the sites hold directions
    numbers: Ints | None = None  # of the signals in their whole series, if these are a part of it

    @property
    def steps(self) -> Ints:
        """The `numbers`, by which steps fall into the same runs in every part of a series."""
        whole = self.numbers is None or self.times is None
        return np.arange(len(self.seen)) if whole else np.asarray(self.numbers)

    @property
    def variances(self) -> Floats:
        """The `noise` of every cell."""
        return np.broadcast_to(0.0 if self.noise is None else self.noise, self.seen.shape)

    @property
    def unknown(self) -> Bools:
        """The cells that are not seen, or are seen with noise."""
        return ~self.seen | (self.variances > 0)

    def precise(self, spread: Floats) -> Bools:
        """The readings whose noise is small beside the `spread` of their site."""
        return self.seen if self.noise is None else self.seen & (self.noise < _NOISY * spread**2)

    def anomalies(self, moments: Moments) -> Floats:
        """The values less their mean, as (copies, signals, sites). Directions make two copies."""
        mean = moments.mean(self.times)
        if self.circles is None:
            return np.asarray(self.values - mean)[None]
        return self.circles.components(self.values, mean, moments.spectrum.variance)

    @property
    def shares_pattern(self) -> bool:
        """Whether every signal has the same cells seen and wanted."""
        return bool((self.seen == self.seen[0]).all() and (self.wanted == self.wanted[0]).all())

    def rows(self, signals: Ints) -> Self:
        """The task for some of the signals."""
        times, noise = (None if a is None else a[signals] for a in (self.times, self.noise))
        values, seen, wanted = self.values[signals], self.seen[signals], self.wanted[signals]
        return type(self)(values, seen, wanted, times, noise, self.circles, self.steps[signals])

    def columns(self, sites: Ints) -> Self:
        """The task for some of the sites."""
        values = self.values.take(sites, axis=1)
        seen, wanted = self.seen.take(sites, axis=1), self.wanted.take(sites, axis=1)
        noise = None if self.noise is None else self.noise[:, sites]
        circles = self.circles and self.circles.at(sites)
        return type(self)(values, seen, wanted, self.times, noise, circles, self.numbers)

    def focused(self, signals: Ints, window: int) -> tuple[Self, Ints]:
        """The task of estimating `signals` alone, and the rows that this takes.

        Those include `window` steps with observations on either side of each.
        """
        rows = signals
        if window:
            informative = np.flatnonzero(self.seen.any(axis=1))
            first, last = np.searchsorted(informative, [signals, signals + 1])
            ends = np.clip([first - window, last + window], 0, len(informative))
            opened, closed = (np.bincount(end, minlength=len(informative) + 1) for end in ends)
            rows = np.union1d(signals, informative[np.cumsum(opened - closed)[:-1] > 0])
        part = self if len(rows) == len(self.seen) else self.rows(rows)
        return replace(part, wanted=part.wanted & np.isin(rows, signals)[:, None]), rows


class Estimate(NamedTuple):
    """The posterior at a task's wanted cells, as flat arrays in C order."""

    mean: Floats
    variance: Floats  # at an unseen cell it includes the nugget that a reading there would have
    prior: Floats  # the variance with no observations
    misfit: Floats
    emptiness: Floats  # of the cell's step
    hardness: Floats | float = 1.0  # the factor on the error that a correction expects

    def at(self, cells: Bools) -> "Estimate":
        """Some of the estimates."""
        return Estimate(*(part[cells] for part in np.broadcast_arrays(*self)))


@dataclass(frozen=True, eq=False)
class Problem:
    """A task less its mean, as solvers take it. The last two axes are (signals, sites)."""

    values: Floats  # (copies, signals, sites): anomalies; every copy has the same gaps
    seen: Bools
    wanted: Bools
    noise: Floats  # variance of each observation, with the nugget
    times: Floats | None = None  # increasing, in steps
    drawn: bool = False  # whether the copies are draws from the prior, and not data
    steps: Ints | None = None  # as in a `Task`

    def patterns(self) -> list[Ints]:
        """The signals with anything wanted, in groups that can share a factorisation."""
        groups: dict[tuple[bytes, int], list[int]] = {}
        for row in np.flatnonzero(self.wanted.any(axis=1)).tolist():
            cells = np.packbits([self.seen[row], self.wanted[row]]).tobytes()
            noise = hash(self.noise[row, self.seen[row]].tobytes())
            groups.setdefault((cells, noise), []).append(row)
        return [np.array(rows) for rows in groups.values()]


class Posterior(NamedTuple):
    """Estimates of cells, and zero where none was asked for."""

    mean: Floats  # with a first axis for the copies
    variance: Floats
    misfit: Floats  # yᵀK⁻¹y / n around the cell; near 1 if the kernel fits

    @classmethod
    def zeros(cls, copies: int, signals: int, sites: int) -> "Posterior":
        return cls(np.zeros((copies, signals, sites)), *np.zeros((2, signals, sites)))

    def blend(self, signals: Ints, sites: Ints, part: "Posterior", weights: Floats | float) -> None:
        """Add tiles' estimates of the cells `[signals, sites]`, with the tiles' `weights`."""
        for total, values in zip(self, part, strict=True):
            _add_at(_as_copies(total), _as_copies(signals)[0], sites, _as_copies(values * weights))


def _as_copies(cells: Any) -> Any:
    """With axes of length one in front, up to (copies, signals, sites)."""
    return np.array(cells, copy=None, ndmin=3)


@compiled
def _add_at(total: Floats, signals: Ints, sites: Ints, values: Floats) -> None:
    """total[:, signals, sites] += values, with the same broadcasting, in a fraction of the time."""
    shape = len(total), len(signals), len(sites)
    rows, added = np.broadcast_to(signals, shape[1:]), np.broadcast_to(values, shape)
    for copy in range(len(total)):
        for signal in range(len(rows)):
            for cell, site in enumerate(sites):
                total[copy, rows[signal, cell], site] += added[copy, signal, cell]


def runs(steps: Ints, length: int) -> Ints:
    """For each of the increasing `steps`, its run of `length` steps. Absent runs are skipped."""
    return np.asarray(np.cumsum(np.diff(steps // length, prepend=-1) > 0) - 1)


def emptiness(observed: Floats) -> Floats:
    """One for a step without observations, and soon zero as its `observed` share grows."""
    return 1 / (1 + 100 * observed) ** 2


def misfit(squares: Floats, observed: int | Ints) -> Floats:
    """The mean of `observed` squared innovations, drawn toward one when they are few."""
    return (squares + 2) / (observed + 2)
