"""The grid of an archive, from its own labels and the coordinates that the user adds."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import (
    LARGEST_LATITUDE,
    Labels,
    computed_attrs,
    is_bearing,
    is_elevation,
    listing,
)
from corrkernel._archive.matching import BEARINGS, find_labels
from corrkernel._archive.times import holds_dates
from corrkernel._archive.values import equals_any
from corrkernel._base.warning import warn

_UNKNOWN_ELEVATIONS = (-999.0, -999.9, -9999.0)  # as lists of stations write them


def grid_of(labels: Labels, signal_dim: str | None, coords: Any = None) -> Grid:
    """The grid of the archive that has these labels."""
    sizes = {dim: length for dim, length in labels.sizes.items() if dim != signal_dim}
    own = {}
    for name, coord in labels.coords.items():
        if signal_dim not in coord.dims:
            if coord.ndim or not holds_dates(coord):
                own[name] = coord
        elif coord.ndim > 1 and any(is_bearing(which, name, coord) for which in BEARINGS):
            # A station that starts late has no position at first.
            own[name] = coord.reduce(np.fmax.reduce, signal_dim, keep_attrs=True)
            if ((coord != own[name]) & np.isfinite(coord)).any():
                raise ValueError(
                    f"{name!r} changes along {signal_dim!r}, but all signals must have the same "
                    "sites. Bring them onto one grid."
                )
        elif coord.ndim > 1 and coord.dtype.kind in "iuf" and is_elevation(name, coord):
            # Joining files repeats it at every step. A station that was moved has its usual height.
            with warnings.catch_warnings(action="ignore"):  # about stations that have none
                own[name] = coord.reduce(np.nanmedian, signal_dim, keep_attrs=True)
        elif coord.ndim > 1 and holds_dates(coord) and labels.time_coord(signal_dim) is None:
            warn(
                f"Each site has times of its own in {name!r}, but the signals are aligned by their "
                f"place along {signal_dim!r}. `corrkernel.read` aligns CF time series by time."
            )
    grid = Grid(
        "array" if labels.kind == "masked" else labels.kind,
        tuple(sizes),
        tuple(sizes.values()),
        own,
        {dim: index for dim, index in labels.indexes.items() if dim != signal_dim},
        labels.name,
        computed_attrs(labels.attrs),
    )
    for dim in grid.dims:
        if dim in own and (repeated := pd.Index(own[dim].to_numpy()).duplicated()).any():
            thing = "column names" if grid.kind == "DataFrame" else f"labels along {dim!r}"
            raise ValueError(
                f"Duplicate {thing} in the archive: {listing(own[dim].to_numpy()[repeated])}. "
                "Rename or drop them."
            )
    if coords is not None:
        grid = with_coords(grid, coords)
    grid = replace(grid, coords={n: _measured(n, coord) for n, coord in grid.coords.items()})
    latitudes = grid.latitudes()
    if latitudes is not None and (np.abs(latitudes) > LARGEST_LATITUDE).any():
        raise ValueError(
            f"Latitudes must be degrees from -90 to 90, but {grid.bearing('lat')!r} reaches "
            f"{np.nanmax(np.abs(latitudes)):g}. Are latitude and longitude swapped?"
        )
    return grid


def _measured(name: str, coord: xr.Variable) -> xr.Variable:
    """A latitude, longitude or elevation as numbers, even if given as text. Others are kept."""
    as_numbers = xr.Variable((), 0.0, coord.attrs)
    elevation = is_elevation(name, coord)
    measures = elevation or any(is_bearing(which, name, as_numbers) for which in BEARINGS)
    if not measures or name in coord.dims or not coord.ndim or coord.dtype.kind not in "iufOUST":
        return coord
    given = coord.to_numpy().ravel()
    numbers = given
    if given.dtype.kind not in "iuf":
        numbers = pd.to_numeric(given.astype(str), errors="coerce").astype(np.float64)
        if np.isnan(numbers).all():
            warn(
                f"The coordinate {name!r} is not used, since it holds no numbers: "
                f"{listing(given, 3)}. Give plain numbers, without units."
            )
            return coord
    if elevation and coord.ndim == 1:
        unknown = np.isnan(numbers) | equals_any(numbers, _UNKNOWN_ELEVATIONS)
        if unknown.any():
            numbers = np.where(unknown, np.nan, numbers)
            outcome = "It is not used" if unknown.all() else "They get the median of the others"
            warn(
                f"{unknown.sum():,} of {unknown.size:,} sites have no number for {name!r}, but "
                f"{listing(pd.unique(given[unknown]), 3)}. {outcome}."
            )
    return coord.copy(data=numbers.reshape(coord.shape))


def with_coords(grid: Grid, coords: Any) -> Grid:
    """Add a mapping of arrays that broadcast to the grid, or a table with a row per site."""
    if isinstance(coords, pd.DataFrame):
        added = _from_table(grid, coords)
    elif isinstance(coords, Mapping):
        added = {str(name): _from_array(grid, str(name), value) for name, value in coords.items()}
    else:
        raise ValueError("coords must map names to arrays, or be a table with a row per site.")
    if clash := [name for name in added if name in grid.indexes]:
        raise ValueError(f"The name {clash[0]!r} is taken by the columns. Rename that coordinate.")
    bare = [dim for dim in grid.long_dims if not any(dim in c.dims for c in added.values())]
    for dim in grid.long_dims:
        names = [name for name, coord in added.items() if coord.dims == (dim,)]
        if len(names) > 1 and any(grid.sizes[other] == grid.sizes[dim] for other in bare):
            raise ValueError(
                f"The coordinates {listing(names)} could each run along either axis of the shape "
                f"{grid.shape}. Give the one for the rows as a column, as in {names[0]}[:, None]."
            )
    grid = replace(grid, coords=grid.coords | added)
    return _with_named_axes(grid) if grid.kind == "array" else grid


def _with_named_axes(grid: Grid) -> Grid:
    """Name each axis after its only coordinate, so that labelled input can be matched to it."""
    names: dict[Any, str] = {}
    for dim in grid.dims:
        along = [name for name, coord in grid.coords.items() if coord.dims == (dim,)]
        names[dim] = along[0] if len(along) == 1 else dim
    coords = {
        name: xr.Variable([names[dim] for dim in coord.dims], coord.data, coord.attrs)
        for name, coord in grid.coords.items()
    }
    return replace(grid, dims=tuple(names.values()), coords=coords)


def _from_array(grid: Grid, name: str, value: Any) -> xr.Variable:
    named = len(grid.long_dims) == 1 and grid.long_dims[0] in grid.coords
    counted = isinstance(getattr(value, "index", None), pd.RangeIndex)
    if isinstance(value, pd.Series | Mapping) and (grid.indexes or (named and not counted)):
        return _from_table(grid, pd.DataFrame({name: value}))[name]
    if isinstance(value, xr.DataArray) and grid.kind == "DataArray":
        flat = grid.flatten(value, f"coordinate {name!r}")
        return xr.Variable(grid.dims, flat.reshape(grid.shape), value.attrs)
    values = np.array(value)
    fitting = [dim for dim, length in grid.sizes.items() if (length,) == values.shape]
    if len(fitting) == 1:
        return xr.Variable(fitting, values)
    try:
        np.broadcast_to(values, grid.shape)
    except ValueError:
        raise ValueError(
            f"The coordinate {name!r} has the shape {values.shape}, which does not broadcast to "
            f"the grid's {grid.shape}."
        ) from None
    dims = grid.dims[len(grid.dims) - values.ndim :]
    return xr.Variable(
        [d for d, n in zip(dims, values.shape, strict=True) if n != 1], values.squeeze()
    )


def _from_table(grid: Grid, table: pd.DataFrame) -> dict[str, xr.Variable]:
    if len(grid.long_dims) != 1:
        raise ValueError(
            f"A table of coordinates suits a list of stations, not the grid {grid.summary()}."
        )
    (dim,) = grid.long_dims
    if dim in grid.coords:
        table = rows_for(grid.coords[dim].to_numpy(), table)
    elif len(table) != grid.size:
        raise ValueError(f"There are {grid.size} sites, but {len(table)} rows of coordinates.")
    coords = {str(name): xr.Variable(dim, np.array(column)) for name, column in table.items()}
    if not any(pd.to_numeric(cells, errors="coerce").notna().any() for _, cells in table.items()):
        raise ValueError("The coordinates hold no column of numbers, such as lat and lon.")
    return coords


def rows_for(names: Any, table: pd.DataFrame, or_in_order: bool = False) -> pd.DataFrame:
    """The row of each named site. The names are the table's index or one of its columns.

    With `or_in_order`, a table that names none of the sites is taken as it is.
    """
    keys = [key for key in table.columns if table[key].dtype.kind != "f"]
    options = [table.set_index(key) for key in keys]
    # Row numbers are the last resort, since stations may be numbered too, in another order.
    options.insert(len(options) if isinstance(table.index, pd.RangeIndex) else 0, table)
    matches = [find_labels(names.astype(object), option.index.to_numpy()) for option in options]
    best = int(np.argmax([(found >= 0).sum() for found in matches]))
    if or_in_order and (matches[best] < 0).all():
        return table
    table, found = options[best], matches[best]
    if (found < 0).any():
        raise ValueError(
            f"The coordinates have no row for {listing(names[found < 0])}; their rows are "
            f"{listing(list(table.index))}. Add those sites, or drop them from the data."
        )
    distinct = table[~table.reset_index(allow_duplicates=True).duplicated().to_numpy()].index
    if twice := [name for name in distinct[distinct.duplicated()] if name in table.index[found]]:
        raise ValueError(f"The coordinates give two places for {listing(twice)}. Keep one.")
    return table.iloc[found]
