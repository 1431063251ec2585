"""Tables with a row for each site or reading, whose columns go by their names."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from corrkernel._archive.labels import is_bearing, listing
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.points import valid_degrees
from corrkernel._archive.station_names import names_a_station
from corrkernel._base.warning import warn
from corrkernel._io import cells, columns
from corrkernel._io.sheet import Sheet, cell_text, read_sheet
from corrkernel._io.source import ReadOptions


def open_sheet(path: Path, options: ReadOptions) -> Sheet:
    """The cells of a table whose columns go by their names."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Check the name.")
    sheet = read_sheet(path, replace(options, var=None))  # which would name a worksheet
    sheet = columns.without_footnotes(columns.with_subheaders(sheet, options))
    if not len(sheet):
        raise ValueError(f"{path} needs a header and at least one row under it.")
    sheet.check_names(range(1, len(sheet.header)))
    return sheet


def read_site_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A table with a row per site: names stay text to the letter, and the rest become numbers."""
    sheet = open_sheet(path, options)
    if all(map(cells.is_number, sheet.header[1:])):
        raise ValueError(f"{path} needs a header such as station,lat,lon and then a row per site.")
    found = [b for b in BEARINGS if any(is_bearing(b, name) for name in sheet.header)]
    if len(found) == 1:
        other = "lon" if found == ["lat"] else "lat"
        warn(
            f"{path} has a column for {found[0]} but none named {other}, so distances are not "
            f"those on the globe. Its columns are {listing(sheet.header)}."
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
    if columns.IDENTIFIER.fullmatch(name) or names_a_station(name):
        return False
    padded = any(re.fullmatch(r"0\d+", str(cell)) for cell in sheet.column(column))
    return not padded and cells.mostly(sheet, column, cells.is_number)
