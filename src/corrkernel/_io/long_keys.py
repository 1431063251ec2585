"""Whether a table is long, with a row for each time and site, and which columns are its keys."""

import re
from typing import NamedTuple

import numpy as np

from corrkernel._archive.labels import is_bearing, listing
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.station_names import hints_at_a_station, surely_names_a_station
from corrkernel._archive.times import is_time_name
from corrkernel._base.warning import warn
from corrkernel._io import cells, columns, dates
from corrkernel._io.sheet import Sheet
from corrkernel._io.source import ReadOptions

_VARIABLE = re.compile(
    r"(element|param(eter)?|variable|pollutant|species|datatype|characteristic|analyte|metric)"
    r"([_ ]?(name|code|id|cd))?",
    re.IGNORECASE,
)
# A wide table repeats a time now and then, as when the clocks go back. A long one does so always.
_MOST_TIMES_PER_ROW = 0.75
_LEAST_UNIQUE_SHARE = 0.9  # of the rows, for two columns to be a key despite a few repeats


class Keys(NamedTuple):
    """The columns that say when a row is, where it is, and perhaps what it measures."""

    time: list[int]
    site: list[int]
    variable: list[int]


def find_keys(sheet: Sheet, timed: list[int], options: ReadOptions) -> Keys | None:
    """The keys of a long table, or None for a wide one. `timed` are the columns of times."""
    if options.site is None and (options.dim is not None or not any(sheet.header)):
        return None
    names = dict(enumerate(sheet.header))
    called_time = [c for c, name in names.items() if is_time_name(name) and name.lower() != "t"]
    timed = _varying_first(sheet, timed) or called_time[:1]
    others = [column for column in names if column not in timed]
    variable = [c for c in others if _VARIABLE.fullmatch(names[c]) and _is_label(sheet, c)]
    variable = sorted(variable, key=lambda c: cells.share(sheet, c, cells.is_number))[:1]
    if options.site is not None:
        site = sheet.named(options.site, "--site")
        if not (timed := [column for column in timed if column != site]):
            raise _unclear(sheet, "no column gives the times")
        return Keys(timed, [site], [column for column in variable if column != site])
    others = [c for c in others if c not in variable and not columns.is_remark(names[c])]
    named = [c for c in others if surely_names_a_station(names[c]) and _is_label(sheet, c)]
    # Two stations may share a name, so the column that tells the most apart is the key.
    counts = {column: _count(sheet, [column]) for column in named}
    named = sorted(named, key=lambda column: -counts[column])[:1]
    if not timed:
        if named and any(_completes(sheet, named, c) for c in others if c not in named):
            raise _unclear(sheet, "no column gives the times")
        return None
    n_times = _count(sheet, timed)
    repeats = n_times <= _MOST_TIMES_PER_ROW * len(sheet)
    if named and counts[named[0]] > 1 and (n_times < len(sheet) or 2 * counts[named[0]] <= n_times):
        return Keys(timed, named, variable)
    if not repeats:
        return None
    unnamed = _unnamed_site(sheet, timed + variable, others, options)
    if unnamed or variable:
        return Keys(timed, unnamed or named, variable)
    warn(
        f"The times of {sheet.path} repeat, and each row is read as a signal of its own. If a row "
        "is one station at one time, name the keys with --site and --time."
    )
    return None


def _unnamed_site(
    sheet: Sheet, key: list[int], others: list[int], options: ReadOptions
) -> list[int]:
    """The columns that tell apart the rows of one `key`, if none is plainly a station."""
    if _count(sheet, key) > _MOST_TIMES_PER_ROW * len(sheet):
        return []
    fitting = [column for column in others if _completes(sheet, key, column)]
    likely = [c for c in fitting if hints_at_a_station(sheet.header[c])] or [
        column for column in fitting if columns.holds_only_words(sheet, column, options)
    ]
    if likely and _count(sheet, likely) == _count(sheet, likely[:1]):  # they all say the same
        return likely[:1]
    places = [c for which in BEARINGS for c in others if is_bearing(which, sheet.header[c])]
    if len(places) == 2 and _count(sheet, places) > 1:
        return places
    if fitting:
        could_be = listing([sheet.header[column] for column in fitting])
        raise _unclear(sheet, f"its times repeat, and the site could be {could_be}")
    return []


def _varying_first(sheet: Sheet, timed: list[int]) -> list[int]:
    """Of several columns of dates, one may say when a station opened. The others go before it."""
    dated = [column for column in timed if cells.mostly(sheet, column, dates.is_date)]
    if len(dated) < 2:
        return timed
    counts = [_count(sheet, [column]) for column in dated]
    best = next(c for c, count in zip(dated, counts, strict=True) if 2 * count > max(counts))
    return [column for column in timed if column == best or column not in dated]


def _count(sheet: Sheet, chosen: list[int]) -> int:
    return len(sheet.groups(chosen)[1])


def _is_label(sheet: Sheet, column: int) -> bool:
    """Whether a column holds names or whole numbers, as opposed to measurements."""
    numbers = columns.rough_numbers(sheet.sample(column))
    return bool(numbers.size and (np.isnan(numbers) | (numbers % 1 == 0)).all())


def _completes(sheet: Sheet, key: list[int], column: int) -> bool:
    """Whether a column of recurring labels tells apart the rows that share a `key`."""
    if not _is_label(sheet, column):
        return False
    count = _count(sheet, [column])
    # Whole-numbered readings tell rows apart too, but would leave most pairs without a row.
    dense = count * _count(sheet, key) <= 2 * len(sheet)
    recurs = 1 < count <= _MOST_TIMES_PER_ROW * len(sheet)
    named = not cells.share(sheet, column, cells.is_number)
    unique = _LEAST_UNIQUE_SHARE * len(sheet)
    return recurs and (dense or named) and _count(sheet, [*key, column]) >= unique


def _unclear(sheet: Sheet, problem: str) -> ValueError:
    return ValueError(
        f"{sheet.path} seems to have a row for each time and site, but {problem}. Name its keys "
        f"with --site and --time, from {listing(sheet.header, 30)}. If each row is a whole signal, "
        "name the column that labels the rows with --dim."
    )
