"""The parts that the variables of a file play under the CF conventions."""

import re
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import computed_attrs, is_bearing, is_elevation
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.positions import is_plane
from corrkernel._archive.times import holds_dates, is_time_name
from corrkernel._archive.values import NEVER_WRITTEN, default_fill, unpack
from corrkernel._base.arrays import Array
from corrkernel._io.rules import likely_rule, names_quality
from corrkernel._io.source import RESULT_SUFFIXES

REFERENCES = ("bounds", "climatology", "grid_mapping", "ancillary_variables", "cell_measures")
_HELPER = re.compile(
    r"(.*_)?(bnds|bounds|flags?|qc)|(.*_|land|sea|ls|landsea|[tuv])?mask(_.*)?|lsm"
)
_NEVER_WRITTEN_INTEGER = -2147483647  # NetCDF's default fill for 32 bits


def data_candidates(dataset: xr.Dataset) -> list[str]:
    """The variables that are not there to describe another, and that change in time if any do."""
    described = {
        word
        for variable in dataset.variables.values()
        for key in REFERENCES
        for word in str(variable.attrs.get(key, "")).split()
    }
    candidates = {
        str(name): variable
        for name, variable in dataset.data_vars.items()
        if variable.dtype.kind in "iuf"
        and variable.size > 1
        and name not in described
        and not _HELPER.fullmatch(str(name).lower())
        and "cf_role" not in variable.attrs
        and name != "palette"
    }

    def rank(name: str) -> tuple[bool, ...]:
        # Data may have flag values too, for land or cloud, but plainer candidates go first.
        field, flagged = candidates[name], _is_flag(candidates[name].variable)
        classes = (flagged or names_quality(name)) and not _measures(field.variable)
        return classes, field.ndim < 2, not time_dim(field), flagged

    best = min(map(rank, candidates), default=None)
    return [name for name in candidates if rank(name) == best]


def time_dim(variable: xr.DataArray) -> str | None:
    """The axis along which a variable's dates run."""
    dated = [c.dims[0] for c in variable.coords.values() if c.ndim == 1 and _is_date(c.variable)]
    named = [dim for dim in variable.dims if is_time_name(dim)]
    return next(map(str, [dim for dim in named if dim in dated] + named + dated), None)


def unpacked_coordinate(coord: xr.Variable) -> Array:
    """A coordinate's numbers, with NaN where none was written."""
    # Ranges on coordinates are often wrong, such as -180 to 180 on longitudes up to 360.
    storage = {k: v for k, v in coord.attrs.items() if not str(k).startswith("valid_")}
    unwritten = [NEVER_WRITTEN, _NEVER_WRITTEN_INTEGER]
    return unpack(coord.to_numpy().ravel(), storage, unwritten).reshape(coord.shape)


def coordinates(variable: xr.DataArray) -> dict[Any, xr.Variable]:
    """A variable's coordinates, loaded and unpacked, with station names as an axis' labels."""
    coords = {}
    for name, coord in variable.coords.items():
        values = coord.to_numpy()
        if values.dtype.kind == "S":
            values = np.char.strip(np.char.decode(values, "utf-8", "backslashreplace"))
        elif values.dtype.kind == "f" or {"scale_factor", "add_offset"} & set(coord.attrs):
            values = unpacked_coordinate(coord.variable)
        coords[name] = xr.Variable(coord.dims, values, computed_attrs(coord.attrs))
    for coord in list(coords.values()):
        names = coord.dtype.kind in "OUT" or coord.attrs.get("cf_role") == "timeseries_id"
        if names and coord.ndim == 1 and len(set(coord.to_numpy())) == coord.size:
            coords.setdefault(coord.dims[0], coord)
    return coords


def grid_mappings(dataset: xr.Dataset, variable: xr.DataArray) -> dict[str, xr.Variable]:
    """The map projections that a variable refers to, as coordinates."""
    names = str(variable.attrs.get("grid_mapping", "")).replace(":", " ").split()
    return {
        name: xr.Variable((), np.int32(0), computed_attrs(dataset.variables[name].attrs))
        for name in names
        if name in dataset.variables and name not in variable.coords
    }


def implied_gaps(variable: xr.Variable) -> dict[str, Any]:
    """Attributes that declare the gaps which a variable of data leaves unsaid."""
    attrs, codes = variable.attrs, []
    if _measures(variable):  # its flag values stand for land, cloud and the like
        codes += [code for code in np.ravel(attrs.get("flag_values", ())) if code]
    fill = default_fill(variable.dtype, attrs)
    codes += [] if fill is None else [fill]
    return {"implied_gaps": codes} if codes else {}


def flag_attrs(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """A flag's attributes, less any code for a gap that is also one of its values, as 0 is."""
    values = [0, *np.ravel(attrs.get("flag_values", ()))]
    codes = ("_FillValue", "missing_value")
    return {k: v for k, v in attrs.items() if k not in codes or np.ravel(v)[0] not in values}


def quality_rules(dataset: xr.Dataset, name: str) -> list[str]:
    """A rule to try for each flag of quality that has a value for every cell of a variable."""
    data = dataset.variables[name]
    linked = str(data.attrs.get("ancillary_variables", "")).split()
    flags = {
        str(other): flag
        for other, flag in dataset.variables.items()
        if other != name
        and not str(other).endswith(RESULT_SUFFIXES)
        and flag.dtype.kind in "iuf"
        and set(flag.dims) == set(data.dims)
        and (names_quality(str(other)) or (other in linked and _is_flag(flag)))
        and (flag.dtype.kind != "f" or not _measures(flag))  # qc may be cloud water
    }
    chosen = [other for other in flags if other in linked] or flags
    return [likely_rule(other, flags[other].attrs) for other in chosen]


def _is_flag(variable: xr.Variable) -> bool:
    return any(str(key).startswith("flag_") for key in variable.attrs)


def _measures(variable: xr.Variable) -> bool:
    """Whether a variable holds quantities, as opposed to classes."""
    return "scale_factor" in variable.attrs or str(variable.attrs.get("units", "")) not in ("", "1")


def _is_plane(name: object, variable: xr.Variable) -> bool:
    return is_plane(str(name).lower().removeprefix("station_"), variable)


def _is_date(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "iuf" and holds_dates(variable)


def undeclared_coordinates(dataset: xr.Dataset) -> list[str]:
    """Positions, times and station names that the file lists among its data."""
    found, station_dims = [], set()
    for name, variable in dataset.variables.items():
        bearing = any(is_bearing(which, name, variable) for which in BEARINGS)
        if bearing and not _HELPER.fullmatch(str(name).lower()):
            found.append(str(name))
        located = bearing or _is_plane(name, variable)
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
            station and (named or _is_plane(name, variable) or is_elevation(name, variable))
        ):
            found.append(str(name))
    return found
