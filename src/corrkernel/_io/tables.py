"""Tables with a row per signal and a column per site, and tables of the sites' coordinates."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.labels import is_bearing, is_elevation, listing
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.times import is_time_name
from corrkernel._base.arrays import Floats
from corrkernel._io import cells
from corrkernel._io.sheet import Sheet, cell_text, read_sheet
from corrkernel._io.source import Facts, ReadOptions, Source

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_IDENTIFIER = re.compile(
    r"|#|unnamed: \d+|(.*[_ ])?id|index|no\.?|nr\.?|row|name|label|sample|signal|step",
    re.IGNORECASE,
)
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


class TableSource(Source):
    """A table of signals.

    Attributes
    ----------
    sheet : the cells as they came, so that the output can repeat the names and times
    site_columns : the columns of `sheet` that hold data; the others label the rows
    decimal : "point" or "comma"
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        sheet = read_sheet(path, options)
        self.has_header = not _starts_with_data(sheet)
        if not self.has_header:
            warnings.warn(
                f"Row {sheet.header_line} of {path} looks like data, so the table is read as "
                "having no header, and its columns are known by position.",
                stacklevel=2,
            )
            sheet = sheet.without_header()
        labels = _label_columns(sheet, options, self.has_header) if len(sheet.cells) else []
        self.site_columns = [c for c in range(len(sheet.header)) if c not in labels]
        self.sheet = sheet = without_footnotes(sheet)
        if not len(sheet.cells):
            raise ValueError(f"{path} has a header but no rows of data.")
        if not self.site_columns:
            raise ValueError(
                f"{path} has no column of numbers. Separate the cells with commas, semicolons or "
                "tabs, and give each site a column."
            )
        if self.has_header:
            sheet.check_names(self.site_columns)
        values, self.decimal = cells.parse_numbers(sheet, self.site_columns, options)
        names = [sheet.header[column] for column in self.site_columns] if self.has_header else None
        self._frame = pd.DataFrame(values, row_labels(sheet, labels, options), names)

    def outline(self) -> pd.DataFrame:
        return self._frame

    def read(self) -> pd.DataFrame:
        return self._frame

    def facts(self) -> Facts:
        sheet = self.sheet
        form = f"text with {_DELIMITER_NAMES[sheet.delimiter]}" if sheet.delimiter else "workbook"
        labels = [name for c, name in enumerate(sheet.header) if c not in self.site_columns]
        return [
            ("Format", f"table, {form}, decimal {self.decimal}"),
            ("Header", f"row {sheet.header_line}" if self.has_header else "none"),
            ("Row labels", listing(labels) or "none"),
        ]


