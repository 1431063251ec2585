"""Places that an archive lacks: their labels, and where they lie among its sites."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.coordinates import grid_of
from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import (
    COLUMNS,
    Labels,
    is_bearing,
    is_elevation,
    labels_of,
    listing,
    plain,
)
from corrkernel._archive.layout import Layout
from corrkernel._archive.matching import BEARINGS, on_sphere
from corrkernel._archive.points import column_numbers, valid_degrees
from corrkernel._archive.positions import is_plane, named_positions, on_globe
from corrkernel._archive.references import grid_mapping, is_map_axis, map_scale
from corrkernel._archive.station_names import names_a_station
from corrkernel._archive.times import holds_dates
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.warning import warn

PLACE = "place"
# Before tuning, a coordinate such as height is scaled to this share of the map's spread.
_OFF_THE_MAP = 0.25
# Attributes that describe the archive's own sites, and would be false of others.
_OF_THE_GRID = ("grid_mapping", "coordinates", "cell_measures", "ancillary_variables", "depth")


class Places(NamedTuple):
    """Some places, in the space of `Grid.positions` of an archive."""

    grid: Grid  # their own labels
    inside: Bools  # (grid.size,): those that have a position
    columns: Ints  # those of the archive's positions that the places have too
    positions: Floats  # (places inside, columns)
    on_map: Bools  # (columns,): false for a height, or anything else that is in other units

    def beside(self, sites: Floats, groups: Ints) -> tuple[Floats, Floats, Ints]:
        """The archive's positions and these, in comparable units, and the groups of the columns."""
        known = sites[:, self.columns]
        centre, spread = known.mean(axis=0), known.std(axis=0)
        extent = np.linalg.norm(spread[self.on_map]) or 1.0
        units = np.where(self.on_map, extent, np.where(spread > 0, spread, np.inf) / _OFF_THE_MAP)
        # The globe's x, y and z do not run along the ground, so they share one length scale.
        round_map = self.on_map & (self.on_map.sum() == 3)
        own = np.unique(np.where(round_map, 0, groups[self.columns]), return_inverse=True)[1]
        return (known - centre) / units, (self.positions - centre) / units, own


def places_of(given: Any, grid: Grid, what: str) -> Places:
    """A table with a row for each place, or the grid of a DataArray or a Dataset."""
    own = _coordinates(grid)
    if not on_globe(grid) and not own:
        raise ValueError(
            f"The sites {grid.summary()} have no positions, so nothing is known of places between "
            "them. Give them coordinates such as lat and lon, with coords= or --coords."
        )
    if isinstance(given, xr.DataArray | xr.Dataset):
        places = _of_grid(given, grid)
    elif isinstance(given, pd.DataFrame | Mapping):
        places = _of_table(given, grid, what)
    else:
        raise ValueError(
            f"The {what} must be a DataFrame with a row for each place, or a DataArray or Dataset "
            f"on the grid that is wanted, not {type(given).__name__}."
        )
    degrees = _degrees(places) if (globe := len(on_globe(grid))) else None
    found = {} if degrees is None else dict(enumerate(on_sphere(*degrees).T))
    on_map, lacking = list(found), ["lat", "lon"] * bool(globe and not found)
    for column, name in enumerate(named_positions(grid), globe):
        if name in own and (twin := _twin(name, grid, places)):
            found[column] = places.spread(places.coords[twin]).astype(np.float64)
            on_map += [column] * (degrees is None and is_plane(name, grid.coords[name]))
        else:
            lacking.append(grid.title(name))
    # A grid's axes and the two directions of a map are needed. A height can be done without.
    needed = [
        n for n in lacking if n in map(grid.title, grid.dims) or (is_plane(n) and not degrees)
    ]
    if needed or not (on_map or (found and not globe)):
        raise ValueError(
            f"The {what} lack the coordinates {listing(lacking)}, which say where the sites are. "
            f"They have {listing([places.title(name) for name in places.coords], 12)}."
        )
    if lacking := [name for name in lacking if name not in BEARINGS]:
        warn(
            f"The {what} have no {listing(lacking)}, which the sites have, so it is not used. "
            "Estimates may be better with it."
        )
    positions, columns = np.column_stack(list(found.values())), np.array(list(found))
    inside = np.asarray(np.isfinite(positions).all(axis=1))
    if not inside.any() or (len(places.dims) == 1 and not inside.all()):
        raise ValueError(
            f"Some of the {what} lack a coordinate, the first being "
            f"{places.describe(inside.argmin()).to_dict('records')[0]}. Complete or remove them."
        )
    return Places(
        places, inside, columns, positions[inside], np.isin(columns, on_map or columns[0])
    )


