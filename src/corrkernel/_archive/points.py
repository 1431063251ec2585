"""Where the rows of a table lie on a grid: at a site, between sites, or outside the domain."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import LARGEST_LATITUDE, Bearing, is_bearing, listing, plain
from corrkernel._archive.matching import BEARINGS, find_labels, on_sphere
from corrkernel._archive.positions import is_plane
from corrkernel._archive.station_names import names_a_station
from corrkernel._archive.stencils import Stencil, along_axis, among_points, at_sites, product
from corrkernel._base.arrays import Array, Bools, Floats, Ints

_LONGITUDES = -360, 400  # ocean models count on past 360 to keep a basin in one piece
_SHOWN_PLACES = 3


class Points(NamedTuple):
    """Places on a grid. Those outside the domain have no weights, and −1 as their site."""

    weights: csr_array  # (places, grid.size): interpolation from sites of the domain
    sites: Ints  # the nearest site


def holds_names(column: object, grid: Grid) -> bool:
    """Whether a column of places holds labels, which stay text to the letter."""
    text = [grid.title(name) for name, c in grid.coords.items() if c.dtype.kind not in "iuf"]
    return names_a_station(column) or plain(column) in map(plain, text)


def place_columns(columns: Iterable[Any], grid: Grid) -> list[Any]:
    """Those of a table's columns that could say where a row is."""
    own = {plain(grid.title(name)) for name in (*grid.dims, *grid.coords)} | {"index"}
    return [
        column
        for column in columns
        if plain(column) in own
        or names_a_station(column)
        or any(is_bearing(b, plain(column)) for b in BEARINGS)
    ]


def locate(table: pd.DataFrame, grid: Grid, inside: Bools, what: str) -> Points:
    """Find each row by its station's name, else by its coordinates, else by its flat ``index``."""
    positioned = _by_position(table, grid)
    ways = [way for way in (_by_name(table, grid, bool(positioned)), positioned) if way]
    if not ways and (column := _column(table, "index")) is not None:
        ways = [at_sites(find_labels(table[column].to_numpy(object), np.arange(grid.size)))]
    if not ways:
        wanted = [grid.title(dim) for dim in grid.long_dims]
        if len(wanted) == 1 and wanted[0].startswith("dim_"):
            wanted = ["station"]
        on_globe = ", or 'lat' and 'lon'" if grid.bearing("lat") not in (None, *wanted) else ""
        raise ValueError(
            f"The columns of the {what}, {listing(list(table.columns), 12)}, do not say where each "
            f"row lies on the model's grid {grid.summary()}. Give {listing(wanted)}{on_globe}, or "
            "the flat 'index'."
        )
    rows, nearest = np.arange(len(table)), np.full(len(table), -1)
    matrix = csr_array((len(table), grid.size))
    for sites, weights in ways:
        heaviest = sites[rows, weights.argmax(axis=1)]
        found = (nearest < 0) & weights.any(axis=1) & inside[heaviest]
        nearest[found] = heaviest[found]
        weights = weights * inside[sites] * found[:, None]  # a coast has land at some corners
        row, slot = np.nonzero(weights)
        shares = weights[row, slot] / weights.sum(axis=1)[row]
        matrix = matrix + csr_array((shares, (row, sites[row, slot])), matrix.shape)
    return Points(matrix, nearest)


def places_text(table: pd.DataFrame, grid: Grid) -> str:
    """The first few places of a table, for messages."""
    places = table[place_columns(table.columns, grid)].drop_duplicates()
    shown = [
        "(" + ", ".join(f"{name} {value}" for name, value in place.items()) + ")"
        for place in places[:_SHOWN_PLACES].to_dict("records")
    ]
    more = len(places) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def column_numbers(table: pd.DataFrame, column: Any) -> Floats:
    """A column as numbers, with NaN for gaps."""
    cells = table[column]
    parsed = pd.to_numeric(cells, errors="coerce")
    wrong = (parsed.isna() & cells.notna()).to_numpy() | (cells.dtype.kind in "Mmc")
    if wrong.any():
        raise ValueError(
            f"The column {column!r} must hold numbers, but has {cells[wrong].iloc[0]!r} in row "
            f"{cells.index[wrong][0]}. Correct it; NaN marks a gap."
        )
    return np.asarray(parsed.to_numpy(np.float64, na_value=np.nan))


def _only(found: list[Any]) -> Any:
    if len(found) > 1:
        raise ValueError(f"The columns {listing(found)} mean the same. Keep one of them.")
    return found[0] if found else None


def _column(table: pd.DataFrame, name: str) -> Any:
    return _only([column for column in table.columns if plain(column) == plain(name)])


def _degrees(table: pd.DataFrame, which: Bearing) -> Floats | None:
    column = _only([column for column in table.columns if is_bearing(which, plain(column))])
    return None if column is None else valid_degrees(which, column_numbers(table, column))


