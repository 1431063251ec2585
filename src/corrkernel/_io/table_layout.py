"""Results laid out like the table that they came from, with all else in it as it was."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._io import cells, columns
from corrkernel._io.long_tables import LongTable
from corrkernel._io.row_times import spelled_times
from corrkernel._io.sheet import Sheet, cell_text
from corrkernel._io.source import FLAG_SUFFIXES, RESULT_SUFFIXES, Fields
from corrkernel._io.wide_tables import WideTable

_PLAIN_NUMBER = {
    mark: re.compile(rf"-?(0|[1-9]\d*)({re.escape(sign)}\d+)?")
    for mark, sign in (("point", "."), ("comma", ","))
}


class OutputTable(NamedTuple):
    """The rows above the data, the data by column, and each row's origin in the input, or -1."""

    head: list[list[Any]]
    body: list[Array]
    origins: Ints


def wide_layout(table: WideTable, field: Any, is_estimate: bool, as_text: bool) -> OutputTable:
    """One result in the place of the readings.

    Only the estimates repeat the columns that were not filled. With `as_text`, numbers that have
    not changed keep their digits.
    """
    sheet, origins, given = table.sheet, table.origins, table.read()
    body = [
        _as_they_came(
            sheet, column, origins, None if as_text or column in table.labels else table.decimal
        )
        for column in range(len(sheet.header))
    ]
    if (added := origins < 0).any():
        known = given.index[~added][np.argsort(origins[~added])]
        for column, spelled in spelled_times(sheet, table.timed, known, given.index[added]).items():
            body[column][added] = spelled
    for column in range(len(body)):
        name = given.columns[table.sites.index(column)] if column in table.sites else None
        if name is not None and name in field:
            values = field[name].to_numpy()
            same = (values == given[name].to_numpy()) & (is_estimate and as_text)
            same[same] = [
                bool(_PLAIN_NUMBER[table.decimal].fullmatch(str(c))) for c in body[column][same]
            ]
            body[column] = np.where(same, body[column], values.astype(object))
        elif not is_estimate and column not in (*table.labels, *table.carried):
            body[column] = np.full(len(origins), "", object)
    head = [list(sheet.header), *sheet.subheaders] if table.has_header else []
    return OutputTable(head, body, origins)


def long_layout(
    parts: Mapping[str, LongTable], results: Mapping[str, Fields], as_text: bool
) -> OutputTable:
    """The input's rows, one more for each estimate that had none, and columns for the results."""
    table = next(iter(parts.values()))
    sheet, count = table.sheet, len(table.sheet)
    values = {
        name: {suffix: np.asarray(field) for suffix, field in fields.items()}
        for name, fields in results.items()
    }
    keys = np.hstack([[table.steps, table.sites, table.kinds], _absent_keys(table, values)])
    steps, sites, kinds = keys
    origins = np.where(np.arange(len(steps)) < count, np.arange(len(steps)), -1)
    names = [*table.keys.time, *table.keys.site, *table.keys.variable]
    body = {}
    for column in range(len(sheet.header)):
        rows = np.r_[np.arange(count), _rows_to_copy(table, column, *keys[:, count:])]
        body[column] = _as_they_came(
            sheet, column, rows, None if as_text or column in names else table.decimal
        )
    if (new := ~np.isin(steps, table.steps)).any():
        unique, each = np.unique(steps[new], return_inverse=True)
        spelled = spelled_times(
            sheet, table.keys.time, table.times[table.steps], table.times[unique]
        )
        for column, texts in spelled.items():
            body[column][new] = texts[each]
    added: dict[str, Array] = {}
    described: dict[str, int] = {}
    for name, own in values.items():
        column, kind = table.measures[name]
        rows = np.flatnonzero((kinds == kind) | (kind is None))
        at = steps[rows], sites[rows]
        estimates, absent = own[""][at], np.isnan(_padded(parts[name].readings, len(steps))[rows])
        changed = absent | ((estimates != parts[name].read().to_numpy()[at]) & ~np.isnan(estimates))
        body[column][rows[changed]] = estimates[changed]
        for suffix in filter(None, own):
            title, found = sheet.header[column] + suffix, own[suffix][at]
            if suffix == "_filled":
                found = found | (absent & ~np.isnan(estimates))
            found = found.astype(int) if suffix in FLAG_SUFFIXES else found
            added.setdefault(title, np.full(len(steps), "", object))[rows] = found
            described[title] = -1 if suffix in FLAG_SUFFIXES else column
    stale = {
        sheet.header[table.measures[name].column] + s for name in values for s in RESULT_SUFFIXES
    }
    kept = [column for column, title in enumerate(sheet.header) if title not in stale]
    head = [[*(sheet.header[column] for column in kept), *added]]
    for row in sheet.subheaders:
        head.append(
            [*(row[c] for c in kept), *(row[c] if c >= 0 else "" for c in described.values())]
        )
    order = _order(table, *keys) if len(steps) > count else slice(None)
    return OutputTable(
        head,
        [cells[order] for cells in (*map(body.__getitem__, kept), *added.values())],
        origins[order],
    )


