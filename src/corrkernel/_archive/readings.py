"""A long table of readings: which columns mean what, and which signal each row belongs to."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import index_coordinate, listing, plain
from corrkernel._archive.points import column_numbers, locate, place_columns, places_text
from corrkernel._archive.times import is_time_name
from corrkernel._archive.units import same_unit
from corrkernel._archive.values import check_values
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.warning import warn

_NOISE = re.compile(r"(.*[_ ])?(noise|sd|std|std?_?dev|sigma|uncertainty)")
_VALUE = ("value", "values", "reading", "readings")


class Roles(NamedTuple):
    """The columns of a table of readings."""

    value: Any
    noise: Any  # or None
    times: list[Any]


class Table(NamedTuple):
    """Readings that have a value, sorted by signal and place, with no two sharing both."""

    labels: Any  # an index with the time of each signal; None if there is only one, with no time
    operator: csr_array  # (places, grid.size)
    signal: Ints
    place: Ints
    values: Floats
    noise: Floats


def roles(columns: list[Any], grid: Grid, value: Any = None, dated: bool = False) -> Roles:
    """Tell the columns by their names. The values may also be the only column left over.

    The table is `dated` if it has a column of dates beside these.
    """
    places = place_columns(columns, grid)
    rest = [column for column in columns if column not in places and column != value]
    usual = [c for c in rest if plain(c) in _VALUE] or [
        c for c in rest if grid.name is not None and plain(c) == plain(grid.name)
    ]
    rest = [column for column in rest if column not in usual]
    noises = [column for column in rest if _NOISE.fullmatch(plain(column))]
    times = [c for c in rest if is_time_name(str(c).strip()) or plain(c) == "signal"]
    if len(times) + dated > 1:  # beside a date, T is a temperature
        times = [column for column in times if plain(column) != "t"]
    left = [c for c in rest if c not in noises + times and plain(c)]
    found = [c for c in columns if c == value] if value is not None else usual or left
    if len(found) != 1:
        problem = "do not say which holds the values" if value is None else f"lack {value!r}"
        raise ValueError(
            f"The columns of the readings, {listing(columns, 12)}, {problem}. Give a row per "
            "reading with its time and place, and a column 'value'; on the command line, --var "
            "names another."
        )
    if len(noises) > 1:
        raise ValueError(f"The columns {listing(noises)} could each be the noise. Keep one.")
    units = re.search(r"[(\[](.+)[)\]]\s*$", str(found[0]))
    if units and grid.units and not same_unit(units[1], grid.units):
        raise ValueError(
            f"The column {found[0]!r} is not in the model's units, {grid.units!r}. Convert the "
            "values, or correct the name."
        )
    return Roles(found[0], noises[0] if noises else None, times)


def gather(readings: Any, grid: Grid, inside: Bools, noise: float, skip_outside: bool) -> Table:
    """Check and locate a user's readings. `noise` stands in where they give none."""
    frame = _as_frame(readings)
    dated = [column for column, dtype in frame.dtypes.items() if dtype.kind == "M"]
    columns = roles(
        [column for column in frame.columns if column not in dated], grid, dated=bool(dated)
    )
    values = column_numbers(frame, columns.value)
    check_values(values, "readings")
    signal, labels = _signals(frame, dated + columns.times)
    deviations = np.full(len(frame), noise)
    if columns.noise is not None:
        given = column_numbers(frame, columns.noise)
        if (wrong := (np.isinf(given) | (given < 0)) & ~np.isnan(values)).any():
            raise ValueError(
                f"The noise is a standard deviation, but row {frame.index[wrong][0]} has "
                f"{given[wrong][0]:g}. It must be finite and not negative."
            )
        deviations = np.where(np.isnan(given), noise, given)

    live = np.flatnonzero(~np.isnan(values))  # a dead sensor is a gap, wherever it is
    if not len(live):
        raise ValueError(f"There is no reading: the column {columns.value!r} has no value.")
    where = frame.iloc[live]
    keys = place_columns(frame.columns, grid) or [columns.value]
    spot = where.reset_index(drop=True).groupby(keys, dropna=False, sort=False).ngroup().to_numpy()
    operator, nearest = locate(
        where.iloc[np.unique(spot, return_index=True)[1]], grid, inside, "readings"
    )
    outside = nearest[spot] < 0
    if outside.any():
        _report_outside(where[outside], grid, len(live), skip_outside)
    # One site may go by several spellings, as at longitudes −20 and 340.
    key = np.where(np.diff(operator.indptr) == 1, nearest, grid.size + np.arange(len(nearest)))
    _, first, same = np.unique(key, return_index=True, return_inverse=True)
    live, place = live[~outside], same[spot[~outside]]
    pairs, pair = np.unique(signal[live] * len(first) + place, return_inverse=True)
    merged = _merged(pair, values[live], deviations[live])
    if (
        clash := (deviations[live] == 0) & ~np.isclose(merged[0][pair], values[live], atol=0)
    ).any():
        warn(
            f"{clash.sum():,} readings without noise differ from another of the same place and "
            f"time, the first in row {frame.index[live[clash][0]]}. They are averaged. If they are "
            "of different times, name the column of times 'time'."
        )
    return Table(labels, operator[first], *np.divmod(pairs, len(first)), *merged)


