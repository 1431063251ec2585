"""The labels of an array, a DataArray or a pandas object, apart from its values."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.times import holds_dates, is_time, is_time_name
from corrkernel._base.arrays import Array, Floats

Kind = Literal["array", "masked", "DataArray", "DataFrame", "Series"]
Bearing = Literal["lat", "lon"]

ROWS, COLUMNS = "signal", "site"
LARGEST_LATITUDE = 90.001  # a pole, with room for rounding

# True of the numbers as they were stored, and false of any that are computed from them.
STORAGE_ATTRIBUTES = frozenset({
    "_FillValue", "_Unsigned", "actual_range", "add_offset", "missing_value", "scale_factor",
    "unpacked_valid_range", "valid_max", "valid_min", "valid_range",
})  # fmt: skip

_NAMES = {
    "lat": r"(nav_|(station|site|dec)[_ ]?|x|c|geo)?lat(itude)?s?"
    r"(_rho|_?\d|cell|_?deg(rees)?|_dd|_va| ?[(\[].*)?",
    "lon": r"(nav_|(station|site|dec)[_ ]?|x|c|geo)?(lon|long|lng|longitude)s?"
    r"(_rho|_?\d|cell|_?deg(rees)?|_dd|_va| ?[(\[].*)?",
}
_UNITS = {"lat": r"degrees?[ _]?n(orth)?", "lon": r"degrees?[ _]?e(ast)?"}
_STANDARD_NAMES = {"lat": "latitude", "lon": "longitude"}
_ELEVATION = re.compile(
    r"((station|site|stn|surface|ground|geo)[_ .]?)?"
    r"(z|elev(ation)?|alt(itude)?|height|hgh?t|orog(raphy)?|m?asl)"
    r"([_ .]?(m|ft|km|met(er|re)s|feet|m?a?[sm]s?l|above.*))?( ?[(\[].*)?",
    re.IGNORECASE,
)
_NUMBERS = xr.Variable((), 0.0)  # stands for a column of which only the name is known


def is_bearing(which: Bearing, name: object, variable: xr.Variable = _NUMBERS) -> bool:
    """True if the name, units or standard name say that this is a latitude, or a longitude."""
    return variable.dtype.kind in "iuf" and bool(
        re.fullmatch(_NAMES[which], str(name), re.IGNORECASE)
        or re.fullmatch(_UNITS[which], str(variable.attrs.get("units")), re.IGNORECASE)
        or variable.attrs.get("standard_name") == _STANDARD_NAMES[which]
    )


def is_elevation(name: object, variable: xr.Variable = _NUMBERS) -> bool:
    """True if the name or the attributes say that this is a height."""
    names = (name, variable.attrs.get("standard_name"), variable.attrs.get("long_name"))
    return variable.attrs.get("axis") == "Z" or any(_ELEVATION.fullmatch(str(n)) for n in names)


@dataclass(frozen=True, eq=False)
class Labels:
    """All that it takes to turn a plain array of `shape` into the kind of object that came in.

    `indexes` keeps the pandas indexes that a plain coordinate cannot stand for.
    """

    kind: Kind
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: dict[str, xr.Variable] = field(default_factory=dict)
    indexes: dict[str, Any] = field(default_factory=dict)
    name: Hashable = None
    attrs: dict[Any, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def long_dims(self) -> list[str]:
        """The axes whose length is not one."""
        return [dim for dim, length in self.sizes.items() if length != 1]

    @property
    def units(self) -> str | None:
        return str(self.attrs.get("units", "")).strip() or None

    def bearing(self, which: Bearing) -> str | None:
        """The name of the latitude or longitude coordinate: of several, the most detailed."""
        found = [name for name, coord in self.coords.items() if is_bearing(which, name, coord)]
        return max(found, key=lambda name: self.coords[name].size, default=None)

    def bearing_axis(self, which: Bearing) -> str | None:
        """The axis along which only latitude, or only longitude, changes."""
        own, other = self.bearing(which), self.bearing("lon" if which == "lat" else "lat")
        if own is None or self.coords[own].ndim != 1:
            return None
        dim = str(self.coords[own].dims[0])
        return None if other and dim in self.coords[other].dims else dim

    def degrees(self, name: str) -> xr.Variable:
        """A latitude or longitude in degrees, which some meshes store in radians."""
        coord = self.coords[name].to_base_variable().astype(np.float64)
        return coord * (180 / np.pi) if str(coord.attrs.get("units")).startswith("rad") else coord

    def time_coord(self, dim: str | None) -> xr.Variable | None:
        """The times along `dim`, or with None the time of a lone signal."""
        found = [
            (not holds_dates(coord), name != dim, coord.attrs.get("standard_name") != "time", name)
            for name, coord in self.coords.items()
            if coord.dims == ((dim,) if dim else ())
            and is_time(self.title(name), coord)
            and (name == dim or holds_dates(coord) or str(name).lower() == "time")
        ]
        return self.coords[min(found)[-1]] if found else None

    def is_time_axis(self, dim: str) -> bool:
        return is_time_name(self.title(dim)) or self.time_coord(dim) is not None

    def title(self, name: str) -> str:
        """What the user calls an axis or coordinate."""
        title = self.indexes[name].name if name in self.indexes else None
        return name if title is None else str(title)

    def spread(self, coord: xr.Variable, dims: list[str] | None = None) -> Array:
        """A coordinate's value at every cell of `dims` (by default all), flat in C order."""
        sizes = {dim: self.sizes[dim] for dim in (self.dims if dims is None else dims)}
        spread = coord.to_base_variable().set_dims(sizes)  # type: ignore[no-untyped-call]
        return np.asarray(spread).flatten()

    def flat_degrees(self, which: Bearing, dims: list[str] | None = None) -> Floats | None:
        name = self.bearing(which)
        if name is None or not set(self.coords[name].dims) <= set(dims or self.dims):
            return None
        return self.spread(self.degrees(name), dims)

    def summary(self) -> str:
        """The axes with their lengths and ends, for messages."""
        parts = []
        for dim, length in self.sizes.items():
            part = f"{self.title(dim)}: {length}"
            if dim in self.coords and length:
                ends = self.coords[dim].to_numpy()[[0, -1]]
                first, last = (f"{end:g}" if ends.dtype.kind == "f" else end for end in ends)
                part += f" from {first} to {last}"
            parts.append(part)
        return f"({', '.join(parts)})" if self.coords or self.kind != "array" else str(self.shape)

    def attach(self, values: Array, lead: str | None = None) -> Any:
        """Label `values`, which have this shape, after one more axis if `lead` names it."""
        if self.kind == "array":
            return values
        if self.kind == "masked":
            return np.ma.masked_invalid(values, copy=False)
        while lead in self.dims or lead in self.coords:
            lead = f"{lead}_"
        if self.kind == "DataArray":
            return self._data_array(values, (lead, *self.dims) if lead else self.dims)
        axes = [self.indexes[dim] for dim in self.dims]
        if lead:
            axes.insert(0, pd.RangeIndex(len(values), name=lead))
        if not axes:
            return values[()]
        if len(axes) == 1:
            return pd.Series(values, axes[0], name=self.name)
        if len(axes) == 2:
            return pd.DataFrame(values, *axes)
        return pd.concat([pd.DataFrame(v, *axes[1:]) for v in values], keys=axes[0], names=[lead])

    def _data_array(self, values: Array, dims: tuple[str, ...]) -> xr.DataArray:
        levels = {name for dim, index in self.indexes.items() for name in (dim, *index.names)}
        coords = {name: coord for name, coord in self.coords.items() if name not in levels}
        result = xr.DataArray(values, coords, dims, self.name, computed_attrs(self.attrs))
        for dim, index in self.indexes.items():
            result = result.assign_coords(xr.Coordinates.from_pandas_multiindex(index, dim))
        return result

    def content(self) -> dict[str, Any]:
        """The fields, without the coordinates that `indexes` repeats."""
        coords = {name: coord for name, coord in self.coords.items() if name not in self.indexes}
        # These names are in model and code files, so no field may be renamed.
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"coords": coords}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        repeated = {dim: index_coordinate(dim, index) for dim, index in content["indexes"].items()}
        return cls(**content | {"coords": repeated | content["coords"]})