def valid_degrees(which: Bearing, degrees: Floats) -> Floats:
    """NaN for a code such as -999, which must not wrap round the globe to a real place."""
    low, high = (-LARGEST_LATITUDE, LARGEST_LATITUDE) if which == "lat" else _LONGITUDES
    return np.where((degrees >= low) & (degrees <= high), degrees, np.nan)


def _labels(grid: Grid, dim: str) -> Array:
    return grid.coords[dim].to_numpy() if dim in grid.coords else np.arange(grid.sizes[dim])


def _by_name(table: pd.DataFrame, grid: Grid, positioned: bool) -> Stencil | None:
    columns = [column for column in table.columns if names_a_station(column)]
    # Beside a station's name, an id may well number the rows.
    columns = [column for column in columns if plain(column) != "id"] or columns
    if len(grid.long_dims) != 1:
        return None
    (dim,) = grid.long_dims
    named = [name for name, c in grid.coords.items() if c.dims == (dim,) and c.dtype.kind in "OUST"]
    named += [name for name in grid.coords if names_a_station(name) and grid.coords[name].ndim]
    columns += [c for name in named if (c := _column(table, grid.title(name))) is not None]
    known = [grid.spread(grid.coords[name]) for name in named]
    # A buoy that has a position must not be found by its number among counts or measurements.
    if not positioned and (dim in grid.coords or not known):
        known.append(_labels(grid, dim))
    found = [find_labels(table[c].to_numpy(object), labels) for c in columns for labels in known]
    return at_sites(max(found, key=lambda sites: (sites >= 0).sum())) if found else None


def _by_position(table: pd.DataFrame, grid: Grid) -> Stencil | None:
    """Interpolation along each axis, and among the sites of axes that coordinates share."""
    strides = {dim: int(np.prod(grid.shape[at + 1 :])) for at, dim in enumerate(grid.dims)}
    factors, placed = [], set[str]()
    if scattered := _scattered(table, grid):
        dims, known, wanted = scattered
        sites, weights = among_points(wanted, known)
        cells = np.unravel_index(sites, known.shape[:-1])
        flat = sum(strides[dim] * cell for dim, cell in zip(dims, cells, strict=True))
        factors.append(Stencil(np.asarray(flat), weights))
        placed.update(dims)
    for which in () if scattered else BEARINGS:
        name, degrees = grid.bearing(which), _degrees(table, which)
        axis = grid.bearing_axis(which)
        if name and degrees is not None and (axis or grid.coords[name].size == 1):
            known = grid.degrees(name).to_numpy().ravel()
            sites, weights = along_axis(degrees, known, 360.0 if which == "lon" else None)
            factors.append(Stencil(sites * strides.get(axis or "", 0), weights))
            placed.add(axis or "")
    for dim in (dim for dim in grid.long_dims if dim not in placed):
        column, labels = _column(table, grid.title(dim)), _labels(grid, dim)
        if column is None or (names_a_station(column) and len(grid.long_dims) == 1):
            return None
        if labels.dtype.kind in "iuf" and not names_a_station(column):
            sites, weights = along_axis(column_numbers(table, column), labels.astype(np.float64))
        else:
            sites, weights = at_sites(find_labels(table[column].to_numpy(object), labels))
        factors.append(Stencil(sites * strides[dim], weights))
    return product(factors) if factors else None


def _in_plane(name: str, grid: Grid) -> bool:
    return is_plane(plain(name), grid.coords.get(name)) or plain(name) == "z"


def _scattered(table: pd.DataFrame, grid: Grid) -> tuple[list[str], Floats, Floats] | None:
    """For stations and curved grids: their axes, their positions, and those of the rows."""
    bearings = [name for which in BEARINGS if (name := grid.bearing(which))]
    lat, lon = _degrees(table, "lat"), _degrees(table, "lon")
    on_globe = len(bearings) == 2 and lat is not None and lon is not None
    plane = [n for n in grid.coords if n not in grid.dims and _in_plane(n, grid)]
    names = bearings if on_globe else plane
    axes = [dim for name in names for dim in grid.coords[name].dims]
    if len(axes) == len(set(axes)):
        return None
    dims = [dim for dim in grid.dims if dim in axes]
    if lat is not None and lon is not None and on_globe:
        known = on_sphere(*(grid.spread(grid.degrees(name), dims) for name in names))
        wanted = on_sphere(lat, lon)
    elif all(_column(table, name) is not None for name in names):
        known = np.column_stack([grid.spread(grid.coords[name], dims) for name in names])
        wanted = np.column_stack([column_numbers(table, _column(table, name)) for name in names])
    else:
        return None
    return dims, known.astype(np.float64).reshape(*(grid.sizes[dim] for dim in dims), -1), wanted
