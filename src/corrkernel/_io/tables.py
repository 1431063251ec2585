"""Opening a table: of signals, wide or long, or of the sites' coordinates."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from corrkernel._archive.labels import is_bearing, listing
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.points import names_a_station, valid_degrees
from corrkernel._io import cells, columns
from corrkernel._io.long_keys import find_keys, names_a_site
from corrkernel._io.long_tables import LongTable, SharedNameError
from corrkernel._io.row_times import time_columns
from corrkernel._io.sheet import Sheet, cell_text, read_sheet
from corrkernel._io.source import ReadOptions
from corrkernel._io.wide_tables import WideTable


def open_table(path: Path, options: ReadOptions) -> WideTable | LongTable:
    """The signals of a table, in whichever form it has."""
    sheet = read_sheet(path, options)
    if columns.starts_with_data(sheet):
        warnings.warn(
            f"Row {sheet.header_line} of {path} looks like data, so the table is read as having "
            "no header, and its columns are known by position.",
            stacklevel=2,
        )
        sheet = sheet.without_header()
    else:
        sheet = columns.with_subheaders(sheet, options)
    sheet = columns.without_footnotes(sheet)
    if not len(sheet):
        raise ValueError(f"{path} has a header but no rows of data.")
    timed = time_columns(sheet, options)
    keys = find_keys(sheet, timed, options)
    if keys is None:
        return WideTable(sheet, timed, options)
    try:
        return LongTable(sheet, keys, options)
    except SharedNameError:
        if options.site is not None:
            raise
    warnings.warn(
        f"In {path}, sites in different places share a {sheet.header[keys.site[0]]!r}, so their "
        "positions tell them apart.",
        stacklevel=2,
    )
    places = [c for b in BEARINGS for c, name in enumerate(sheet.header) if is_bearing(b, name)]
    return LongTable(sheet, keys._replace(site=[*keys.site, *places]), options)


def read_site_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A table with a row per site: names stay text to the letter, and the rest become numbers."""
    sheet = columns.without_footnotes(read_sheet(path, replace(options, var=None)))
    sheet = columns.with_subheaders(sheet, options)
    if not len(sheet) or all(map(cells.is_number, sheet.header[1:])):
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
    numeric = [c for c in range(len(sheet.header)) if _measures(sheet, c)]
    if numeric[:1] == [0] and not columns.is_position(sheet.header[0]):
        numeric.remove(0)  # the sites are numbered
    values, _ = cells.parse_numbers(sheet, numeric, options)
    # --missing may mark unknown heights, but must erase neither sea level nor a place on the globe.
    written, _ = cells.parse_numbers(sheet, numeric, options.for_labels())
    real = written == 0
    for slot, column in enumerate(numeric):
        for which in (b for b in BEARINGS if is_bearing(b, sheet.header[column])):
            real[:, slot] = np.isfinite(valid_degrees(which, written[:, slot]))
    values = np.where(real, written, values)
    table = {
        name or "name": values[:, numeric.index(column)]
        if column in numeric
        else [cell_text(cell) for cell in sheet.column(column)]
        for column, name in enumerate(sheet.header)
    }
    return pd.DataFrame(table)


def _measures(sheet: Sheet, column: int) -> bool:
    """Whether a column of a table of sites holds numbers, as opposed to names made of digits."""
    name = sheet.header[column]
    if columns.is_position(name):
        return True
    if columns.IDENTIFIER.fullmatch(name) or names_a_station(name) or names_a_site(name):
        return False
    padded = any(re.fullmatch(r"0\d+", str(cell)) for cell in sheet.column(column))
    return not padded and cells.mostly(sheet, column, cells.is_number)
