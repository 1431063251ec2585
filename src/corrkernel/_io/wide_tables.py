"""Tables with a row per signal and a column per site."""

import re
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.labels import is_bearing, listing
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.station_names import surely_names_a_station
from corrkernel._archive.times import is_time_name
from corrkernel._base.arrays import Floats
from corrkernel._base.limits import check_count
from corrkernel._base.warning import warn
from corrkernel._io import cells, columns
from corrkernel._io.clock import missing_times
from corrkernel._io.row_times import row_times
from corrkernel._io.sheet import Sheet, cell_text
from corrkernel._io.source import Facts, ReadOptions, Source
from corrkernel._io.table_text import most_cells

_MOST_FLAG_VALUES = 20


class WideTable(Source):
    """A table of signals, as a DataFrame.

    Attributes
    ----------
    sheet : the cells as they came, so that the output can repeat them
    labels, timed : the columns of `sheet` that say which signal a row is, and those with times
    sites : the columns that are read as data
    carried : the columns of remarks and flags
    origins : each signal's row of `sheet`, or -1 for a step that had none
    decimal : "point" or "comma"
    """

    def __init__(self, sheet: Sheet, timed: list[int], options: ReadOptions) -> None:
        self.sheet, self.paths, self.has_header = sheet, [sheet.path], any(sheet.header)
        self.labels = _label_columns(sheet, timed, options)
        self.timed = timed or self.labels
        rest = [column for column in range(len(sheet.header)) if column not in self.labels]
        wanted = [name for name in options.variables if name != sheet.worksheet]
        targets = [sheet.named(name, "--var") for name in wanted]
        helpers = [sheet.named(name, "--helper") for name in options.helpers]
        self.carried = [c for c in _carried(sheet, rest, options) if c not in targets + helpers]
        self.sites = [column for column in rest if column not in self.carried]
        if labelling := [c for c in targets + helpers if c in self.labels]:
            raise ValueError(
                f"The column {sheet.header[labelling[0]]!r} labels the rows, and is no data."
            )
        if targets and helpers:
            self.sites = [column for column in self.sites if column in targets + helpers]
        targets = targets or [column for column in self.sites if column not in helpers]
        if not targets:
            raise ValueError(
                f"{sheet.path} has no column of numbers. Separate the cells with commas, "
                "semicolons or tabs, and give each site a column."
            )
        if wanted or helpers:
            self.targets = [sheet.header[column] for column in targets]
        self._frame = self._as_frame(self._values(targets, options), options)
        if self.carried:
            names = [sheet.header[column] or column + 1 for column in self.carried]
            warn(
                f"The columns {listing(names)} hold no readings, and are carried through unfilled."
            )
        if not self.labels:
            _warn_of_skipped_rows(sheet)

    def outline(self) -> pd.DataFrame:
        return self._frame

    def read(self) -> pd.DataFrame:
        return self._frame

    def quality_rules(self) -> list[str]:
        return columns.quality_rules(self.sheet, self.carried)

    def facts(self) -> Facts:
        sheet = self.sheet
        return [
            ("Format", f"table, {sheet.form}, decimal {self.decimal}"),
            ("Header", f"row {sheet.header_line}" if self.has_header else "none"),
            ("Row labels", listing([sheet.header[column] for column in self.labels]) or "none"),
        ]

    def _values(self, targets: list[int], options: ReadOptions) -> Floats:
        """The numbers of the sites, with gaps where a rule fails."""
        sheet = self.sheet
        if self.has_header:
            sheet.check_names(self.sites)
        values, self.decimal = cells.parse_numbers(sheet, self.sites, options)
        for rule in options.keep:
            name = sheet.header[sheet.named(rule.name, "--keep")]
            flags = [column for column, title in enumerate(sheet.header) if title == name]
            for flag in flags:
                failing = ~columns.passing_rows(sheet, flag, rule, options)
                judged = self._judged_by(flag, beside=len(flags) > 1) or targets
                values[np.ix_(failing, np.isin(self.sites, judged))] = np.nan
        return values

    def _judged_by(self, flag: int, beside: bool) -> list[int]:
        """The one column that a flag is about: that whose name it bears, or that before it."""
        header = self.sheet.header
        others = [c for c in range(len(header)) if c not in (*self.labels, *self.carried, flag)]
        if beside:
            return [column for column in others if column < flag][-1:]
        if flag not in self.carried:
            return []
        named = [column for column in others if _words(header[column]) in _words(header[flag])]
        return sorted(named, key=lambda column: len(header[column]))[-1:]

    def _as_frame(self, values: Floats, options: ReadOptions) -> pd.DataFrame:
        """The values with their labels, and with empty rows for the steps that have none."""
        sheet = self.sheet
        index = row_labels(sheet, self.labels, options)
        self.origins = np.arange(len(sheet))
        if options.add_rows and len(absent := missing_times(index)):
            check_count(
                (len(index) + len(absent)) * len(self.sites), most_cells(), "cells", sheet.path
            )
            whole = index.append(absent)
            order = np.arange(len(whole))
            if index.is_monotonic_increasing or index.is_monotonic_decreasing:
                sign = 1 if index.is_monotonic_increasing else -1
                order = np.argsort(sign * whole.asi8, kind="stable")
            self.origins = np.where(order < len(index), order, -1)
            index = whole[order]
            values = np.where(self.origins[:, None] < 0, np.nan, values[self.origins])
            warn(
                f"{len(absent):,} steps have no row in {sheet.path}, the first being {absent[0]}. "
                "They count as gaps."
            )
        names = [sheet.header[column] for column in self.sites] if self.has_header else None
        frame = pd.DataFrame(values, index, names)
        stated = columns.column_units(sheet)
        units = {sheet.header[column]: stated[column] for column in self.sites if column in stated}
        if len(units) == len(self.sites) and len(set(units.values())) == 1:
            frame.attrs["units"] = stated[self.sites[0]]
        elif units:
            frame.attrs["column_units"] = units
        return frame


