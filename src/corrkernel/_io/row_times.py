"""The times of a table's rows, from whichever columns give them, and back into those columns."""

import datetime
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from corrkernel._archive.labels import listing
from corrkernel._archive.times import DAY, is_time_name
from corrkernel._base.arrays import Array, Floats
from corrkernel._base.warning import warn
from corrkernel._io import cells, dates
from corrkernel._io.columns import rough_numbers
from corrkernel._io.sheet import Sheet, cell_text, is_time_header
from corrkernel._io.source import ReadOptions

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_DAY_OF_YEAR = re.compile(r"doy|yday|jday|day[_ ]?of[_ ]?year|julian[_ ]?day", re.IGNORECASE)
# These count only beside a year, since alone they may be molybdenum or manganese.
_SHORT_PARTS = {
    "yr": "year", "yy": "year", "yyyy": "year", "mo": "month", "mm": "month", "mon": "month",
    "dy": "day", "dd": "day", "hr": "hour", "hh": "hour", "mn": "minute", "mi": "minute",
}  # fmt: skip
_LARGEST = {"year": 9999, "month": 12, "day": 31, "hour": 24, "minute": 59}
_SPREADSHEET_ORIGIN = np.datetime64("1899-12-30", "us")
_ROUNDED_SECONDS = 20  # an hour with two decimals misses its minute by up to 18 seconds
_TELLING_ROWS = 8  # few, since every column of a wide table is tested for dates
# Forms that pandas does not guess.
_FORMS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%y-%m-%d", "%d-%b-%y", "%b-%y", "%Y%m")


def time_columns(sheet: Sheet, options: ReadOptions) -> list[int]:
    """The columns that say when a row is, by their names or their contents."""
    parts = calendar_parts(sheet)
    found: list[int] = []
    for column, name in enumerate(sheet.header):
        if name.lower() == "t":  # as often a temperature as a time
            by_name = column == 0 and _rises(sheet, column)
        elif is_time_header(name):
            by_name = True
        elif is_time_name(name):
            by_name = column == 0 or _holds_compact_dates(sheet, column)
        else:
            by_name = False
        if by_name or column in parts.values() or _holds_times(sheet, column):
            found.append(column)
    if options.time is None:
        return found
    chosen = sheet.named(options.time, "--time")
    if chosen in parts.values():
        return list(parts.values())
    return [chosen, *(c for c in found if c != chosen and cells.mostly(sheet, c, dates.is_clock))]


def calendar_parts(sheet: Sheet) -> dict[str, int]:
    """The columns for the year, the month and so on; "doy" is the day of the year."""
    names = [name.lower().lstrip("#") for name in sheet.header]
    names = ["doy" if _DAY_OF_YEAR.fullmatch(name) else name for name in names]
    parts = {name: column for column, name in enumerate(names) if name in (*_PARTS, "doy")}
    short = dict(parts)
    for column, name in enumerate(names):
        part = "minute" if name == "mm" and "hour" in short and "month" in short else None
        part = part or _SHORT_PARTS.get(name)
        beside = column <= max(short.values(), default=column) + 1
        if part and beside and (rough_numbers(sheet.sample(column)) <= _LARGEST[part]).all():
            short.setdefault(part, column)
    return short if "year" in short and {"month", "doy"} & set(short) else parts