def layout_at(layout: Layout, places: Grid) -> Layout:
    """The layout of the same signals at the places, of the input's kind if that can hold them."""
    labels, dim = layout.labels, layout.signal_dim
    signals = {
        name: coord
        for name, coord in labels.coords.items()
        if coord.dims == (dim,) or (not coord.ndim and holds_dates(coord))
    }
    kind, indexes = labels.kind, {name: i for name, i in labels.indexes.items() if name == dim}
    if kind == "DataFrame" and len(places.dims) == 1:
        (axis,) = places.dims
        title = None if axis == COLUMNS else axis
        indexes[axis] = pd.Index(places.coords[axis].to_numpy(), name=title)
    elif kind == "DataFrame":  # which cannot hold a grid
        rows, dim = signals[str(dim)].data, "signal" if layout.times is None else "time"
        kind, indexes, signals = "DataArray", {}, {dim: xr.Variable(dim, rows)}
    if dim in (*places.dims, *places.coords):
        raise ValueError(f"{dim!r} names the axis of the signals. Rename or drop it in the places.")
    steps = {} if dim is None else {dim: layout.n_signals}
    last = labels.kind == "DataArray" and layout.signal_axis
    sizes = places.sizes | steps if last else steps | places.sizes
    attrs = {key: value for key, value in labels.attrs.items() if key not in _OF_THE_GRID}
    if mapping := grid_mapping(places.coords):
        attrs["grid_mapping"] = mapping
    shape, coords = tuple(sizes.values()), places.coords | signals
    labels = Labels(kind, tuple(sizes), shape, coords, indexes, labels.name, attrs)
    grid = replace(places, name=layout.grid.name, attrs=attrs)
    return replace(layout, labels=labels, grid=grid, signal_dim=dim, sites=None)


def _of_table(given: Any, grid: Grid, what: str) -> Grid:
    """The places lie along an axis that is named like that of the stations."""
    try:
        table = pd.DataFrame(
            {n: np.atleast_1d(c) for n, c in given.items()} if isinstance(given, Mapping) else given
        )
    except ValueError as error:
        raise ValueError(
            f"The columns of the {what} must be lists of one length. For a grid, pass "
            "xarray.Dataset(coords=...)."
        ) from error
    if not len(table) or table.columns.has_duplicates:
        raise ValueError(f"The {what} need a row for each place, and no two columns of one name.")
    if any(_locates(name, grid) for name in table.index.names):
        table = table.reset_index()
    axis = grid.title(grid.long_dims[0]) if len(grid.long_dims) == 1 else PLACE
    axis = PLACE if _locates(axis, grid) or axis.startswith("dim_") else axis
    names = [c for c in table.columns if names_a_station(c) or plain(c) in (plain(axis), PLACE)]
    index = table.index.to_flat_index().to_numpy()
    if names and isinstance(table.index, pd.RangeIndex) and table[names[0]].is_unique:
        index = table[names[0]].to_numpy()
    if pd.Index(index).has_duplicates:
        index = np.arange(len(table))
    coords = {axis: xr.Variable(axis, index)}
    for name in table.columns:
        if _locates(name, grid):
            coords[str(name)] = xr.Variable(axis, column_numbers(table, name))
    return grid_of(Labels("DataArray", (axis,), (len(table),), coords), None)


