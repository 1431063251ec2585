"""A file with a row per reading."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import listing, plain
from corrkernel._archive.matching import find_labels
from corrkernel._archive.readings import roles
from corrkernel._archive.station_names import names_a_station
from corrkernel._io import cells, dates
from corrkernel._io.places import table_of
from corrkernel._io.sheet import Sheet
from corrkernel._io.site_tables import open_sheet
from corrkernel._io.source import ReadOptions
from corrkernel._io.wide_tables import row_labels


def read_readings(
    path: Path, grid: Grid, options: ReadOptions, stations: Path | None = None
) -> pd.DataFrame:
    """Readings as `Model.assimilate` takes them, indexed by their rows in the file.

    `options.var` names the column of values. A table of `stations` gives the places of names.
    """
    in_any_sheet = ReadOptions(decimal=options.decimal)
    sheet = open_sheet(path, in_any_sheet)
    dated, chosen = _dated_columns(sheet), next(iter(options.variables), None)
    named = [name for c, name in enumerate(sheet.header) if c not in dated or name == chosen]
    value, noise, timed = roles(named, grid, chosen, bool(dated))
    measures = {value: "value"} | ({} if noise is None else {noise: "noise"})
    frame = table_of(sheet, grid, [sheet.header.index(name) for name in measures], options)
    frame = frame.rename(columns=measures)
    if times := sorted({*dated, *map(sheet.header.index, timed)}):
        labels = _times(sheet, times, options)
        frame["signal" if plain(labels.name) == "signal" else "time"] = labels.to_numpy()
    if stations is None:
        return frame
    listed = replace(in_any_sheet, missing=options.missing)
    return _with_places(frame, table_of(open_sheet(stations, in_any_sheet), grid, [], listed))


def _dated_columns(sheet: Sheet) -> list[int]:
    """Columns of dates or times of day, whatever their names."""
    return [
        column
        for column in range(len(sheet.header))
        if any(cells.mostly(sheet, column, test) for test in (dates.is_date, dates.is_clock))
        and not names_a_station(sheet.header[column])
    ]


def _times(sheet: Sheet, columns: list[int], options: ReadOptions) -> pd.Index:
    if (empty := sheet.codes[:, columns] == 0).any():
        row, slot = np.argwhere(empty)[0]
        place = sheet.place(int(row), columns[slot])
        raise ValueError(f"{place}: the time is missing. Add it, or remove the row.")
    # Each time stands in many rows, and is read once.
    spelling, first = sheet.groups(columns)
    distinct = sheet.rows(first)
    clocks_alone = all(cells.mostly(sheet, column, dates.is_clock) for column in columns)
    if clocks_alone:
        return dates.parse_clock(distinct, columns[0])[spelling]
    labels = row_labels(distinct, columns, options)
    if len(columns) > 1 and (labels.dtype.kind != "M" or not labels.is_unique):
        names = listing([sheet.header[column] for column in columns])
        raise ValueError(
            f"{sheet.path}: the columns {names} do not make one time. Keep one column of times."
        )
    return labels[spelling]


def _with_places(frame: pd.DataFrame, stations: pd.DataFrame) -> pd.DataFrame:
    keys = [next(filter(names_a_station, table.columns), None) for table in (frame, stations)]
    if None in keys:
        raise ValueError("With --coords, the readings and the stations need a column 'station'.")
    stations = stations.drop_duplicates()
    known = stations[keys[1]].to_numpy(object)
    if (twice := stations[keys[1]].duplicated().to_numpy()).any():
        raise ValueError(f"The stations have two places for {listing(known[twice])}. Keep one.")
    rows = find_labels(frame[keys[0]].to_numpy(object), known)
    # A station that is not listed gets no place, and is reported with those outside.
    places = stations.drop(columns=keys[1]).reset_index(drop=True).reindex(rows)
    kept = [c for c in frame.columns if c in (keys[0], "time", "signal", "value", "noise")]
    return pd.concat([frame[kept], places.set_axis(frame.index)], axis=1)