def row_labels(sheet: Sheet, labels: list[int], options: ReadOptions) -> Any:
    """The index that these columns make: dates if they give any, else numbers or names."""
    if not labels:
        return pd.RangeIndex(len(sheet))
    if (times := row_times(sheet, labels, options)) is not None:
        return times
    names = [cell_text(cell) for cell in sheet.column(labels[0])]
    if names[-1].lower().rstrip(":") in ("total", "totals", "sum", "mean", "average"):
        place = sheet.place(len(names) - 1, labels[0])
        raise ValueError(f"{place}: {names[-1]!r} looks like a summary. Remove or rename the row.")
    return pd.Index(names, name=sheet.header[labels[0]] or None)


def _warn_of_skipped_rows(sheet: Sheet) -> None:
    """Where rows go by their position alone, an empty one may have been a signal of gaps."""
    before = sheet.lines[:-1][np.diff(sheet.lines) > 1]
    if skipped := [line + 1 for line in before if line + 1 not in sheet.comments]:
        warn(
            f"Row {skipped[0]} of {sheet.path} holds no data and is skipped, like all such rows, "
            "so the later signals move up. If it is a signal, write NA in its cells."
        )


def _label_columns(sheet: Sheet, timed: list[int], options: ReadOptions) -> list[int]:
    """The columns that say which signal a row is."""
    if options.dim is not None and options.dim not in sheet.header:
        raise ValueError(
            f"For a table, --dim names the column that labels the rows, but {sheet.path} has no "
            f"column {options.dim!r}. Its columns are {listing(sheet.header)}."
        )
    labels: list[int] = []
    for column, name in enumerate(sheet.header):
        leading = len(labels) == column
        if not leading or name.lower() == "t":
            by_name = False
        elif is_time_name(name):
            by_name = not any(is_time_name(sheet.header[label]) for label in labels)
        elif name:
            by_name = bool(columns.IDENTIFIER.fullmatch(name)) and _identifies(sheet, column)
        else:
            by_name = column == 0 and any(sheet.header) and _counts_or_rises(sheet.column(0))
        full = column == 0 and (sheet.codes[:, 0] != 0).mean() > 0.5
        words = full and columns.is_mostly_words(sheet, 0, options)
        if by_name or words or name == options.dim or column in timed:
            labels.append(column)
    if options.time is not None:  # it comes first, and so gives the times
        labels.sort(key=lambda column: column not in timed)
    return labels


def _carried(sheet: Sheet, among: list[int], options: ReadOptions) -> list[int]:
    """The columns of remarks and flags, and those that describe a table's only station."""

    def describes_station(column: int) -> bool:
        name, codes = sheet.header[column], sheet.codes[:, column]
        named = surely_names_a_station(name) or columns.is_position(name)
        return named and len(codes) > 2 and bool((codes == codes[0]).all() and codes[0])

    located = any(
        surely_names_a_station(n) or is_bearing(b, n) for n in sheet.header for b in BEARINGS
    )
    return [
        column
        for column in among
        if sheet.header[column]
        and (
            (columns.is_remark(sheet.header[column]) and not _is_measured(sheet, column))
            or columns.holds_only_words(sheet, column, options)
            or (located and describes_station(column))
        )
    ]


def _is_measured(sheet: Sheet, column: int) -> bool:
    """Whether numbers are too varied for flags. QC may be a quality code, or Quebec."""
    numbers = np.unique(columns.rough_numbers(sheet.sample(column)))
    numbers = numbers[~np.isnan(numbers)]
    varied = len(numbers) > _MOST_FLAG_VALUES or (numbers % 1 != 0).any()
    return bool(varied) and cells.mostly(sheet, column, cells.is_number)


def _words(name: str) -> str:
    """A name with a space before and after each of its words, to be found in another."""
    return re.sub(r"[\W_]+", " ", f" {name.lower()} ")


def _identifies(sheet: Sheet, column: int) -> bool:
    """Whether a column named like an identifier is one. NO may be a number, or nitric oxide."""
    if sheet.header[column].lower() not in ("no", "signal", "index", "step"):
        return True
    return bool(np.isin(np.diff(columns.rough_numbers(sheet.column(column))), (1, -1)).all())


def _counts_or_rises(content: Any) -> bool:
    """Whether numbers could label rows. Others belong to a site that has lost its name."""
    numbers = columns.rough_numbers(content)
    return bool((numbers % 1 == 0).all() or (np.diff(numbers) > 0).all())
