"""CF time series in which each station has times of its own, brought onto one time axis."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import computed_attrs, is_bearing, listing
from corrkernel._archive.times import holds_dates
from corrkernel._archive.values import unpack
from corrkernel._base.arrays import Array, Ints
from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._base.warning import warn
from corrkernel._io.cf import unpacked_coordinate


def aligned(dataset: xr.Dataset, path: Path) -> xr.Dataset | None:
    """The series as (time, station), with numbers as stored; None if the file has no such series.

    The three layouts are those of the CF conventions' appendix H.2: time(station, obs), and ragged
    arrays that are contiguous or indexed.
    """
    dated = {
        name: variable
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in "iuf" and holds_dates(variable)
    }
    for name in sorted(dated, key=lambda name: str(name).lower() != "time"):
        if found := _owners(dataset, dated[name], path):
            return _on_one_axis(dataset, name, *found, path)
        if dated[name].ndim == 1 and dated[name].dims == (name,):
            break
    return None


def _owners(dataset: xr.Dataset, time: xr.Variable, path: Path) -> tuple[Any, Any, Ints] | None:
    """The axis of the stations, the variable that assigns them, and each reading's station."""
    variables = dataset.variables
    if any(is_bearing("lat", n, v) and set(v.dims) == set(time.dims) for n, v in variables.items()):
        return None  # a track or a swath
    for name, variable in variables.items():
        attrs = variable.attrs
        if (attrs.get("sample_dimension"),) == time.dims and variable.ndim == 1:
            counts = np.nan_to_num(unpack(variable.to_numpy(), attrs)).astype(np.intp)
            if (counts < 0).any() or counts.sum() > time.size:
                raise ValueError(f"{path}: {name!r} counts more readings than the file holds.")
            owners = np.repeat(np.arange(len(counts)), counts)
            return (
                variable.dims[0],
                name,
                np.pad(owners, (0, time.size - len(owners)), constant_values=-1),
            )
        if attrs.get("instance_dimension") in dataset.sizes and variable.dims == time.dims:
            owners = np.nan_to_num(unpack(variable.to_numpy(), attrs), nan=-1).astype(np.intp)
            if (owners >= dataset.sizes[attrs["instance_dimension"]]).any():
                raise ValueError(f"{path}: {name!r} refers to a station that the file lacks.")
            return attrs["instance_dimension"], name, owners
    stations = {
        variable.dims[0]
        for name, variable in variables.items()
        if variable.ndim == 1
        and (variable.attrs.get("cf_role") == "timeseries_id" or is_bearing("lat", name, variable))
    } & set(time.dims)
    gridded = any(dim in variables and is_bearing("lat", dim, variables[dim]) for dim in time.dims)
    if time.ndim != 2 or len(stations) != 1 or gridded:
        return None
    (dim,) = stations
    return dim, None, np.indices(time.shape)[time.dims.index(dim)].ravel()


def _on_one_axis(
    dataset: xr.Dataset, name: Any, station: Any, index: Any, owners: Ints, path: Path
) -> xr.Dataset:
    time = dataset.variables[name]
    check_memory(dataset.nbytes, path)
    when = unpacked_coordinate(time).ravel().astype(float)
    live = np.flatnonzero(~np.isnan(when) & (owners >= 0))
    times, steps = np.unique(when[live], return_inverse=True)
    shape = len(times), dataset.sizes[station]
    check_memory(shape[0] * shape[1] * BYTES_PER_CELL, f"{path}, on one time axis,")
    cells, first = np.unique(steps * shape[1] + owners[live], return_index=True)
    if len(cells) < len(live):
        warn(
            f"{len(live) - len(cells):,} readings of {path} repeat the time and station of "
            "another. The first of each is used."
        )
    along = set(time.dims) - {station}
    result = {"time": xr.Variable("time", times, computed_attrs(time.attrs))}
    left_out = []
    for other, variable in dataset.variables.items():
        if not along & set(variable.dims):
            result.setdefault(str(other), variable.compute())
        elif other not in (name, index) and set(time.dims) <= set(variable.dims):
            stored = variable.transpose(*time.dims, ...)
            values = stored.to_numpy().reshape(time.size, *stored.shape[time.ndim :])
            whole, attrs = _blank(values, shape[0] * shape[1], variable.attrs)
            whole[cells] = values[live[first]]
            dims = ("time", station, *stored.dims[time.ndim :])
            result[str(other)] = xr.Variable(dims, whole.reshape(*shape, *values.shape[1:]), attrs)
        elif other not in (name, index, *along):
            left_out.append(other)
    if left_out:
        warn(f"{listing(left_out)} cannot be aligned by time.")
    result.pop(index, None)
    joined = xr.Dataset(result, attrs=dataset.attrs)
    return joined.set_coords([other for other in dataset.coords if other in result])


def _blank(values: Array, length: int, attrs: dict[Any, Any]) -> tuple[Array, dict[Any, Any]]:
    """An array of gaps for `length` readings like `values`, and the attributes that declare so."""
    gap: Any = "" if values.dtype.kind in "OSU" else np.nan
    if values.dtype.kind in "iu":
        extremes = np.iinfo(values.dtype)
        gap = attrs.get("_FillValue", values.dtype.type(extremes.min or extremes.max))
        attrs = attrs | {"_FillValue": gap}
    return np.full((length, *values.shape[1:]), gap, values.dtype), attrs
