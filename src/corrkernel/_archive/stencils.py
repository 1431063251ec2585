"""Interpolation weights from the sites of a grid to any points, and the areas of its cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import Bearing
from corrkernel._archive.matching import BEARINGS, find_labels, on_sphere
from corrkernel._base.arrays import Floats, Ints

_ROUNDING = 2e-3  # of a cell: what float32 or a few printed decimals do to a site's position
_AT_A_SITE = 5 * _ROUNDING  # of the distance to the next, which among stations may be short
_CELL_REACH = 0.6  # of a cell's diagonal: half, and a margin for grids that bend
_REACH_NEIGHBOURS, _MOST_STATIONS = 4, 0.95  # a count and a quantile, for the reach of a station
_NEIGHBOURS = 6


class Stencil(NamedTuple):
    """For each point, some sites and their weights. A point that is outside has only zeros."""

    sites: Ints  # (points, k)
    weights: Floats  # (points, k)


def at_sites(found: Ints) -> Stencil:
    """Points that are sites, or −1."""
    return Stencil(np.maximum(found, 0)[:, None], (found >= 0)[:, None].astype(np.float64))


def product(factors: Sequence[Stencil]) -> Stencil:
    """Stencils along separate axes, with strides already applied, as one."""
    sites, weights = factors[0]
    for factor in factors[1:]:
        shape = len(sites), sites.shape[1] * factor.sites.shape[1]
        sites = (sites[:, :, None] + factor.sites[:, None]).reshape(shape)
        weights = (weights[:, :, None] * factor.weights[:, None]).reshape(shape)
    return Stencil(sites, weights)


def along_axis(wanted: Floats, known: Floats, period: float | None = None) -> Stencil:
    """Linear interpolation. The cells at the ends reach half a step beyond their centres."""
    if len(known) == 1:
        return at_sites(find_labels(wanted, known, period))
    known, order = np.unique(np.unwrap(known, period=period) if period else known, True)
    if period and 0 < known[0] + period - known[-1] < 1.5 * np.diff(known).max():
        known, order = np.append(known, known[0] + period), np.append(order, order[0])
    low, high = 1.5 * known[[0, -1]] - 0.5 * known[[1, -2]]
    if period:
        start = known[0] if known[-1] - known[0] >= period * (1 - 1e-9) else low
        wanted = (wanted - start) % period + start
    within = (wanted >= low) & (wanted <= high)
    position = np.interp(np.where(within, wanted, low), known, np.arange(len(known)))
    position = np.where(np.abs(position - position.round()) < _ROUNDING, position.round(), position)
    left = np.minimum(position.astype(np.intp), len(known) - 2)
    weights = np.column_stack([left + 1 - position, position - left]) * within[:, None]
    return Stencil(order[left[:, None] + [0, 1]], weights)


def among_points(wanted: Floats, known: Floats) -> Stencil:
    """Interpolation among sites at `known`, of shape (*grid, axes), from the nearest few.

    The weights are those of ordinary kriging with a linear variogram, less the negative ones.
    """
    positions = known.reshape(-1, known.shape[-1])
    located = np.flatnonzero(np.isfinite(positions).all(axis=1))
    located = located[np.unique(positions[located], axis=0, return_index=True)[1]]
    tree, ranks = cKDTree(positions[located]), np.arange(min(_NEIGHBOURS, len(located))) + 1
    distance, near = tree.query(np.nan_to_num(wanted, posinf=0, neginf=0), ranks)
    apart = tree.query(tree.data, ranks[: 1 + _REACH_NEIGHBOURS])[0]
    closest = apart[:, min(1, len(ranks) - 1)]
    if sum(length > 1 for length in known.shape[:-1]) > 1:  # a cell reaches to its corners
        diagonal = np.sqrt(sum((step**2).sum(axis=-1) for step in _steps(known)))
        reach = _CELL_REACH * np.fmax(diagonal.ravel()[located], closest)
    else:  # a station reaches as far as its neighbours are, or as most stations are from the next
        reach = np.maximum(apart[:, -1], np.quantile(closest, _MOST_STATIONS))
    points, count = tree.data[near], len(ranks)
    system = np.ones((len(wanted), count + 1, count + 1))
    system[:, :count, :count] = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)
    system[:, count, count] = 0.0
    right = np.column_stack([distance, np.ones(len(wanted))])
    weights = np.maximum(np.linalg.solve(system, right[..., None])[:, :count, 0], 0.0)
    # `locate` takes the heaviest site for the nearest, so the nearest must weigh most.
    weights[:, 0] = np.maximum(weights[:, 0], weights.max(axis=1))
    weights[distance[:, 0] <= _AT_A_SITE * closest[near[:, 0]]] = np.eye(count)[0]
    within = np.isfinite(wanted).all(axis=1) & (distance[:, 0] <= reach[near[:, 0]])
    return Stencil(located[near], weights * within[:, None])


def cell_areas(grid: Grid) -> Floats:
    """Each cell's area on the globe, in any unit. Stations and other grids have ones."""
    north, east = grid.bearing_axis("lat"), grid.bearing_axis("lon")
    # A latitude beside the names of stations is no axis, though it is alone.
    if north in grid.long_dims and (east or north == grid.bearing("lat")):
        areas = np.cos(np.radians(np.asarray(grid.latitudes()))).clip(min=0)
        return np.asarray(areas * _widths(grid, "lat") * _widths(grid, "lon"))
    names = [name for which in BEARINGS if (name := grid.bearing(which))]
    dims = [dim for dim in grid.long_dims if any(dim in grid.coords[n].dims for n in names)]
    if len(names) < 2 or len(dims) != 2:
        return np.ones(grid.size)
    positions = on_sphere(*(grid.spread(grid.degrees(name)) for name in names))
    positions = positions.reshape(*grid.shape, 3)
    sides = np.gradient(positions, axis=[grid.dims.index(dim) for dim in dims])
    areas = np.linalg.norm(np.cross(*sides), axis=-1).ravel()
    areas[~np.isfinite(areas)] = np.nanmedian(areas)
    return np.asarray(areas)


def _widths(grid: Grid, which: Bearing) -> Floats:
    """The degrees of latitude or longitude that each cell spans, if they have an axis."""
    name, axis = grid.bearing(which), grid.bearing_axis(which)
    if name is None or axis not in grid.long_dims:
        return np.ones(grid.size)
    # Of a circle, the widest gap between neighbours is the outside.
    degrees = grid.degrees(name).to_numpy() % 360
    order = degrees.argsort()
    order = np.roll(order, -np.diff(degrees[order], prepend=degrees.max() - 360).argmax())
    widths = np.gradient((degrees[order] - degrees[order[0]]) % 360)
    return grid.spread(xr.Variable(axis, widths[order.argsort()]))


def _steps(positions: Floats) -> list[Floats]:
    axes = [axis for axis, length in enumerate(positions.shape[:-1]) if length > 1]
    return [np.gradient(positions, axis=axis) for axis in axes]
