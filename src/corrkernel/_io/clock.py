"""The steps that a table on a regular clock leaves out."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import binary_opening

from corrkernel._base.arrays import Bools
from corrkernel._base.warning import warn

# Past this many steps to one that is present, a mistyped year is likelier than an outage.
_MOST_STEPS_PER_ROW = 20
_FEW_STEPS = 1000  # a clock of at most this many steps is always completed
# A shorter part of the year can be empty in every year by chance.
_SHORTEST_CLOSED_SEASON_DAYS = 14


def missing_times(times: Any) -> Any:
    """The steps of a regular clock that `times` lack, or none if they follow no such clock.

    Hours of the day, days of the week and seasons that come round twice or more, and never have a
    row, are no part of the clock.
    """
    none = times[:0]
    if not isinstance(times, pd.DatetimeIndex) or len(present := times.unique().sort_values()) < 3:
        return none
    clock = present - present.normalize()
    month_ends = present.is_month_end.all()
    monthly = clock.nunique() == 1 and (month_ends or present.day.nunique() == 1)
    counts = (present.year * 12 + present.month).to_numpy() if monthly else present.asi8
    distances, often = np.unique(np.diff(counts), return_counts=True)
    step = distances[0]
    if often[0] < often.max() or (distances % step).any():
        return none
    length = int((counts[-1] - counts[0]) // step + 1)
    if length > max(_MOST_STEPS_PER_ROW * len(present), _FEW_STEPS):
        longest = np.diff(counts).argmax()
        warn(
            f"Most steps have no row, as from {present[longest]} to {present[longest + 1]}, so "
            "none are added. Check these dates."
        )
        return none
    if monthly:
        first = pd.date_range(present[0].replace(day=1), periods=length, freq=f"{step}MS")
        days = (
            first.days_in_month if month_ends else np.minimum(present[0].day, first.days_in_month)
        )
        steps = (first + pd.to_timedelta(days - 1, unit="D")).as_unit(times.unit)
    else:
        steps = pd.DatetimeIndex((counts[0] + step * np.arange(length)).astype(times.dtype))
    seen = steps.isin(present)
    if monthly:
        closed = _never(steps.month, steps.year, seen)
    else:
        days = steps.normalize()
        closed = _never(steps - days, days, seen) | _never(steps.day_of_week, days, seen)
        closed |= _closed_season(steps, seen)
    return steps[~seen & ~closed].rename(times.name)


def _never(phases: Any, rounds: Any, seen: Bools) -> Bools:
    """Which steps have a phase that recurs in several `rounds` and is never seen."""
    by_phase = pd.DataFrame({"round": rounds, "seen": seen}).groupby(np.asarray(phases))
    recurs = by_phase["round"].transform("nunique") > 1
    return np.asarray(recurs & ~by_phase["seen"].transform("any"))


def _closed_season(steps: Any, seen: Bools) -> Bools:
    """Which steps lie in a long part of the year that recurs and is never seen."""
    day = (steps.day_of_year - 1 + ((steps.month > 2) & ~steps.is_leap_year)).to_numpy()
    empty = np.tile(np.bincount(day[seen], minlength=366) == 0, 3)  # a winter spans the new year
    season = binary_opening(empty, np.ones(_SHORTEST_CLOSED_SEASON_DAYS))[366:-366]
    # One outage is no season: most of its days must be absent in another year too.
    absent = season[day]
    runs = np.count_nonzero(np.diff(absent.astype(int), prepend=0) == 1)
    seasons = np.count_nonzero(season & ~np.roll(season, 1))
    return np.asarray(absent & (runs > seasons))
