"""Opening a table of signals, wide or long."""

from pathlib import Path

from corrkernel._archive.labels import is_bearing
from corrkernel._archive.matching import BEARINGS
from corrkernel._base.warning import warn
from corrkernel._io import columns
from corrkernel._io.long_keys import find_keys
from corrkernel._io.long_tables import LongTable, SharedNameError
from corrkernel._io.row_times import time_columns
from corrkernel._io.sheet import read_sheet
from corrkernel._io.source import ReadOptions
from corrkernel._io.wide_tables import WideTable


def open_table(path: Path, options: ReadOptions) -> WideTable | LongTable:
    """The signals of a table, in whichever form it has."""
    sheet = read_sheet(path, options)
    if columns.starts_with_data(sheet):
        sheet = sheet.without_header()
        warn(
            f"Row {sheet.lines[0]} of {path} looks like data, so the table is read as having "
            "no header, and its columns are known by position."
        )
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
    warn(
        f"In {path}, sites in different places share a {sheet.header[keys.site[0]]!r}, so their "
        "positions tell them apart."
    )
    places = [c for b in BEARINGS for c, name in enumerate(sheet.header) if is_bearing(b, name)]
    return LongTable(sheet, keys._replace(site=[*keys.site, *places]), options)