def _of_grid(given: xr.DataArray | xr.Dataset, grid: Grid) -> Grid:
    """The grid of `given`. Its values count only if they are a coordinate, such as elevation."""
    dataset = given if isinstance(given, xr.Dataset) else given.coords.to_dataset()
    if isinstance(given, xr.DataArray) and given.name not in dataset.variables:
        dataset[given.name or "values"] = given.variable
    timed = [d for d in dataset.dims if d in dataset.coords and holds_dates(dataset[d].variable)]
    dataset = dataset.drop_dims([d for d in timed if dataset.sizes[d] > 1]).squeeze(
        [d for d in timed if dataset.sizes[d] == 1], drop=True
    )
    locating = [n for n, v in dataset.variables.items() if _locates(n, grid, v)]
    locating += [
        n
        for n in dataset.dims
        if is_plane(n, dataset[n].variable) and grid_mapping(dataset.variables)
    ]
    dims = [d for d in given.dims if any(d in dataset[name].dims for name in locating)]
    coords = {
        str(name): variable.to_base_variable().compute()
        for name, variable in dataset.variables.items()
        if set(variable.dims) <= set(dims)
        and (name in (*locating, *dims, grid_mapping(dataset.variables)) or variable.ndim == 1)
        and (name in locating or name in dataset.coords or not variable.ndim)
    }
    if not dims:  # one place, or nothing that says where it is
        coords = {n: c.set_dims(PLACE) for n, c in coords.items()}  # type: ignore[no-untyped-call]
    shape = [dataset.sizes[dim] for dim in dims] or [1]
    blank = xr.DataArray(np.broadcast_to(0.0, shape), coords, dims or [PLACE])
    return grid_of(labels_of(blank), None)


def _locates(name: Any, grid: Grid, variable: xr.Variable | None = None) -> bool:
    """Whether a column or a variable of this name is a coordinate of the archive's kind."""
    variable = xr.Variable((), 0.0) if variable is None else variable
    if variable.dtype.kind not in "iuf":
        return False
    if any(is_bearing(which, plain(name), variable) for which in BEARINGS):
        return True
    return any(_same(name, variable, own, grid) for own in _coordinates(grid))


def _coordinates(grid: Grid) -> list[str]:
    """The coordinates beside latitude and longitude that locate the sites, unlike their numbers."""
    names = [n for n in named_positions(grid) if n in grid.coords and not names_a_station(n)]
    return [name for name in names if grid.coords[name].dtype.kind in "iuf"]


def _same(name: Any, variable: xr.Variable, own: str, grid: Grid) -> bool:
    heights = is_elevation(name, variable) and is_elevation(own, grid.coords[own])
    return heights or plain(name) == plain(grid.title(own))


def _twin(own: str, grid: Grid, places: Grid) -> str | None:
    """The coordinate of the places that stands for one of the archive."""
    found = [n for n, c in places.coords.items() if _locates(n, grid, c) and _same(n, c, own, grid)]
    return min(found, key=lambda name: plain(name) != plain(own), default=None)


def _degrees(places: Grid) -> tuple[Floats, Floats] | None:
    """The latitudes and longitudes of the places: their own, or those of their projection."""
    lat, lon = places.latitudes(), places.longitudes()
    if lat is not None and lon is not None:
        return lat, valid_degrees("lon", lon)
    mapping = grid_mapping(places.coords)
    axes = [
        coord
        for letter in "xy"
        for name, coord in places.coords.items()
        if is_map_axis(letter, name, coord.attrs)
    ]
    if not mapping or len(axes) != 2:
        return None
    import pyproj

    crs = pyproj.CRS.from_cf(places.coords[mapping].attrs)
    x, y = (map_scale(axis.attrs) * places.spread(axis) for axis in axes)
    east, north = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
    return north, east
