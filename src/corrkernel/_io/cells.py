"""The cells of a sheet as numbers or dates, in the ways that people write them."""

import datetime
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.values import equals_any
from corrkernel._base.arrays import Floats
from corrkernel._io.sheet import Sheet, cell_text
from corrkernel._io.source import ReadOptions

_GAPS = frozenset({
    "", "-", "--", "---", "–", "—", "−", ".", "..", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>",
    "nan", "-nan", "null", "\\n", "none", "missing",
})  # fmt: skip
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_NUMBER = r"[-+]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"
_POINT = re.compile(_NUMBER.format(group=",", mark=r"\."))
_COMMA = re.compile(_NUMBER.format(group=r"\.", mark=","))
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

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


def is_gap(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() in _GAPS


def readings(cell: Any) -> tuple[float | None, float | None]:
    """A cell's number with a decimal point and with a decimal comma; None where it has none."""
    if not isinstance(cell, str):
        return (float(cell),) * 2 if isinstance(cell, int | float) else (None, None)
    text = _SPACED_THOUSANDS.sub("", cell.replace("−", "-").replace("–", "-"))
    if _INFINITY.fullmatch(text):
        return float(text), float(text)
    return (
        float(text.replace(",", "")) if _POINT.fullmatch(text) else None,
        float(text.replace(".", "").replace(",", ".")) if _COMMA.fullmatch(text) else None,
    )


def is_number(cell: Any) -> bool:
    return readings(cell) != (None, None)


def is_date(cell: Any) -> bool:
    """True for a cell that is written like a date, and not like a number."""
    if not isinstance(cell, str):
        return isinstance(cell, datetime.date)
    if is_number(cell):
        return False
    spelled = _MONTH_NAME.search(cell) and re.search(r"\d\d", cell)
    numeric = _YEAR_FIRST.match(cell) or _YEAR_LAST.match(cell) or _MONTH_YEAR.fullmatch(cell)
    return bool(spelled or numeric or _COMPACT.fullmatch(cell))


def share(cells: Any, test: Any) -> float:
    """The share of a column's cells that pass `test`, among some hundred that are not gaps."""
    given = cells[cells != ""]
    sample = [cell for cell in given[:: len(given) // 200 + 1] if not is_gap(cell)]
    return sum(map(bool, map(test, sample))) / len(sample) if sample else 0.0


def parse_numbers(sheet: Sheet, columns: Sequence[int], options: ReadOptions) -> tuple[Floats, str]:
    """These columns as (rows, columns) with NaN for gaps, and their decimal mark."""
    cells = sheet.cells[:, list(columns)]
    codes, distinct = pd.factorize(cells.ravel(), use_na_sentinel=False)

    def first(chosen: Any) -> str:
        row, column = np.unravel_index(np.argmax(chosen[codes]), cells.shape)
        return f"{sheet.place(int(row), columns[int(column)])}: {str(cells[row, column])[:60]!r}"

    gaps = np.array([is_gap(cell) or cell in options.missing for cell in distinct], bool)
    both = np.array([readings(cell) for cell in distinct], np.float64).reshape(-1, 2)
    both[gaps] = np.nan
    point, comma = both.T
    if (text := np.isnan(point) & np.isnan(comma) & ~gaps).any():
        raise ValueError(
            f"{first(text)} is not a number. Correct it, name it with --missing if it marks a "
            "gap, or remove the column if it is no site."
        )
    only_point, only_comma = np.isnan(comma) & ~gaps, np.isnan(point) & ~gaps
    mark = options.decimal
    if mark is None and (only_point.any() or only_comma.any()):
        mark = "comma" if only_comma[codes].sum() > only_point[codes].sum() else "point"
    if mark is None:
        unsure = (point != comma) & ~gaps
        commas = any("," in cell for cell in distinct[unsure])
        # Where every number has three digits after a mark, it is no separator of thousands.
        all_alike = bool((unsure | gaps).all())
        if (
            (commas or sheet.delimiter == ";")
            and unsure.any()
            and not (all_alike and sheet.delimiter == ";")
        ):
            raise ValueError(
                f"{first(unsure)} is ambiguous: its mark could separate decimals or thousands. "
                "Pass --decimal point or --decimal comma."
            )
        mark = "comma" if commas else "point"
    if (odd := only_point if mark == "comma" else only_comma).any():
        raise ValueError(
            f"{first(odd)} does not fit the decimal {mark} of the table. Write all numbers alike."
        )
    values = comma if mark == "comma" else point
    declared = [p if p is not None else c for p, c in map(readings, options.missing)]
    values[equals_any(values, [code for code in declared if code is not None])] = np.nan
    if np.isinf(values).any():
        raise ValueError(
            f"{first(np.isinf(values))} is infinite. Correct it, or pass --missing inf."
        )
    return values[codes].reshape(cells.shape), mark


def holds_compact_dates(cells: Any) -> bool:
    """True for a column of numbers such as 20240131."""
    return all(_COMPACT.fullmatch(cell_text(cell)) for cell in cells)


def parse_dates(sheet: Sheet, column: int, options: ReadOptions) -> Any:
    """A column as a DatetimeIndex. Times with an offset become UTC."""
    texts = [cell_text(cell) for cell in sheet.cells[:, column]]
    day_first = _day_comes_first(sheet, column, texts, options)
    spelled = [_END_OF_DAY.sub("00:00", _year_first(text, day_first)) for text in texts]
    dates = pd.Series(pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True))
    # Only what has the form of a date goes to the lenient parser, which finds one in anything.
    rest = [row for row in np.flatnonzero(dates.isna()) if is_date(spelled[row])]
    if rest:
        with warnings.catch_warnings(action="ignore"):  # about zones that it knows only by name
            lenient = [_without_swap(spelled[row]) for row in rest]
            found = pd.to_datetime(lenient, format="mixed", errors="coerce", utc=True)
        dates = dates.dt.as_unit("us")
        dates.iloc[rest] = found.as_unit("us")
    if (wrong := dates.isna() | (dates.dt.year < 100)).any():
        row = int(np.argmax(wrong))
        raise ValueError(
            f"{sheet.place(row, column)}: {texts[row][:60]!r} is not a date. Write it as "
            "2024-01-31 or 2024-01-31 13:00, or remove the row."
        )
    next_day = pd.to_timedelta([int(bool(_END_OF_DAY.search(text))) for text in texts], unit="D")
    return (pd.DatetimeIndex(dates).tz_convert(None) + next_day).as_unit("us")


def parse_clock(sheet: Sheet, column: int) -> Any:
    """A column of times of day, such as 13:30 or 1:30 PM, as a TimedeltaIndex."""
    found = []
    for row, cell in enumerate(sheet.cells[:, column]):
        parts = clock_parts(cell)
        if parts is None:
            raise ValueError(f"{sheet.place(row, column)}: {cell!r} is not a time such as 13:30.")
        hour, minute, second, half = parts.groups()
        hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
        found.append(3600 * hours + 60 * int(minute) + float(second or 0))
    return pd.to_timedelta(found, unit="s")


def clock_parts(cell: Any) -> re.Match[str] | None:
    return re.fullmatch(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])m)?", str(cell), re.I)


