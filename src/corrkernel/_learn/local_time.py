"""Find the clock that people keep: when their weekend starts, and whether they have summer time.

Times are often stamped in UTC, or become so when they are read, and then say nothing of either.
Each candidate is judged by a table of the mean day, for working days and for weekends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corrkernel._archive.times import DAY
from corrkernel._base.arrays import Floats
from corrkernel._learn import policy
from corrkernel._learn.part_regression import high_pass, share_saved
from corrkernel._prior.summer_time import RULES, SummerTime

_HOUR = 3600.0
_FIRST_SATURDAY = 2 * DAY  # after the origin of times
# Of the weekend, in hours after Saturday's midnight in the stamps. In places it begins on Friday.
_STARTS = range(-38, 13)
_LEADING = 6  # components, which are enough to show the days


class LocalTime(NamedTuple):
    """How the cycles of the day and the week lie against an archive's times."""

    saturday: float  # the start of a weekend, in steps
    summer: SummerTime | None = None

    @classmethod
    def as_stamped(cls, origin: float, step: float) -> "LocalTime":
        """Of times that count steps of so many seconds from an `origin`."""
        return cls((_FIRST_SATURDAY - origin) / step)


def likeliest(scores: Floats, times: Floats, origin: float, step: float) -> LocalTime:
    """The clock as stamped, unless another makes the days of the `scores` clearly more alike."""
    quick = within_days(scores[:, :_LEADING], times, step)

    def best(usual: LocalTime, others: Sequence[LocalTime]) -> LocalTime:
        before, *after = (_table_errors(quick, times, each, step) for each in (usual, *others))
        number = int(np.argmin(np.sum(after, axis=1)))
        return others[number] if gains(before, after[number]) else usual

    found = LocalTime.as_stamped(origin, step)
    found = best(found, [LocalTime(found.saturday + hours * _HOUR / step) for hours in _STARTS])
    # Only an archive in which the clocks change can tell that they do.
    rules = (SummerTime(rule, origin, step) for rule in RULES)
    changing = [rule for rule in rules if np.ptp(rule.on_the_wall(times) - times) * step > 1]
    return best(found, [found._replace(summer=rule) for rule in changing]) if changing else found


def within_days(scores: Floats, times: Floats, step: float) -> Floats:
    """Without slow changes. A longer running mean would carry the weekend into Friday."""
    return high_pass(scores, times, max(3.0, 9 * _HOUR / step))


def gains(before: Floats, after: Floats) -> bool:
    """Whether the squared errors of the steps have fallen as far as a part of the mean must."""
    share, standard_error = share_saved(before - after, before.sum() + 1e-300)
    return share > policy.least_gain(standard_error)


def _table_errors(scores: Floats, times: Floats, clock: LocalTime, step: float) -> Floats:
    """Each step's squared error, by the mean of the others at its time of day and kind of day."""
    wall = clock.summer.on_the_wall(times) if clock.summer else times
    seconds = ((wall - clock.saturday) * step).round()
    slot = seconds % DAY // np.clip(step, _HOUR / 6, _HOUR)
    cell = (2 * slot + (seconds // DAY % 7 < 2)).astype(np.intp)
    sums = np.column_stack([np.bincount(cell, column) for column in scores.T])
    others = (sums[cell] - scores) / np.maximum(1, np.bincount(cell)[cell, None] - 1)
    return np.asarray(((scores - others) ** 2).sum(axis=1))
