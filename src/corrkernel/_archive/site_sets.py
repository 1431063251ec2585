"""Sets of sites and values per site, in the ways that users give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import listing, plain
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.points import column_numbers, locate, place_columns, places_text
from corrkernel._archive.stencils import cell_areas
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.warning import warn


def site_list(sites: Any, grid: Grid, inside: Bools, what: str) -> Ints:
    """Flat indices, from a mask, ranges of coordinates, a table, or indices or names.

    A table's rows must lie in the domain. The other forms may reach outside it.
    """
    if isinstance(sites, pd.DataFrame):
        return np.asarray(pd.unique(_table_sites(sites, grid, inside, what)), np.intp)
    if isinstance(sites, Mapping):
        return np.flatnonzero(_box(sites, grid, what))
    if _is_field(sites, grid):
        flags = np.nan_to_num(per_site(sites, grid, inside, what))
        if not np.isin(flags, (0, 1)).all():
            raise ValueError(f"A mask of the {what} must hold only true and false, or 1 and 0.")
        return np.flatnonzero(flags)
    sites = sites.to_numpy()[()] if isinstance(sites, xr.DataArray) else sites
    listed = sites if np.iterable(sites) and not np.isscalar(sites) else [sites]
    return np.array(list(dict.fromkeys(grid.flat_index(site) for site in listed)), np.intp)


def site_weights(region: Any, grid: Grid, inside: Bools, what: str) -> Floats:
    """A weight for every site, from a field of weights or anything that `site_list` takes."""
    if not isinstance(region, pd.DataFrame | Mapping) and _is_field(region, grid):
        weights = np.nan_to_num(per_site(region, grid, inside, what), posinf=-1)
        if (weights < 0).any():
            raise ValueError(f"The weights of the {what} must be finite and not negative.")
        return weights
    return np.bincount(site_list(region, grid, inside, what), minlength=grid.size).astype(float)


def area_shares(grid: Grid, inside: Bools, region: Any = None) -> Floats:
    """The weight of each site `inside` in a mean over a region, by area. They sum to one."""
    weights = cell_areas(grid)
    if region is not None:
        weights = weights * site_weights(region, grid, inside, "region")
    if not weights[inside].any():
        raise ValueError(f"The region holds no site of the model's domain {grid.summary()}.")
    return np.asarray(weights[inside] / weights[inside].sum())


def per_site(field: Any, grid: Grid, inside: Bools, what: str) -> Floats:
    """A number for every site, from one number, a field, or a table of places and values.

    Sites that a table or a mapping by name leaves out are NaN.
    """
    if isinstance(field, Mapping | pd.Series) and len(grid.long_dims) == 1:
        named, inside = pd.Series(field), np.ones_like(inside)  # it may name dead stations too
        field = pd.DataFrame({"site": named.index, what: named.to_numpy()})
    if isinstance(field, pd.DataFrame):
        others = [c for c in field.columns if c not in place_columns(field.columns, grid)]
        titled = [c for c in others if plain(c) in (what, what.removesuffix("s"))] or others
        if len(titled) != 1:
            raise ValueError(
                f"A table of the {what} needs the sites' names or coordinates, and a column "
                f"{what.removesuffix('s')!r}. Its columns are {listing(list(field.columns))}."
            )
        sites, given = _table_sites(field, grid, inside, what), column_numbers(field, titled[0])
        values = np.full(grid.size, np.nan)
        values[sites] = given
        if not np.array_equal(values[sites], given, equal_nan=True):
            twice = places_text(field[values[sites] != given], grid)
            raise ValueError(f"The table of the {what} has two values for {twice}. Keep one.")
        return values
    values = grid.flatten(field, what)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The {what} must be numbers: one, or one per site.")
    return values.astype(np.float64)


def _is_field(value: Any, grid: Grid) -> bool:
    """Whether `value` has an entry for each site, as opposed to listing some."""
    if isinstance(value, set | frozenset | range) or np.isscalar(value):
        return False
    array = np.asarray(value)
    if not array.size or array.dtype.kind not in "biuf":
        return False
    by_name = isinstance(value, pd.Series) and value.index.dtype.kind not in "iu"
    if array.dtype.kind in "bf" or by_name:
        return True
    if array.ndim == 1:  # whole numbers are indices, unless they repeat
        return len(array) == grid.size and len(np.unique(array)) < len(array)
    shape = tuple(grid.sizes[dim] for dim in grid.long_dims)
    return isinstance(value, xr.DataArray) or array.squeeze().shape == shape


def _table_sites(table: pd.DataFrame, grid: Grid, inside: Bools, what: str) -> Ints:
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    if not len(table):
        return np.empty(0, np.intp)
    weights, sites = locate(table, grid, inside, what)
    if (sites < 0).any():
        raise ValueError(
            f"In the {what}, {places_text(table[sites < 0], grid)} is unknown to the model or "
            f"outside its domain {grid.summary()}. Correct or remove such rows."
        )
    if (between := np.diff(weights.indptr) > 1).any():
        warn(
            f"In the {what}, {places_text(table[between], grid)} lies between the model's sites, "
            "and the nearest site stands for it."
        )
    return sites


def _box(ranges: Mapping[Any, Any], grid: Grid, what: str) -> Bools:
    """The sites within (low, high) of each coordinate. Longitudes run east from low to high."""
    chosen = np.ones(grid.size, bool)
    for key, limits in ranges.items():
        if (name := grid.coordinate_named(key)) is None:
            known = list(dict.fromkeys(map(grid.title, (*grid.dims, *grid.coords))))
            raise ValueError(f"The {what} names {key!r}, but the model has {listing(known)}.")
        coord = grid.coords.get(name, xr.Variable(name, np.arange(grid.sizes.get(name, 0))))
        try:
            low, high = _ends(limits)
            bearing = name in map(grid.bearing, BEARINGS)
            values = grid.spread(grid.degrees(name) if bearing else coord).astype(np.float64)
        except (TypeError, ValueError):
            raise ValueError(
                f"The {what} needs a numeric coordinate and (low, high), not {key}: {limits!r}."
            ) from None
        slack = 1e-6 * np.nanmax(np.abs(values))  # for coordinates in single precision
        if name != grid.bearing("lon"):
            chosen &= (values >= min(low, high) - slack) & (values <= max(low, high) + slack)
        elif np.isinf([low, high]).any():  # an open end means the longitudes as they are written
            chosen &= (values >= low - slack) & (values <= high + slack)
        elif high - low < 360:
            chosen &= (values - low + slack) % 360 <= (high - low) % 360 + 2 * slack
    return chosen


def _ends(limits: Any) -> tuple[float, float]:
    """Those of a pair or a slice, where None leaves an end open."""
    low, high = (limits.start, limits.stop) if isinstance(limits, slice) else limits
    return -np.inf if low is None else float(low), np.inf if high is None else float(high)