def row_times(sheet: Sheet, columns: list[int], options: ReadOptions) -> Any:
    """The dates that these columns give, else their numbers or times of day, else None."""
    clocks = [column for column in columns if cells.mostly(sheet, column, dates.is_clock)]
    dated = _dated(sheet, columns)
    parts = {p: c for p, c in calendar_parts(sheet).items() if c in columns and c not in clocks}
    if dated or ("year" in parts and {"month", "doy"} & set(parts)):
        if dated:
            days = dates.parse_dates(sheet, dated[0], options)
        else:
            days = _from_calendar(sheet, parts, options)
        # Beside dates that have their own times of day, a clock tells of something else.
        whole_days = len((days - days.normalize()).dropna().unique()) <= 1
        if clocks and whole_days:
            days = days.normalize() + dates.parse_clock(sheet, clocks[0])
        elif not dated or ("hour" in parts and (days == days.normalize()).all()):
            days = days + _time_of_day(sheet, parts, options)
        return days.rename(sheet.header[dated[0]] or "time" if dated else "time")
    timed = [c for c in columns if is_time_name(sheet.header[c]) or c in parts.values()]
    if len(timed) == 1 and cells.mostly(sheet, timed[0], cells.is_number):
        return _numeric_times(sheet, timed[0], _numbers(sheet, timed[0], options))
    if clocks and (clock := dates.parse_clock(sheet, clocks[0])).is_monotonic_increasing:
        return clock.rename(sheet.header[clocks[0]] or "time")
    if timed:
        first = cell_text(sheet.cells(0, timed[0]).item())
        warn(
            f"{sheet.place(0, timed[0])}: {first!r} is not a date, so the rows are treated as "
            "having no times. Write dates as 2024-01-31."
        )
    return None


def spelled_times(sheet: Sheet, columns: list[int], known: Any, new: Any) -> dict[int, Array]:
    """The cells of `columns` for `new` dates, written like those of the rows at `known` dates."""
    parts = calendar_parts(sheet)
    clock = new - new.normalize()
    clocks = [column for column in columns if cells.mostly(sheet, column, dates.is_clock)]
    spelled = {}
    for column in columns:
        part = next((part for part, own in parts.items() if own == column), None)
        example = sheet.cells(0, column).item()
        if column in clocks:
            form = "%H:%M:%S" if str(example).count(":") > 1 else "%H:%M"
            own = dates.parse_clock(sheet, column) == known - known.normalize()
            found = new.strftime(form) if own.all() else [""] * len(new)
        elif part == "hour" and "minute" not in parts:
            found = clock / pd.Timedelta(hours=1)
            if _counts_minutes_too(rough_numbers(sheet.sample(column))):
                found = 100.0 * new.hour + new.minute
        elif part == "doy" and "hour" not in parts and not clocks:
            found = new.day_of_year + clock / pd.Timedelta(days=1)
        elif part:
            found = getattr(new, "day_of_year" if part == "doy" else part)
        elif column in _dated(sheet, columns)[:1]:
            found = _spelled_dates(sheet.column(column), known, new)
        elif len(columns) == 1:  # a spreadsheet's day counts
            found = (new - _SPREADSHEET_ORIGIN) / pd.Timedelta(days=1)
        else:
            found = [""] * len(new)
        spelled[column] = np.array(list(found), object)
    return spelled


