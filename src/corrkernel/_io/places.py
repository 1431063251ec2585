"""Files that say something about sites: tables of places, and fields on the grid."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import plain
from corrkernel._archive.points import holds_names, place_columns
from corrkernel._io import cells
from corrkernel._io.formats import TABLE_SUFFIXES
from corrkernel._io.masks import read_field
from corrkernel._io.sheet import Sheet, cell_text
from corrkernel._io.site_tables import open_sheet
from corrkernel._io.source import ReadOptions, file_and_name
from corrkernel._io.stored import is_zarr
from corrkernel._io.table_text import table_ending

_RANGE = re.compile(r"\s*([^=]+?)\s*=\s*([-+\d.eE]+)\s*:\s*([-+\d.eE]+)\s*")
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def table_of(sheet: Sheet, grid: Grid, measures: list[int], options: ReadOptions) -> pd.DataFrame:
    """The columns that give places on `grid`, and the `measures`, indexed by row of the file."""
    places = [sheet.header.index(name) for name in place_columns(sheet.header, grid)]
    named = [column for column in places if holds_names(sheet.header[column], grid)]
    located = [column for column in places if column not in named and column not in measures]
    # One call finds one decimal mark for all; but --missing 0 must not erase the equator.
    values, mark = cells.parse_numbers(sheet, [*measures, *located], options)
    if located and options.missing:
        alone = replace(options.for_labels(), decimal=mark)
        values[:, len(measures) :] = cells.parse_numbers(sheet, located, alone)[0]
    table: dict[int, Any] = dict(zip([*measures, *located], values.T, strict=True))
    table |= {column: [cell_text(cell) for cell in sheet.column(column)] for column in named}
    return pd.DataFrame({sheet.header[c]: table[c] for c in sorted(table)}, sheet.lines)


def read_sites(option: str, grid: Grid, options: ReadOptions) -> Any:
    """Sites as `site_list` takes them, from ``lat=-5:5,lon=190:240``, a table or a mask's file.

    A table that lists more sites than are meant marks them in a column, named as FILE:COLUMN.
    """
    ranges = [_RANGE.fullmatch(part) for part in option.split(",")]
    if all(ranges) and not Path(option).exists():
        return {found[1]: (found[2], found[3]) for found in ranges if found}
    path, name = _split(option)
    if table_ending(path) not in TABLE_SUFFIXES:
        field = read_field(option, options)
        return field.astype(np.float64)
    sheet = open_sheet(path, options)
    words = np.char.lower(np.vectorize(cell_text, [str])(sheet.cells()))
    if name:
        column = _named(sheet, name)
        if not (known := np.isin(words[:, column], list(_FLAGS))).all():
            raise ValueError(f"{sheet.place(int(known.argmin()), column)} must be 1 or 0.")
        sheet = sheet.rows([_FLAGS[word] for word in words[:, column]])
    else:
        places = [*place_columns(sheet.header, grid), "installed", "cost"]  # as in our own plans
        for column, title in enumerate(sheet.header):
            flags = [_FLAGS.get(word) for word in words[:, column]]
            if title not in places and set(flags) == {True, False}:
                raise ValueError(
                    f"The column {title!r} of {path} seems to mark some of its sites. Pass "
                    f"{path}:{title} to take those, or remove the column to take all."
                )
    return table_of(sheet, grid, [], options)


def read_values(option: str, grid: Grid, options: ReadOptions, name: str) -> Any:
    """A value per site as `per_site` takes it, from a number, a table or a field's file."""
    if (number := cells.readings(option)[0]) is not None:
        return number
    path, chosen = _split(option)
    if table_ending(path) not in TABLE_SUFFIXES:
        return read_field(option, options)
    sheet = open_sheet(path, options)
    others = [title for title in sheet.header if title not in place_columns(sheet.header, grid)]
    column = _named(sheet, chosen or (others[0] if len(others) == 1 else name))
    return table_of(sheet, grid, [column], options)


def _split(option: str) -> tuple[Path, str]:
    file, name = file_and_name(option)
    if not (Path(file).is_file() or is_zarr(Path(file))):
        raise ValueError(
            f"There is no file {option}. Give FILE or FILE:NAME; sites may also be ranges such as "
            "lat=-5:5,lon=190:240."
        )
    return Path(file), name


def _named(sheet: Sheet, name: str) -> int:
    for column, title in enumerate(sheet.header):
        if plain(title).removesuffix("s") == plain(name).removesuffix("s"):
            return column
    raise ValueError(f"{sheet.path} has no column {name!r}. Name one as FILE:COLUMN.")
