"""One NetCDF file or Zarr store, and the parts that its variables play under the CF conventions."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import STORAGE_ATTRIBUTES, is_bearing, is_elevation
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.times import holds_dates, is_time_name
from corrkernel._archive.values import unpack
from corrkernel._base.extras import require
from corrkernel._base.limits import BYTES_PER_CELL, MAX_AXIS_LENGTH, check_count, check_memory
from corrkernel._io.container import KIND
from corrkernel._io.netcdf_library import UNREADABLE, open_dataset

_REFERENCES = ("bounds", "climatology", "grid_mapping", "ancillary_variables", "cell_measures")
_HELPER = re.compile(
    r"(.*_)?(bnds|bounds|flags?|qc)|(.*_|land|sea|ls|landsea|[tuv])?mask(_.*)?|lsm"
)
_NEVER_WRITTEN = 9.969209968386869e36
_PLANE = re.compile(r"(station_)?[xy]")


def is_zarr(path: Path) -> bool:
    """True for the folder of a Zarr store, of either version."""
    return path.is_dir() and any((path / n).exists() for n in ("zarr.json", ".zgroup", ".zarray"))


def open_stored(path: Path) -> xr.Dataset:
    """The file with its numbers as stored: lazy, packed, and with times as plain numbers."""
    undecoded = dict.fromkeys(
        ("mask_and_scale", "decode_times", "decode_timedelta", "cache"), False
    )
    opener = open_dataset
    if is_zarr(path):
        require("zarr", f"Reading {path}")
        opener = _open_zarr
    try:
        dataset = opener(path, **undecoded)
    except (*UNREADABLE, ValueError, TypeError) as error:
        raise unreadable(path) from error
    try:
        if KIND in dataset.attrs:
            raise ValueError(f"{path} is a corrkernel {dataset.attrs[KIND]} file, not data.")
        for dim, length in dataset.sizes.items():
            check_count(length, MAX_AXIS_LENGTH, f"steps along {dim!r}", path)
        _check_complete(path, dataset)
        dataset_with_coords = dataset.set_coords(_undeclared_coordinates(dataset))
        cells = sum(coord.size for coord in dataset_with_coords.coords.values())
        check_memory(cells * BYTES_PER_CELL, path)
    except ValueError:
        dataset.close()
        raise
    dataset_with_coords.set_close(dataset.close)
    return dataset_with_coords


def _open_zarr(path: Path, **decoding: Any) -> xr.Dataset:
    return xr.open_dataset(
        path.resolve(), engine="zarr", consolidated=False, create_default_indexes=False, **decoding
    )


def unreadable(path: Path) -> ValueError:
    if is_zarr(path):
        return ValueError(
            f"{path} is damaged, or is not a Zarr group with named axes, as xarray writes them."
        )
    return ValueError(f"{path} is truncated, damaged or not NetCDF. Copy or download it again.")


def data_candidates(dataset: xr.Dataset) -> list[str]:
    """The variables that are not there to describe another, and that change in time if any do."""
    described = {
        word
        for variable in dataset.variables.values()
        for key in _REFERENCES
        for word in str(variable.attrs.get(key, "")).split()
    }
    candidates = {
        str(name): variable
        for name, variable in dataset.data_vars.items()
        if variable.dtype.kind in "iuf"
        and variable.size > 1
        and name not in described
        and not _HELPER.fullmatch(str(name).lower())
        and not any(str(key).startswith(("flag_", "cf_role")) for key in variable.attrs)
        and name != "palette"
    }
    fields = {name: v for name, v in candidates.items() if v.ndim > 1} or candidates
    return [name for name, v in fields.items() if time_dim(v)] or list(fields)


def time_dim(variable: xr.DataArray) -> str | None:
    """The axis along which a variable's dates run."""
    dated = [c.dims[0] for c in variable.coords.values() if c.ndim == 1 and _is_date(c.variable)]
    named = [dim for dim in variable.dims if is_time_name(dim)]
    return next(map(str, [dim for dim in named if dim in dated] + named + dated), None)


def coordinates(variable: xr.DataArray) -> dict[Any, xr.Variable]:
    """A variable's coordinates, loaded and unpacked, with station names as an axis' labels."""
    coords = {}
    for name, coord in variable.coords.items():
        values = coord.to_numpy()
        # Ranges on coordinates are often wrong, such as -180 to 180 on longitudes up to 360.
        storage = {k: v for k, v in coord.attrs.items() if not str(k).startswith("valid_")}
        if values.dtype.kind == "S":
            values = np.char.strip(np.char.decode(values, errors="replace"))
        elif values.dtype.kind == "f" or {"scale_factor", "add_offset"} & set(storage):
            values = unpack(np.atleast_1d(values), storage, [_NEVER_WRITTEN]).reshape(values.shape)
        coords[name] = xr.Variable(coord.dims, values, computed_attrs(coord.attrs))
    for coord in list(coords.values()):
        names = coord.dtype.kind in "OUT" or coord.attrs.get("cf_role") == "timeseries_id"
        if names and coord.ndim == 1 and len(set(coord.to_numpy())) == coord.size:
            coords.setdefault(coord.dims[0], coord)
    return coords


def computed_attrs(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """The attributes that stay true once values are unpacked."""
    return {key: value for key, value in attrs.items() if key not in STORAGE_ATTRIBUTES}


def _is_date(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "iuf" and holds_dates(variable)


def _undeclared_coordinates(dataset: xr.Dataset) -> list[str]:
    """Positions, times and station names that the file lists among its data."""
    found, station_dims = [], set()
    for name, variable in dataset.variables.items():
        bearing = any(is_bearing(which, name, variable) for which in BEARINGS)
        if bearing and not _HELPER.fullmatch(str(name).lower()):
            found.append(str(name))
        located = bearing or _PLANE.fullmatch(str(name).lower())
        if "cf_role" in variable.attrs or (located and name not in variable.dims):
            station_dims.add(variable.dims)
    for name, array in dataset.data_vars.items():
        variable, lower = array.variable, str(name).lower()
        timed = (
            variable.ndim <= 1 and is_time_name(name) and (_is_date(variable) or lower == "time")
        )
        station = variable.ndim == 1 and variable.dims in station_dims
        named = variable.dtype.kind in "OSUT" or "cf_role" in variable.attrs
        if timed or (
            station and (named or _PLANE.fullmatch(lower) or is_elevation(name, variable))
        ):
            found.append(str(name))
    return found


def _check_complete(path: Path, dataset: xr.Dataset) -> None:
    """The NetCDF library reads zeros past the end of a classic file that was cut short."""
    if path.is_dir():
        return
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature.startswith(b"CDF"):
        return
    numeric = [variable for variable in dataset.variables.values() if variable.dtype.kind in "iuf"]
    if path.stat().st_size < sum(variable.nbytes for variable in numeric):
        raise unreadable(path)
    if signature[3] in (1, 2):  # SciPy maps each variable of these versions to its exact bytes
        from scipy.io import netcdf_file

        with warnings.catch_warnings(action="ignore"):
            try:
                netcdf_file(path, mmap=True).close()
                return
            except (IndexError, TypeError, ValueError):
                pass
        raise unreadable(path)