def _spelled_dates(given: Array, known: Any, new: Any) -> Any:
    if isinstance(given[0], datetime.date):
        return new.to_pydatetime()
    rows = slice(None, None, len(given) // 50 + 1)
    texts = [cell_text(cell) for cell in given[rows]]
    with warnings.catch_warnings(action="ignore"):  # about the order of day and month
        guesses = [guess_datetime_format(texts[-1], dayfirst=first) for first in (False, True)]

    def digits(text: str) -> str:
        return re.sub(r"(?<!\d)0(?=\d)", "", text.lower())

    for form in filter(None, [*guesses, *_FORMS, *(f"{form} %H:%M" for form in _FORMS)]):
        form = form.replace("%z", "Z" if texts[-1].endswith("Z") else "+00:00")
        if list(map(digits, known[rows].strftime(form))) == list(map(digits, texts)):
            return new.strftime(form)
    has_offset = re.search(r":\d\d ?(UTC|GMT)?[-+]\d", texts[-1])
    return (new.tz_localize("UTC") if has_offset else new).astype(str)


def _holds_compact_dates(sheet: Sheet, column: int) -> bool:
    return cells.share(sheet, column, dates.is_compact_date) == 1


def _holds_times(sheet: Sheet, column: int) -> bool:
    sample = sheet.cells(slice(None, None, len(sheet) // _TELLING_ROWS + 1), column)
    return 2 * sum(dates.is_date(cell) or dates.is_clock(cell) for cell in sample) > len(sample)


def _dated(sheet: Sheet, columns: list[int]) -> list[int]:
    spelled = [column for column in columns if cells.mostly(sheet, column, dates.is_date)]
    named = [
        column for column in columns if is_time_name(sheet.header[column]) or columns == [column]
    ]
    return spelled + [column for column in named if _holds_compact_dates(sheet, column)]


def _rises(sheet: Sheet, column: int) -> bool:
    numbers = np.array([cells.readings(cell)[0] for cell in sheet.column(column)], float)
    return bool((np.diff(numbers) > 0).all())


def _numbers(sheet: Sheet, column: int, options: ReadOptions) -> Floats:
    numbers = cells.parse_numbers(sheet, [column], options.for_labels())[0][:, 0]
    if np.isnan(numbers).any():
        place = sheet.place(int(np.argmax(np.isnan(numbers))), column)
        raise ValueError(f"{place}: the time is missing. Add it, or remove the row.")
    return numbers


def _numeric_times(sheet: Sheet, column: int, numbers: Floats) -> Any:
    """Numbers as they are, unless they are dates that a spreadsheet has saved as day counts."""
    name = sheet.header[column]
    if not ((numbers > 10_000) & (numbers < 60_000)).all():  # 1927 to 2064
        return pd.Index(numbers, name=name)
    seconds = np.rint(numbers * DAY).astype("timedelta64[s]")
    days = pd.DatetimeIndex(_SPREADSHEET_ORIGIN + seconds, name=name)
    if "dat" in name.lower():
        return days
    warn(
        f"{sheet.place(0, column)}: {numbers[0]:g} is read as a plain number. If it is a "
        f"spreadsheet's code for {days[0].date()}, name the column 'date'."
    )
    return pd.Index(numbers, name=name)


def _from_calendar(sheet: Sheet, parts: dict[str, int], options: ReadOptions) -> Any:
    """Days from a year and a month, perhaps with a day, or from a year and a day of the year."""
    by_month = "month" in parts and ("day" in parts or "doy" not in parts)
    used = [p for p in (("year", "month", "day") if by_month else ("year", "doy")) if p in parts]
    table = pd.DataFrame({part: _numbers(sheet, parts[part], options) for part in used})
    table = table.where((table >= 0) & (table < 10_000))
    table["year"] = table["year"].map(dates.full_year)
    later = table.pop("doy") - 1 if "doy" in table else pd.Series(0.0, table.index)
    starts = table.assign(**{part: 1 for part in ("month", "day") if part not in table})
    days = pd.DatetimeIndex(pd.to_datetime(starts, errors="coerce")).as_unit("us")
    # Loggers write the midnight that ends a year as day 366 or 367 of it.
    if (wrong := days.isna() | ~later.between(0, 366).to_numpy()).any():
        place = sheet.place(int(np.argmax(wrong)), parts["year"])
        raise ValueError(f"{place}: {listing(used)} do not make a date. Correct them.")
    return days + _duration(DAY * (np.floor(later) if "hour" in parts else later).to_numpy())


def _time_of_day(sheet: Sheet, parts: dict[str, int], options: ReadOptions) -> Any:
    seconds = np.zeros(len(sheet))
    for part, length in (("hour", 3600), ("minute", 60), ("second", 1)):
        if part not in parts:
            continue
        numbers = _numbers(sheet, parts[part], options)
        if part == "hour" and _counts_minutes_too(numbers):
            numbers = numbers // 100 + numbers % 100 / 60
        if (wrong := (numbers < 0) | (numbers * length > DAY)).any():
            place = sheet.place(int(np.argmax(wrong)), parts[part])
            raise ValueError(f"{place}: {numbers[wrong][0]:g} is no {part} of a day. Correct it.")
        seconds += length * numbers
    # A decimal hour such as 0.167 stands for a whole minute.
    minutes = np.rint(seconds / 60) * 60
    rounded = "second" not in parts and np.abs(seconds - minutes).max() < _ROUNDED_SECONDS
    return _duration(minutes if rounded else seconds)


def _counts_minutes_too(hours: Floats) -> bool:
    """True for hours written as 1330."""
    return bool(hours.max() >= 100 and (hours % 100 < 60).all() and np.median(hours) >= 100)


def _duration(seconds: Floats) -> Any:
    return pd.to_timedelta(np.rint(seconds * 1e3).astype("timedelta64[ms]"))