def _day_comes_first(sheet: Sheet, column: int, texts: list[str], options: ReadOptions) -> bool:
    if options.date_order:
        return options.date_order == "dmy"
    pairs = {
        row: (int(found[1]), int(found[2]))
        for row, text in enumerate(texts)
        if (found := _YEAR_LAST.match(text))
    }
    day_first = sum(first > 12 for first, _ in pairs.values())
    month_first = sum(second > 12 for _, second in pairs.values())
    unsure = [row for row, (first, second) in pairs.items() if first != second]
    if unsure and not day_first and not month_first:
        raise ValueError(
            f"{sheet.place(unsure[0], column)}: the date {texts[unsure[0]]!r} is ambiguous, since "
            "day and month could be either way round. Pass --date-order dmy or --date-order mdy."
        )
    return day_first >= month_first


def _year_first(text: str, day_first: bool) -> str:
    if found := _YEAR_LAST.match(text):
        first, second, year, rest = found.groups()
        day, month = (first, second) if day_first else (second, first)
        return f"{_full_year(year)}-{month:0>2}-{day:0>2}{rest}"
    if found := _MONTH_YEAR.fullmatch(text):
        return f"{found[2]}-{found[1]:0>2}"
    if found := re.fullmatch(r"([A-Za-z]+)-(\d\d)", text):  # how spreadsheets show a month
        return f"1 {found[1]} {_full_year(found[2])}"
    if _COMPACT.fullmatch(text) and text.isdigit():
        return f"{text[:6]}{text[6:8] or '01'}T{text[8:] or '00'}"
    return text


def _full_year(year: str) -> str:
    """Two digits stand for 1969 to 2068, as in POSIX."""
    return year if len(year) == 4 else f"{19 if int(year) >= 69 else 20}{year}"


def _without_swap(text: str) -> str:
    """Blank out a date such as 2024-13-01, which the lenient parser would turn round."""
    found = re.match(r"\d{4}[-/.](\d\d?)", text)
    return "" if found and int(found[1]) > 12 else text