def _padded(readings: Floats, length: int) -> Floats:
    return np.pad(readings, (0, length - len(readings)), constant_values=np.nan)


def _as_they_came(sheet: Sheet, column: int, rows: Ints, decimal: str | None) -> Array:
    """The cells of some rows, and empty ones for -1. With `decimal`, numbers are made of them."""
    codes, distinct = pd.factorize(np.where(rows < 0, 0, sheet.codes[rows, column]))

    def converted(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        # Names such as 007 stay text, and so do those with more digits than a float holds.
        if decimal and not re.match(r"0\d|\d{16}", cell):
            number = cells.readings(cell)[decimal == "comma"]
            return cell_text(cell) if number is None else number
        return cell_text(cell)

    return np.asarray(
        np.fromiter(map(converted, sheet.contents[distinct]), object, len(distinct))[codes]
    )


def _absent_keys(table: LongTable, values: Mapping[str, Mapping[str, Array]]) -> Ints:
    """(step, site, kind) of the estimates that have no row."""
    wanted = np.zeros((len(table.times), len(table.stations), table.kinds.max() + 1), bool)
    for name, own in values.items():
        wanted[..., table.measures[name].kind or 0] |= ~np.isnan(own[""])
    wanted[table.steps, table.sites, table.kinds] = False
    return np.array(np.nonzero(wanted))


def _rows_to_copy(table: LongTable, column: int, steps: Ints, sites: Ints, kinds: Ints) -> Ints:
    """For each new row, one whose cell in `column` is true of it too, or -1."""
    n_kinds, codes = table.kinds.max() + 1, table.sheet.codes[:, column]
    ways = [
        (table.sites, sites),
        (table.kinds, kinds),
        (table.sites * n_kinds + table.kinds, sites * n_kinds + kinds),
        (table.steps, steps),
    ]
    certain = column in (*table.keys.time, *table.keys.site, *table.keys.variable, *table.places)
    if column in table.keys.time:
        ways = ways[-1:]
    elif column in table.keys.variable:
        ways = ways[1:2]
    elif not certain and (
        columns.is_remark(table.sheet.header[column]) or table.is_reading(column)
    ):
        ways = []
    for groups, wanted in ways:
        example = np.full(max(groups.max(), wanted.max(initial=0)) + 1, -1)
        example[groups] = np.arange(len(groups))
        if certain or (codes[example[groups]] == codes).all():
            return np.asarray(example[wanted])
    return np.full(len(steps), -1)


def _order(table: LongTable, steps: Ints, sites: Ints, kinds: Ints) -> Ints:
    """Site by site if the input was so, and else time by time."""
    by_site = np.count_nonzero(np.diff(table.sites)) < np.count_nonzero(np.diff(table.steps))
    return np.lexsort((kinds, steps, sites) if by_site else (kinds, sites, steps))