def outline(grid: Grid, labels: Any) -> Any:
    """Signals of the archive's kind, whose values mean nothing, with `labels` on a first axis."""
    blank = np.broadcast_to(0.0, (1 if labels is None else len(labels), grid.size))
    if labels is None:
        return grid.wrap(blank[0])
    fields = grid.attach(blank.reshape(-1, *grid.shape), labels.name)
    if isinstance(fields, pd.DataFrame):
        return fields.set_axis(labels)
    if isinstance(fields, xr.DataArray):
        return fields.assign_coords({fields.dims[0]: index_coordinate(str(fields.dims[0]), labels)})
    return fields


def labelled(grid: Grid) -> Grid:
    """The same grid, whose fields carry their labels even if the archive was a plain array."""
    return replace(grid, kind="DataArray") if grid.kind == "array" else grid


def _as_frame(readings: Any) -> pd.DataFrame:
    if isinstance(readings, xr.DataArray):
        readings = readings.to_dataset(name="value")
    if isinstance(readings, xr.Dataset):
        readings = readings.to_dataframe()
    elif isinstance(readings, pd.Series):
        readings = readings.to_frame("value")
    try:
        frame = pd.DataFrame(readings)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "The readings must be a table with a row per reading: a DataFrame, or a mapping from "
            "column names to sequences of one length."
        ) from error
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    if frame.columns.has_duplicates:
        twice = list(frame.columns[frame.columns.duplicated()])
        raise ValueError(f"The readings have the columns {listing(twice)} twice. Keep one of each.")
    return frame.rename_axis([None] * frame.index.nlevels)


def _signals(frame: pd.DataFrame, columns: list[Any]) -> tuple[Ints, Any]:
    """Each row's signal, and the signals' labels: times in order, names as they come."""
    if not columns:
        return np.zeros(len(frame), np.intp), None
    if len(columns) > 1:
        raise ValueError(f"The columns {listing(columns)} all give times. Join them into one.")
    times = frame[columns[0]]
    if times.isna().any():
        row = frame.index[times.isna().to_numpy()][0]
        raise ValueError(f"Row {row} of the readings has no time. Add it, or remove the row.")
    is_text = pd.api.types.infer_dtype(times) in ("string", "date", "datetime", "mixed")
    is_text = is_text and not hasattr(times.iloc[0], "calendar")
    if is_text:
        dates = pd.to_datetime(times, format="ISO8601", errors="coerce", utc=True)
        if dates.notna().all():
            times, is_text = dates.dt.tz_convert(None), False
        elif dates.notna().any():
            raise ValueError(
                f"The time {times[dates.isna().to_numpy()].iloc[0]!r} of the readings is not a "
                "date. Write it as 2024-01-31 or 2024-01-31 13:00."
            )
    signal, labels = pd.factorize(times, sort=not is_text)
    return signal.astype(np.intp), pd.Index(labels, name=str(columns[0]).strip())


def _report_outside(rows: pd.DataFrame, grid: Grid, total: int, skip: bool) -> None:
    problem = (
        f"{len(rows):,} of {total:,} readings are outside the model's domain, at a station that it "
        f"does not know, or without a position, the first in row {rows.index[0]}: "
        f"{places_text(rows, grid)}."
    )
    if skip and len(rows) < total:
        warn(f"{problem} They are left out.")
        return
    remedy = ", or leave them out with skip_outside=True (--skip-outside)" * (len(rows) < total)
    raise ValueError(f"{problem} The model covers {grid.summary()}. Correct them{remedy}.")


def _merged(pair: Ints, values: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """One reading for those of one place and time: weighted by precision, exact ones first."""
    least = np.full(pair.max() + 1, np.inf)
    np.minimum.at(least, pair, noise)
    weights = np.divide(least[pair], noise, out=np.ones(len(pair)), where=noise > 0) ** 2
    total = np.bincount(pair, weights)
    return np.bincount(pair, weights * values) / total, least / np.sqrt(total)
