"""What it takes to join NetCDF files: their times, their common grid and their attributes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import STORAGE_ATTRIBUTES, computed_attrs, labels_of
from corrkernel._archive.matching import match
from corrkernel._archive.references import reference_difference
from corrkernel._archive.times import DAY, EPOCH, holds_dates, seconds, step_and_origin
from corrkernel._archive.units import same_unit
from corrkernel._archive.values import unpack
from corrkernel._base.arrays import Array

_SAME_CALENDAR = {
    "gregorian": "standard", "proleptic_gregorian": "standard", "365_day": "noleap",
    "366_day": "all_leap",
}  # fmt: skip
_NEAR_MIDNIGHT = 3600.0  # seconds: a day's file starts with the orbit that is under way then
# A daily composite starts with the first orbit that touches its day, up to some hours early.
_EARLIEST_START = 4 * 3600.0
_START = re.compile(r"time_coverage_start|(start|begin)_?(time|date)", re.IGNORECASE)
_END = re.compile(r"time_coverage_end|(stop|end)_?(time|date)", re.IGNORECASE)


def file_times(
    outlines: Sequence[xr.DataArray], parts: Sequence[xr.Dataset], dim: str | None
) -> list[xr.Variable | None]:
    """Each file's times: from its coordinate, or else from the attribute that daily files have."""
    times = [_own_times(outline, part, dim) for outline, part in zip(outlines, parts, strict=True)]
    dated = [
        n
        for n, part in enumerate(parts)
        if times[n] is None and "time_coverage_start" in part.attrs
    ]
    if dim is not None or not dated:
        return times
    starts = seconds(
        xr.Variable("time", [_iso(parts[n].attrs["time_coverage_start"]) for n in dated])
    )
    stated = [_iso(parts[n].attrs.get("time_coverage_end", "")) for n in dated]
    dates = pd.to_datetime(stated, format="ISO8601", errors="coerce", utc=True)
    ends = (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
    midnights = np.rint(starts / DAY) * DAY
    # Without a day's coverage to show for it, a start late in the evening may be a pass at night.
    slack = np.where(ends - starts > DAY - _EARLIEST_START, _EARLIEST_START, _NEAR_MIDNIGHT)
    if (np.abs(starts - midnights) <= slack).all() and len(set(midnights)) == len(dated):
        starts = midnights
    for n, start in zip(dated, starts, strict=True):
        times[n] = xr.Variable("time", [start], {"units": EPOCH})
    return times


def time_axis(times: Sequence[xr.Variable], paths: Sequence[Path]) -> Array:
    """The times of all files, in the units of the first."""
    for time, path in zip(times, paths, strict=True):
        if _calendar(time) != _calendar(times[0]):
            raise ValueError(
                f"{path} has the {_calendar(time)} calendar, but {paths[0]} has the "
                f"{_calendar(times[0])} calendar. Convert them to one."
            )
    axis = np.concatenate([_in_units(np.ravel(t), t.attrs, times[0].attrs) for t in times])
    owners = np.repeat(np.arange(len(times)), [time.size for time in times])
    steps = pd.DataFrame({"time": axis, "file": owners}).drop_duplicates()
    twice = steps[steps.duplicated("time", keep=False)].sort_values("time", kind="stable")
    if len(twice):
        one, other = (paths[index] for index in twice["file"][:2])
        raise ValueError(f"{one} and {other} hold the same time step. Leave one of them out.")
    return axis


def check_same_grid(field: xr.DataArray, path: Path, first: xr.DataArray, home: Path) -> None:
    """Refuse a file whose sites, projection, level or units differ from the first one's."""
    given, grid = labels_of(field), labels_of(first)
    try:
        same = given.sizes == grid.sizes
        same = (
            same and match(labels_of(field.transpose(*first.dims)), grid, None, "file")[1] is None
        )
    except ValueError:
        same = False
    if not same:
        raise ValueError(
            f"{path} has the grid {given.summary()}, whose sites differ from those of {home}, "
            f"{grid.summary()}. Bring the files onto one grid."
        )
    if differing := reference_difference(given, grid):
        raise ValueError(
            f"{path} has {differing[0]}, but {home} has {differing[1]}. Leave one out."
        )
    if given.units and grid.units and not same_unit(given.units, grid.units):
        raise ValueError(
            f"{path} has the units {given.units!r}, but {home} has {grid.units!r}. Convert them."
        )


def comparable(parts: Sequence[xr.Dataset], name: Any) -> list[xr.Variable]:
    """A variable of each file, in a form in which they can be joined."""
    first, alike, pieces = parts[0].variables, stored_alike(parts, name), []
    owners = [
        n for n, v in first.items() if name in (v.attrs.get("bounds"), v.attrs.get("climatology"))
    ]
    owner = owners[0] if owners else name
    for part in parts:
        variable = part.variables[name].to_base_variable().compute()
        values, attrs = variable.to_numpy(), variable.attrs
        if variable.dtype.kind in "iuf" and not alike:
            values = unpack(np.atleast_1d(values), attrs).reshape(values.shape)
            attrs = computed_attrs(attrs)
        if variable.dtype.kind in "iuf" and owner in part.variables and holds_dates(first[owner]):
            values = _in_units(values, part.variables[owner].attrs, first[owner].attrs)
        pieces.append(xr.Variable(variable.dims, values, attrs))
    return pieces


def stored_alike(parts: Sequence[xr.Dataset], name: Any) -> bool:
    """Whether a stored number of a variable means the same in all files."""
    keys = sorted(STORAGE_ATTRIBUTES - {"actual_range"})
    variables = [part.variables[name] for part in parts]
    return len({repr([v.dtype, *map(v.attrs.get, keys)]) for v in variables}) == 1


def whole_attributes(attributes: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
    """What is true of the files together: what they agree on, their first start and last end."""
    whole = {}
    for key, value in attributes[0].items():
        given = [attrs[key] for attrs in attributes if key in attrs]
        if all(repr(other) == repr(value) for other in given):
            whole[key] = value
        elif _START.fullmatch(key) or _END.fullmatch(key):
            times = pd.to_datetime(
                list(map(_iso, given)), format="ISO8601", errors="coerce", utc=True
            )
            if not times.hasnans:
                whole[key] = given[times.argmin() if _START.fullmatch(key) else times.argmax()]
    if len(attributes) > 1:
        whole.pop("time_coverage_duration", None)
    return whole


def _iso(text: Any) -> str:
    return str(text).removesuffix("UTC").strip()


def _own_times(outline: xr.DataArray, part: xr.Dataset, dim: str | None) -> xr.Variable | None:
    time = labels_of(outline).time_coord(dim)
    # A time axis of length one that the variable does not use.
    lone = [c for name, c in part.coords.items() if str(name).lower() == "time" and c.size == 1]
    if time is None and dim is None and lone:
        time = xr.Variable((), np.ravel(lone[0])[0], computed_attrs(lone[0].attrs))
    if time is not None and time.dtype.kind not in "iuf":
        return xr.Variable("time", seconds(time), {"units": EPOCH})
    return time


def _calendar(time: xr.Variable) -> str:
    name = str(time.attrs.get("calendar", "standard")).lower()
    return _SAME_CALENDAR.get(name, name)


def _in_units(values: Array, attrs: dict[Any, Any], target: dict[Any, Any]) -> Array:
    if attrs.get("units") == target.get("units"):
        return values
    (step, origin), (new_step, new_origin) = step_and_origin(attrs), step_and_origin(target)
    return (values.astype(np.float64) * step + (origin - new_origin)) / new_step
