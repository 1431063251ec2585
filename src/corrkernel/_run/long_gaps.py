"""Which missing cells lie in runs too long to fill. A run may reach far beyond one block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corrkernel._archive.durations import duration
from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Bools, Floats, Ints

_ROUNDING = 1e-3  # of a step, by which stored times may miss their true values


@dataclass(frozen=True, eq=False)
class GapLimit:
    """A run is too long if the observations on either side of it are more than `apart`.

    The ends of the input count as observations one step beyond them.
    """

    clock: Floats  # the time or the number of each step in order, between those of the two ends
    apart: float

    @classmethod
    def of(cls, max_gap: Any, layout: Layout) -> Self | None:
        """The user's `max_gap`, for these signals."""
        if max_gap is None or (isinstance(max_gap, float) and max_gap == np.inf):
            return None
        length, in_steps = duration(max_gap, "max_gap", layout.calendar)
        counted = np.arange(layout.n_signals, dtype=float)
        times = counted if in_steps or layout.times is None else layout.times
        lags = np.diff(np.unique(times)).astype(float)
        if not lags.size:
            raise ValueError("max_gap limits runs of steps, but there is one step. Leave it out.")
        step = float(np.median(lags))
        clock = np.concatenate([[times.min() - step], np.sort(times), [times.max() + step]])
        return cls(clock, length + step * (1 + _ROUNDING))

    def too_long(self, span: range, seen: Bools, read: Callable[[Ints], Bools]) -> Bools:
        """Of the block `span`, whose cells are `seen`. `read` tells the same of other steps."""
        times = self.clock[1:-1][span.start : span.stop, None]
        earlier, later = np.arange(span.start)[::-1], np.arange(span.stop, len(self.clock) - 2)
        before = self._nearest(earlier, times[0], self.clock[0], ~seen[0], read, len(span))
        after = self._nearest(later, times[-1], self.clock[-1], ~seen[-1], read, len(span))
        before = np.maximum.accumulate(np.where(seen, times, before))
        after = np.minimum.accumulate(np.where(seen, times, after)[::-1])[::-1]
        return np.asarray(after - before > self.apart)

    def _nearest(
        self,
        steps: Ints,
        start: Floats,
        end: float,
        open_runs: Bools,
        read: Callable[[Ints], Bools],
        batch: int,
    ) -> Floats:
        """When the `open_runs` end, going through `steps`; `end` if not within the limit."""
        found, times = np.full(len(open_runs), end), self.clock[1:-1]
        steps = steps[np.abs(times[steps] - start) <= self.apart]
        while len(steps) and open_runs.any():
            tried, steps = np.split(steps, [batch])
            seen = read(tried) & open_runs
            found = np.where(seen.any(axis=0), times[tried][seen.argmax(axis=0)], found)
            open_runs = open_runs & ~seen.any(axis=0)
        return found