def computed_attrs(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """The attributes that stay true once values are unpacked."""
    return {key: value for key, value in attrs.items() if key not in STORAGE_ATTRIBUTES}


def as_data(data: Any, what: str) -> Any:
    """`data` as an array, DataArray, DataFrame or Series. Lazy values stay lazy."""
    if isinstance(data, xr.Dataset):
        raise ValueError(
            f"The {what} is a Dataset with the variables {listing(list(data.data_vars))}. "
            "Choose one, as in dataset[name]."
        )
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise ValueError(
            f"The {what} must be data, not the name {data!r}. Open the file with xarray or "
            "pandas, or use the corrkernel command."
        )
    if isinstance(data, xr.DataArray | pd.DataFrame | pd.Series) or hasattr(data, "dask"):
        return data
    try:
        if isinstance(data, list | tuple) and any(np.ma.isMaskedArray(part) for part in data):
            return np.ma.stack(data)
        array = np.asanyarray(data)
    except ValueError as error:
        raise ValueError(f"The parts of the {what} differ in shape. Align them first.") from error
    return array if np.ma.isMaskedArray(array) else np.asarray(array)


def labels_of(data: Any) -> Labels:
    """The labels of what `as_data` returned."""
    if isinstance(data, xr.DataArray):
        coords = {
            str(name): coord.variable.to_base_variable().compute().copy()
            for name, coord in data.coords.items()
        }
        stacked = {
            str(dim): index
            for dim, index in data.indexes.items()
            if dim in data.dims and isinstance(index, pd.MultiIndex)
        }
        dims = tuple(map(str, data.dims))
        return Labels("DataArray", dims, data.shape, coords, stacked, data.name, dict(data.attrs))
    if isinstance(data, pd.DataFrame | pd.Series):
        lone = data.ndim == 1
        indexes = dict(zip((COLUMNS,) if lone else (ROWS, COLUMNS), data.axes, strict=True))
        coords = {dim: index_coordinate(dim, index) for dim, index in indexes.items()}
        kind: Kind = "Series" if lone else "DataFrame"
        name = data.name if lone else None
        return Labels(kind, tuple(indexes), data.shape, coords, indexes, name, dict(data.attrs))
    dims = tuple(f"dim_{axis}" for axis in range(data.ndim))
    return Labels("masked" if np.ma.isMaskedArray(data) else "array", dims, data.shape)


def listing(items: Any, most: int = 6) -> str:
    """The first few items, quoted, for messages."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items[:most]]
    return ", ".join(shown) + (f" and {len(items) - most} more" if len(items) > most else "")


def plain(name: object) -> str:
    """A column's name without letter case, or units in brackets."""
    return re.sub(r"\s*[(\[].*", "", str(name)).strip().lower()


def natural_key(name: object) -> tuple[list[Any], str]:
    """Sorts s2 before s10, in any letter case."""
    pieces = re.split(r"(\d+)", str(name).lower())
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], str(name)


def index_coordinate(dim: str, index: Any) -> xr.Variable:
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    return xr.Variable(dim, index.to_numpy())
