"""Dates and times of day in the cells of a sheet, in the ways that people write them."""

import datetime
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._io.cells import is_number
from corrkernel._io.sheet import Sheet, cell_text
from corrkernel._io.source import ReadOptions

_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?([-/.]\d\d?)?(?![\d.,])")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)(.*)")
_END_OF_DAY = re.compile(r"(?<=[ T])24:00")
_MONTH_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")
_MONTH_NAME = re.compile(
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])([0-3]\d(T?(\d\d){1,3}Z?)?)?")
_SHORT_YEAR = re.compile(  # 15-Jan-74 or Jan 15, 74, perhaps after the day of the week
    r"(?:[a-z]+,? )??(?:(?P<day>\d\d?)[-/. ]*(?P<month>[a-z]{3,9})[-/., ]*"
    r"|(?P<earlier_month>[a-z]{3,9})[-/. ]*(?P<later_day>\d\d?)[-/., ]+)'?(?P<year>\d\d)(?![\d:])",
    re.IGNORECASE,
)
_NAMED_OFFSET = re.compile(r"\(?(?:UTC|GMT) ?([-+])(\d\d?)(?::?(\d\d))?\)?$", re.IGNORECASE)
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])m)?", re.IGNORECASE)


def is_date(cell: Any) -> bool:
    """True for a cell that is written like a date, and not like a number."""
    if not isinstance(cell, str):
        return isinstance(cell, datetime.date)
    if is_number(cell):
        return False
    spelled = _MONTH_NAME.search(cell) and re.search(r"\d\d", cell)
    numeric = _YEAR_FIRST.match(cell) or _YEAR_LAST.match(cell) or _MONTH_YEAR.fullmatch(cell)
    return bool(spelled or numeric or _COMPACT.fullmatch(cell))


def is_clock(cell: Any) -> bool:
    """True for a time of day, such as 13:30 or 1:30 PM."""
    return bool(_CLOCK.fullmatch(str(cell)))


def is_compact_date(cell: Any) -> bool:
    """True for a number such as 20240131."""
    return bool(_COMPACT.fullmatch(cell_text(cell)))


def parse_dates(sheet: Sheet, column: int, options: ReadOptions) -> Any:
    """A column as a DatetimeIndex. Times with an offset become UTC."""
    numbers, first = sheet.groups([column])
    distinct = sheet.rows(first)
    texts = [cell_text(cell) for cell in distinct.column(column)]
    order = _order(distinct, column, texts, options)
    dates = _as_dates([_year_first(text, order) for text in texts])
    if dates.hasnans:
        row = int(np.argmax(dates.isna()))
        raise ValueError(
            f"{distinct.place(row, column)}: {texts[row][:60]!r} is not a date. Write it as "
            "2024-01-31 or 2024-01-31 13:00, or remove the row."
        )
    return dates[numbers]


def parse_clock(sheet: Sheet, column: int) -> Any:
    """A column of times of day as a TimedeltaIndex."""
    numbers, first = sheet.groups([column])
    found = []
    for row, cell in zip(first, sheet.cells(first, column), strict=True):
        parts = _CLOCK.fullmatch(str(cell))
        if parts is None or len(parts[1]) > 6 or int(parts[2]) > 59 or float(parts[3] or 0) > 60:
            raise ValueError(f"{sheet.place(row, column)}: {cell!r} is not a time such as 13:30.")
        hour, minute, second, half = parts.groups()
        hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
        found.append(3600 * hours + 60 * int(minute) + float(second or 0))
    return pd.to_timedelta(found, unit="s")[numbers]


def full_year(year: int) -> int:
    """Two digits stand for 1969 to 2068, as in POSIX."""
    return year if year >= 100 else year + (1900 if year >= 69 else 2000)


