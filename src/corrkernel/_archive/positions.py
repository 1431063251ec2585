"""Where the sites are, in the space in which the kernel measures distance.

The positions of labelled data follow from the labels alone: they do not depend on the order of the
axes, of the coordinates or of the sites, nor on the convention for longitudes.
"""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import Labels, is_elevation, natural_key
from corrkernel._archive.matching import BEARINGS, label_number, on_sphere
from corrkernel._base.arrays import Array, Floats, Ints

_PLANE = re.compile(r"[xyz]c?|easting|northing|projection_[xy]_coordinate", re.IGNORECASE)
_NOT_A_PLACE = re.compile(r"(.*[_ ])?(id|index|number|no|code|mask|area|weights?)|wmo", re.I)
_LONGITUDE_DECIMALS = 9  # a tenth of a millimetre: enough to undo the rounding of adding 360


def site_positions(grid: Labels) -> tuple[Floats, Ints]:
    """Positions (size, D), and for each column the group with which it shares a length scale.

    Latitude and longitude come first, as x, y and z in km, in the groups 0, 0 and 1. Every other
    coordinate or axis is a group of its own. These are sorted by name, except in a plain array.
    """
    globe = [_without_gaps(column) for column in on_globe(grid)]
    columns = [*globe, *named_positions(grid).values()] or [np.zeros(grid.size)]
    groups = np.arange(len(columns))
    return np.column_stack(columns), np.maximum(groups - 1, 0) if globe else groups


def named_positions(grid: Labels) -> dict[str, Floats]:
    """The columns of `site_positions` after those of the globe, by their coordinate or axis."""
    bearings = [name for b in BEARINGS if (name := grid.bearing(b))] if on_globe(grid) else []
    placed: set[Hashable] = {dim for name in bearings for dim in grid.coords[name].dims}
    others: dict[str, Floats] = {}
    for name, coord in grid.coords.items():
        if name in bearings or not _is_place(grid, name, bearings):
            continue
        values = grid.spread(coord).astype(np.float64)
        known = values[np.isfinite(values)]
        if known.size and np.ptp(known) > 0:
            others[name] = _without_gaps(values)
            # A map of heights adds to the axes of the map. It cannot stand in for them.
            if coord.ndim == 1 or not is_elevation(name, coord):
                placed.update(coord.dims)
    for dim in grid.long_dims:
        if dim not in placed:
            others[dim] = grid.spread(xr.Variable(dim, _along(grid, dim)))
    names = list(others) if grid.kind == "array" else sorted(others, key=natural_key)
    return {name: others[name] for name in names}


def is_plane(name: object, coord: xr.Variable | None = None) -> bool:
    """Whether a coordinate is Cartesian, as those of a flat map are, and not an elevation."""
    names = str(name), str(None if coord is None else coord.attrs.get("standard_name"))
    return any(map(_PLANE.fullmatch, names)) and not is_elevation(name)


def on_globe(grid: Labels) -> list[Floats]:
    """The columns x, y and z, or none. Longitudes without a latitude lie on the equator."""
    lat, lon = grid.flat_degrees("lat"), grid.flat_degrees("lon")
    coords = [grid.coords[name] for which in BEARINGS if (name := grid.bearing(which))]
    if lon is None or all(coord.size == 1 for coord in coords):
        return []
    # A longitude west of Greenwich has more digits in float32 than the same one near 360.
    precision = np.float32 if coords[-1].dtype == np.float32 else np.float64
    east = (lon % 360).astype(precision).astype(np.float64).round(_LONGITUDE_DECIMALS) % 360
    points = on_sphere(np.zeros_like(east) if lat is None else lat, east)
    return list(points.T)


def _is_place(grid: Labels, name: str, bearings: list[str]) -> bool:
    """Whether a coordinate that is not an axis says where a site is."""
    coord = grid.coords[name]
    if name in grid.dims or coord.dtype.kind not in "iuf":
        return False
    if is_elevation(name, coord):
        return True
    if _NOT_A_PLACE.fullmatch(name):
        return False
    along = [grid.coords[bearing].dims for bearing in bearings]
    of_stations = coord.ndim == 1 and along == [coord.dims, coord.dims]
    if grid.kind == "array" or len(grid.long_dims) == 1 or of_stations:
        return True
    return not bearings and is_plane(name, coord)


def _along(grid: Labels, dim: str) -> Floats:
    """Positions along one axis: its labels if they are measurements, else their ranks."""
    if dim not in grid.coords:
        return np.arange(grid.sizes[dim], dtype=np.float64)
    labels = grid.coords[dim].to_numpy()
    if labels.dtype.kind in "iuf" and np.isfinite(labels).all():
        return labels.astype(np.float64)
    numbers = np.array([label_number(label) for label in labels], np.float64)
    named = np.isnan(numbers)
    identifiers = any(re.match(r"0\d", str(label)) for label in labels)  # such as 001001
    if identifiers or named.mean() >= 0.5:
        return _ranks(labels)
    # A few named columns beside a spectrum are near neither it nor each other.
    span = np.ptp(numbers[~named]) or 1.0
    numbers[named] = numbers[~named].max() + span * (1 + _ranks(labels[named]))
    return numbers


def _ranks(labels: Array) -> Floats:
    """Each label's place in sorted order, in which s2 comes before s10."""
    keys: Any = labels if labels.dtype.kind in "fMm" else [natural_key(label) for label in labels]
    order = sorted(range(len(labels)), key=keys.__getitem__)
    return np.argsort(order).astype(np.float64)


def _without_gaps(values: Floats) -> Floats:
    """Give the median to sites that lack a value, such as those off a satellite's disc."""
    known = np.isfinite(values)
    return np.where(known, values, np.median(values[known]) if known.any() else 0.0)
