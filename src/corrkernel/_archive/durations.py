"""Lengths of time as users state them: by name, as a duration, or as a number of steps."""

import datetime
import math
import warnings
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corrkernel._archive.matching import label_number
from corrkernel._archive.times import DAY, Calendar

_NAMED = {"day": DAY, "week": 7 * DAY}


class Duration(NamedTuple):
    """A length of time, in seconds or else in steps."""

    length: float
    in_steps: bool


def duration(value: Any, what: str, calendar: Calendar) -> Duration:
    """Read the argument `what`, for signals whose times are of this `calendar`."""
    word = value.strip().lower() if isinstance(value, str) else None
    steps = value if word is None else label_number(word)
    found = Duration(math.nan, False)
    if word == "year":
        found = Duration(calendar.year or 1.0, False)
    elif word in _NAMED:
        found = Duration(_NAMED[word], False)
    elif isinstance(steps, Real) and not isinstance(steps, bool | np.timedelta64):
        found = Duration(float(steps), True)
    elif isinstance(value, str | datetime.timedelta | np.timedelta64):
        found = Duration(_seconds(value), False)
    if not 0 <= found.length < math.inf:
        raise ValueError(
            f"{what} must be 'year', 'week', 'day', a duration such as '6h', '10D' or '12h25min', "
            f"or a number of steps, not {value!r}."
        )
    if not (found.in_steps or (calendar.year if word == "year" else calendar.in_seconds)):
        raise ValueError(
            f"{what} is {value!r}, but the signals have no dates. Give them dates, as an index, a "
            "coordinate or times=, or give a number of steps instead."
        )
    return found


def _seconds(value: Any) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):  # about the letter case of units
            return float(pd.Timedelta(value).total_seconds())
    except (ValueError, OverflowError):
        return math.nan