def _as_dates(texts: list[str]) -> Any:
    """Dates whose order of day and month is plain, with NaT for any other text."""
    # The lenient parser would read UTC+2 as POSIX does, two hours behind Greenwich.
    spelled = [_NAMED_OFFSET.sub(_iso_offset, _END_OF_DAY.sub("00:00", text)) for text in texts]
    spelled = [text if text[:1].isdigit() or is_date(text) else "" for text in spelled]  # not "now"
    dates = pd.Series(pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True))
    dates = dates.dt.as_unit("us")
    # Only what has the form of a date goes to the lenient parser, which finds one in anything.
    rest = [row for row in np.flatnonzero(dates.isna()) if is_date(spelled[row])]
    if rest:
        lenient = [_without_swap(spelled[row]) for row in rest]
        with warnings.catch_warnings(action="ignore"):  # about zones that it knows only by name
            found = pd.to_datetime(lenient, format="mixed", errors="coerce", utc=True)
        dates.iloc[rest] = found.as_unit("us")
    dates = dates.where(dates.dt.year >= 100)
    next_day = pd.to_timedelta([int(bool(_END_OF_DAY.search(text))) for text in texts], unit="D")
    return (pd.DatetimeIndex(dates).tz_convert(None) + next_day).as_unit("us")


def _iso_offset(found: re.Match[str]) -> str:
    return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"


def _order(sheet: Sheet, column: int, texts: list[str], options: ReadOptions) -> str:
    """The order of day, month and year, such as "dmy", where no full year comes first."""
    parts = {row: found for row, text in enumerate(texts) if (found := _YEAR_LAST.match(text))}
    short = all(len(found[3]) == 2 and len(found[1]) == 2 for found in parts.values())
    if options.date_order and (options.date_order != "ymd" or short):
        return options.date_order
    day_first = sum(int(found[1]) > 12 for found in parts.values())
    month_first = sum(int(found[2]) > 12 for found in parts.values())
    order = "dmy" if day_first >= month_first else "mdy"
    unsure = [row for row, found in parts.items() if int(found[1]) != int(found[2])]
    if parts and short and _could_start_with_year([texts[row] for row in parts], order):
        row = next(iter(parts))
        raise ValueError(
            f"{sheet.place(row, column)}: the date {texts[row]!r} is ambiguous, since the year "
            "could come first or last. Pass --date-order ymd, dmy or mdy."
        )
    if unsure and not day_first and not month_first:
        raise ValueError(
            f"{sheet.place(unsure[0], column)}: the date {texts[unsure[0]]!r} is ambiguous, since "
            "day and month could be either way round. Pass --date-order dmy or --date-order mdy."
        )
    return order


def _could_start_with_year(texts: list[str], other_order: str) -> bool:
    """Whether texts such as 24-01-15 are dates with the year first, and no farther apart so."""
    first, last = (_as_dates([_year_first(t, o) for t in texts]) for o in ("ymd", other_order))
    if first.hasnans or last.hasnans:
        return not first.hasnans
    return bool(first.max() - first.min() <= last.max() - last.min() and not first.equals(last))


def _year_first(text: str, order: str) -> str:
    """`text` with its year in full, and in front unless the month has a name."""
    if found := _YEAR_LAST.match(text):
        part = dict(zip(order, found.groups(), strict=False))
        return f"{full_year(int(part['y']))}-{part['m']:0>2}-{part['d']:0>2}{found[4]}"
    if found := _MONTH_YEAR.fullmatch(text):
        return f"{found[2]}-{found[1]:0>2}"
    if found := re.fullmatch(r"([A-Za-z]+)-(\d\d)", text):  # how spreadsheets show a month
        return f"1 {found[1]} {full_year(int(found[2]))}"
    if found := _SHORT_YEAR.match(text):
        day, year = int(found["day"] or found["later_day"]), int(found["year"])
        if found["day"] and (order == "ymd" or day > 31):
            day, year = year, day
        month = found["month"] or found["earlier_month"]
        return f"{day} {month} {full_year(year)}{text[found.end() :]}"
    if _COMPACT.fullmatch(text) and text.isdigit():
        return f"{text[:6]}{text[6:8] or '01'}T{text[8:] or '00'}"
    return text


def _without_swap(text: str) -> str:
    """Blank out a date such as 2024-13-01, which the lenient parser would turn round."""
    found = re.match(r"\d{4}[-/.](\d\d?)", text)
    return "" if found and int(found[1]) > 12 else text
