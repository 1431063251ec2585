"""Which axis is time, and its values as numbers."""

import datetime
import re
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.units import parse_unit
from corrkernel._base.arrays import Array, Floats
from corrkernel._base.warning import warn

Labelled = TypeVar("Labelled", bound=xr.DataArray | xr.Dataset)

EPOCH = "seconds since 1970-01-01"

_NAME = re.compile(
    r"t|(.*[_ ])?(x?times?|dates?|datetime|timestamp)([_ (].*|\d+)?"
    r"|(year|month|week|day|hour|minute|second)s?|(mess_)?datum|zeit|fecha",
    re.IGNORECASE,
)
_SINCE = re.compile(r"\s*(\w+)\s+since\s+(.+)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}[-/](0?[1-9]|1[0-2])([-/]\d\d?([ T]\d[-+\d:.Z ]*)?)?")
DAY = 86400.0
_DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "365_day": 365, "all_leap": 366, "366_day": 366}


class Calendar(NamedTuple):
    """What the numbers that stand for some times mean."""

    in_seconds: bool = False  # else they are in the user's own unit, or there are none
    year: float | None = None  # its length in seconds, if the times are dates


def calendar_of(variable: xr.Variable) -> Calendar:
    """The meaning of `seconds(variable)`."""
    since = _SINCE.match(str(variable.attrs.get("units", "")))
    if not holds_dates(variable) or (since and _seconds_in(since[1].lower(), "standard") is None):
        return Calendar(variable.dtype.kind == "m")
    stated = variable.attrs.get("calendar", "standard")
    return Calendar(True, _year(str(getattr(variable.to_numpy().flat[0], "calendar", stated))))


def _year(calendar: str) -> float:
    """The mean length of a year, in seconds."""
    return _DAYS_IN_YEAR.get(calendar.lower(), 365.2425) * DAY


def is_time_name(name: object) -> bool:
    """True for the names that people give to time."""
    return bool(_NAME.fullmatch(str(name)))


def holds_dates(variable: xr.Variable) -> bool:
    """True for dates in any calendar, decoded or not, and for dates written year first."""
    if variable.dtype.kind == "M" or _SINCE.match(str(variable.attrs.get("units", ""))):
        return True
    if variable.dtype.kind not in "OUT" or not variable.size:
        return False
    first = variable.to_numpy().flat[0]
    if isinstance(first, str):
        return bool(_ISO_DATE.fullmatch(first))
    return isinstance(first, datetime.date) or hasattr(first, "calendar")


def is_time(name: object, variable: xr.Variable) -> bool:
    """True if this coordinate holds dates, or numbers that it declares to be time."""
    declared = variable.attrs.get("axis") == "T" or variable.attrs.get("standard_name") == "time"
    numeric = variable.dtype.kind in "iuf" and (declared or is_time_name(name))
    return numeric or variable.dtype.kind == "m" or holds_dates(variable)


def seconds(variable: xr.Variable) -> Floats:
    """Dates as seconds since 1970 in their own calendar; plain numbers as they are."""
    values = np.atleast_1d(variable.to_numpy())
    try:
        result = _seconds(values, variable.attrs)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The times cannot be read ({str(error).splitlines()[0]}). Give dates or numbers."
        ) from error
    if not np.isfinite(result).all():
        position = int(np.argmin(np.isfinite(result)))
        raise ValueError(f"Signal {position} has no valid time. Give it one, or drop that signal.")
    return result


def with_dates(data: Labelled) -> Labelled:
    """Times as xarray would give them, where it can: "months since" stays numbers."""
    with suppress(ValueError, OverflowError):
        coords = xr.decode_cf(data.coords.to_dataset(), decode_timedelta=False).coords
        return cast(Labelled, data.assign_coords(coords))
    return data


def _seconds(values: Array, attrs: dict[Any, Any]) -> Floats:
    if values.dtype.kind in "OUT" and values.size:
        first = values.flat[0]
        if hasattr(first, "calendar"):
            return np.asarray(cftime.date2num(values, EPOCH, first.calendar), np.float64)
        if isinstance(first, str | datetime.date):
            values = pd.to_datetime(values, format="ISO8601", utc=True).tz_convert(None).to_numpy()
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"), np.float64)
    step, origin = step_and_origin(attrs)
    return values.astype(np.float64) * step + origin


def step_and_origin(attrs: dict[Any, Any]) -> tuple[float, float]:
    """The seconds in one unit of "UNITS since DATE", and from 1970 to that date."""
    since = _SINCE.match(str(attrs.get("units", "")))
    if not since:
        return 1.0, 0.0
    calendar = str(attrs.get("calendar", "standard")).lower()
    if (step := _seconds_in(since[1].lower(), calendar)) is None:
        warn(
            f"The unit of time {since[1].lower()!r} is not known, so the times count as plain "
            "numbers. Write their units as in 'days since 2000-01-01'."
        )
        step = 1.0
    try:
        start = cftime.num2date(0, f"days since {since[2]}", calendar)
        return step, float(cftime.date2num(start, EPOCH, calendar))
    except (TypeError, ValueError):  # an origin such as year 0 shifts all the times alike
        return step, 0.0


def _seconds_in(word: str, calendar: str) -> float | None:
    # The length of months and years varies. Their mean length in the calendar serves to tell how
    # far apart two signals are.
    year = _year(calendar)
    if long := re.fullmatch(r"(?:calendar_)?(?:(months?|mons?)|years?|yrs?|a)", word):
        return year / 12 if long[1] else year
    for unit in map(parse_unit, (word, word.removesuffix("s"))):
        if unit is not None and unit.is_time():
            return float(unit.convert(1.0, "s"))
    return None