def read_site_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A table with a row per site: names stay text to the letter, and the rest become numbers."""
    sheet = without_footnotes(read_sheet(path, replace(options, var=None)))
    if not len(sheet.cells) or all(map(cells.is_number, sheet.header[1:])):
        raise ValueError(f"{path} needs a header such as station,lat,lon and then a row per site.")
    sheet.check_names(range(1, len(sheet.header)))
    found = [b for b in BEARINGS if any(is_bearing(b, name) for name in sheet.header)]
    if len(found) == 1:
        other = "lon" if found == ["lat"] else "lat"
        warnings.warn(
            f"{path} has a column for {found[0]} but none named {other}, so distances are not "
            f"those on the globe. Its columns are {listing(sheet.header)}.",
            stacklevel=2,
        )
    numeric = [c for c, name in enumerate(sheet.header) if _measures(name, sheet.cells[:, c])]
    if numeric[:1] == [0] and not _is_position(sheet.header[0]):
        numeric.remove(0)  # the sites are numbered
    values, _ = cells.parse_numbers(sheet, numeric, options)
    table = {
        name or "name": values[:, numeric.index(column)]
        if column in numeric
        else [cell_text(cell) for cell in sheet.cells[:, column]]
        for column, name in enumerate(sheet.header)
    }
    return pd.DataFrame(table)


def row_labels(sheet: Sheet, columns: list[int], options: ReadOptions) -> Any:
    """The index that these columns make: dates if they give any, else numbers or names."""
    if not columns:
        return pd.RangeIndex(len(sheet.cells))
    content = {column: sheet.cells[:, column] for column in columns}
    timed = [column for column in columns if is_time_name(sheet.header[column])]
    clocks = [c for c in columns if cells.share(content[c], cells.clock_parts) > 0.5]
    dated = [c for c in columns if cells.share(content[c], cells.is_date) > 0.5]
    dated += [c for c in timed if cells.holds_compact_dates(content[c])]
    parts = {sheet.header[c].lower(): c for c in timed if sheet.header[c].lower() in _CALENDAR}
    if dated or {"year", "month"} <= set(parts):
        if dated:
            dates = cells.parse_dates(sheet, dated[0], options)
        else:
            dates = _from_calendar(sheet, parts, options)
        if clocks:
            dates = dates.normalize() + cells.parse_clock(sheet, clocks[0])
        elif dated and "hour" in parts and (dates == dates.normalize()).all():
            hours = cells.parse_numbers(sheet, [parts["hour"]], options)[0][:, 0]
            dates = dates + pd.to_timedelta(hours, unit="h")
        return dates.rename(sheet.header[dated[0]] or "time" if dated else "time")
    if len(timed) == 1 and cells.share(content[timed[0]], cells.is_number) > 0.5:
        numbers = cells.parse_numbers(sheet, timed, options)[0][:, 0]
        if np.isnan(numbers).any():
            place = sheet.place(int(np.argmax(np.isnan(numbers))), timed[0])
            raise ValueError(f"{place}: the time is missing. Add it, or remove the row.")
        return _numeric_times(sheet, timed[0], numbers)
    if clocks and (clock := cells.parse_clock(sheet, clocks[0])).is_monotonic_increasing:
        return clock.rename(sheet.header[clocks[0]] or "time")
    if timed:
        warnings.warn(
            f"{sheet.place(0, timed[0])}: {cell_text(content[timed[0]][0])!r} is not a date, so "
            "the rows are treated as having no times. Write dates as 2024-01-31.",
            stacklevel=2,
        )
    names = [cell_text(cell) for cell in content[columns[0]]]
    if names[-1].lower().rstrip(":") in ("total", "totals", "sum", "mean", "average"):
        place = sheet.place(len(names) - 1, columns[0])
        raise ValueError(f"{place}: {names[-1]!r} looks like a summary. Remove or rename the row.")
    return pd.Index(names, name=sheet.header[columns[0]] or None)


def _numeric_times(sheet: Sheet, column: int, numbers: Floats) -> Any:
    """Numbers as they are, unless they are dates that a spreadsheet has saved as day counts."""
    name = sheet.header[column]
    if not ((numbers > 10_000) & (numbers < 60_000)).all():  # 1927 to 2064
        return pd.Index(numbers, name=name)
    seconds = np.rint(numbers * 86400).astype("timedelta64[s]")
    dates = pd.DatetimeIndex(np.datetime64("1899-12-30", "us") + seconds, name=name)
    if "dat" in name.lower():
        return dates
    warnings.warn(
        f"{sheet.place(0, column)}: {numbers[0]:g} is read as a plain number. If it is a "
        f"spreadsheet's code for {dates[0].date()}, name the column 'date'.",
        stacklevel=2,
    )
    return pd.Index(numbers, name=name)


def _from_calendar(sheet: Sheet, parts: dict[str, int], options: ReadOptions) -> Any:
    """Dates from separate columns for the year, the month and so on."""
    numbers = cells.parse_numbers(sheet, list(parts.values()), options)[0]
    table = pd.DataFrame({"day": 1} | dict(zip(parts, numbers.T, strict=True)))
    dates = pd.DatetimeIndex(pd.to_datetime(table, errors="coerce"))
    if dates.hasnans:
        place = sheet.place(int(np.argmax(dates.isna())), parts["year"])
        raise ValueError(f"{place}: {listing(list(parts))} do not make a date. Correct them.")
    return dates


def _is_position(name: str) -> bool:
    bearing = any(is_bearing(which, name) for which in BEARINGS)
    return bearing or is_elevation(name) or bool(re.match(r"[xyz]\b", name, re.I))


def _measures(name: str, content: Any) -> bool:
    """Whether a column of a table of sites holds numbers, as opposed to names made of digits."""
    if _is_position(name):
        return True
    if _IDENTIFIER.fullmatch(name) or name.lower() in ("station", "site", "sensor", "code"):
        return False
    padded = any(re.fullmatch(r"0\d+", str(cell)) for cell in content)
    return not padded and cells.share(content, cells.is_number) > 0.5


def _label_columns(sheet: Sheet, options: ReadOptions, has_header: bool) -> list[int]:
    """The columns that say which signal a row is. No other column is kept from the data."""
    if options.dim is not None and options.dim not in sheet.header:
        raise ValueError(
            f"For a table, --dim names the column that labels the rows, but {sheet.path} has no "
            f"column {options.dim!r}. Its columns are {listing(sheet.header)}."
        )
    labels: list[int] = []
    for column, name in enumerate(sheet.header):
        content, leading = sheet.cells[:, column], len(labels) == column
        if name.lower() == "t":  # as often a temperature as a time
            numbers = [cells.readings(cell)[0] for cell in content]
            by_name = column == 0 and bool((np.diff(np.array(numbers, float)) > 0).all())
        elif name.lower() in (*_CALENDAR, "time", "date", "datetime", "timestamp"):
            by_name = True
        elif is_time_name(name):
            by_name = leading and not any(is_time_name(sheet.header[c]) for c in labels)
        elif name:
            by_name = leading and bool(_IDENTIFIER.fullmatch(name)) and _identifies(content, name)
        else:
            by_name = column == 0 and has_header and _counts_or_rises(content)
        full = column == 0 and (content != "").mean() > 0.5
        words = full and cells.share(content, lambda cell: _is_word(cell, options)) > 0.5
        if by_name or words or name == options.dim or _holds_times(content):
            labels.append(column)
    return labels


def _identifies(content: Any, name: str) -> bool:
    """Whether a column named like an identifier is one. NO may be a number, or nitric oxide."""
    if name.lower() not in ("no", "signal", "index", "step"):
        return True
    return bool(np.isin(np.diff(_rough_numbers(content)), (1, -1)).all())


def _counts_or_rises(content: Any) -> bool:
    """Whether numbers could label rows. Others belong to a site that has lost its name."""
    numbers = _rough_numbers(content)
    return bool((numbers % 1 == 0).all() or (np.diff(numbers) > 0).all())


def _is_word(cell: Any, options: ReadOptions) -> bool:
    return not cells.is_number(cell) and cell not in options.missing


def _holds_times(content: Any) -> bool:
    sample = content[:: len(content) // 8 + 1]
    timed = [cells.is_date(cell) or cells.clock_parts(cell) is not None for cell in sample]
    return 2 * sum(timed) > len(timed)


def without_footnotes(sheet: Sheet) -> Sheet:
    """Drop last rows that hold a remark and nothing else, such as "Source: ..."."""
    end = len(sheet.cells)
    while end and len(sheet.header) > 1:
        first, *rest = sheet.cells[end - 1]
        words = re.findall(r"[^\W\d]{2,}", str(first))
        remark = len(words) > (2 if cells.is_date(first) else 1) or re.match(
            r"[^\W\d]+:", str(first)
        )
        if not remark or " " not in str(first) or any(cell != "" for cell in rest):
            break
        end -= 1
    return sheet.rows(slice(end))


def _starts_with_data(sheet: Sheet) -> bool:
    """Whether the first row is a signal. A header may be numbers too, such as wavelengths."""
    first = list(sheet.header_cells)
    if cells.is_date(first[0]) and not any(map(cells.is_date, first[1:])):
        return True
    corner = first[0] == "" and all(cell != "" for cell in first[1:])
    if corner or not all(cells.is_number(cell) or cells.is_gap(cell) for cell in first):
        return False
    if any(re.match(r"0\d", str(cell)) for cell in first):
        return False
    row, body = _rough_numbers(sheet.header_cells), _rough_numbers(sheet.cells[:200])
    steps = np.diff(row)
    if len(row) > 2 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.1, atol=0):
        return False
    if not np.isfinite(body).any():
        return False
    low, high = np.nanmin(body), np.nanmax(body)
    whole = (row % 1 == 0).all() and len(set(row)) == len(row) and np.nanmean(body % 1 > 0) > 0.5
    outside = (row < low - (high - low) / 2) | (row > high + (high - low) / 2)
    return not (whole and len(row) > 2) and outside.mean() <= 0.5


def _rough_numbers(content: Any) -> Any:
    either = [p if p is not None else c for p, c in map(cells.readings, content.ravel())]
    numbers = np.array(either, np.float64).reshape(content.shape)
    return np.where(np.isinf(numbers), np.nan, numbers)
