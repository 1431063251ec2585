"""From a model's labels to the way in which its fields are drawn."""

import numpy as np

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import Labels
from corrkernel._archive.layout import Layout
from corrkernel._archive.positions import is_plane
from corrkernel._base.arrays import Bools, Floats
from corrkernel._show.canvas import Canvas, Curve, Mesh, StationMap

_DEGREES = "longitude (°E)", "latitude (°N)"


def canvas_of(grid: Grid, inside: Bools) -> Canvas:
    """A mesh for two axes or more, stations for one axis with positions, or else a curve."""
    dims = grid.long_dims or list(grid.dims[:1])
    if len(dims) > 1:
        return _mesh(grid, inside)
    if not dims:  # a lone series
        return Curve(np.zeros(1), np.zeros(1), ("site", ""), inside, [])
    lat, lon = grid.latitudes(), grid.longitudes()
    if lat is not None and lon is not None and np.nanstd(lat) > 0 and np.nanstd(lon) > 0:
        # Of the two conventions, the one that keeps the network in one piece.
        turns = (lon + 180) % 360 - 180, lon % 360
        lon = min(turns, key=lambda turn: round(np.nanmax(turn) - np.nanmin(turn), 6))
        return StationMap(lon, lat, _DEGREES, inside)
    plane = sorted(n for n, c in grid.coords.items() if c.ndim and is_plane(n, c))
    if len(plane) == 2:
        x, y = (grid.spread(grid.coords[name]).astype(float) for name in plane)
        return StationMap(x, y, (plane[0], plane[1]), inside)
    x, label = _axis(grid, dims[0])
    labels = grid.coords.get(dims[0])
    named = labels is not None and labels.dtype.kind not in "iuf"
    names = [str(name) for name in np.asarray(labels)] if named else []
    return Curve(x, x, (label, ""), inside, names)


def quantity(labels: Labels, name: object = None) -> str:
    """A name, by default the variable's own, with the variable's units."""
    name = name or labels.name or "value"
    return f"{name} ({labels.units})" if labels.units else str(name)


def _mesh(grid: Grid, inside: Bools) -> Mesh:
    """The last two axes, or latitude and longitude, at the level that has the most sites."""
    dims = grid.long_dims
    north, east = grid.bearing_axis("lat"), grid.bearing_axis("lon")
    on_globe = north in dims and east in dims
    colour = not on_globe and len(dims) > 2 and grid.sizes[dims[-1]] == 3
    shown = [str(north), str(east)] if on_globe else dims[-3:] if colour else dims[-2:]
    numbers = np.arange(grid.size).reshape([grid.sizes[dim] for dim in dims])
    numbers = np.moveaxis(numbers, [dims.index(dim) for dim in shown], range(-len(shown), 0))
    levels = numbers.reshape(-1, grid.sizes[shown[0]], grid.sizes[shown[1]], 3 if colour else 1)
    sites = levels[inside[levels].sum(axis=(1, 2, 3)).argmax()]
    if on_globe:
        lon, lat = (np.asarray(v) for v in (grid.longitudes(), grid.latitudes()))
        # Start after the widest gap, so that a region across the date line is in one piece.
        sites = sites[np.argsort(lat[sites[:, 0, 0]])][:, np.argsort(lon[sites[0, :, 0]])]
        along = lon[sites[0, :, 0]]
        steps = np.diff(along, prepend=along[-1] - 360)
        first = int(steps.argmax()) if steps.max() > 1.5 * steps[0] else 0
        lon = np.where(lon < along[first], lon + 360, lon)
        return Mesh(lon, lat, _DEGREES, inside, np.roll(sites, -first, axis=1), False, True)
    (y, up), (x, across) = _axis(grid, shown[0]), _axis(grid, shown[1])
    bare = not any(dim in grid.coords for dim in shown[:2])
    image = bare and grid.latitudes() is None and grid.units is None
    return Mesh(x, y, ("", "") if image else (across, up), inside, sites, image, bare)


def _axis(grid: Grid, dim: str) -> tuple[Floats, str]:
    """Every site's place along an axis: its label if the labels are in order, else its index."""
    index = np.unravel_index(np.arange(grid.size), grid.shape)[grid.dims.index(dim)]
    coord = grid.coords.get(dim)
    if coord is not None and coord.dtype.kind in "iuf":
        labels = coord.to_numpy().astype(float)
        if (np.diff(labels) > 0).all() or (np.diff(labels) < 0).all():
            units = coord.attrs.get("units")
            return labels[index], grid.title(dim) + (f" ({units})" if units else "")
    return index.astype(float), grid.title(dim) if grid.kind != "array" else "index"


def signal_title(layout: Layout, signal: int) -> str:
    """How a title names one of several signals."""
    if layout.signal_dim is None:
        return ""
    labels = layout.labels.coords.get(layout.signal_dim)
    return f": signal {signal}" if labels is None else f": {short(labels.to_numpy()[signal])}"


def short(label: object) -> str:
    """A label as a title has room for it."""
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, "m")).replace("T", " ").removesuffix(" 00:00")
    if hasattr(label, "calendar"):
        return str(label)[:16].removesuffix(" 00:00")
    return f"{label:.7g}" if isinstance(label, float | np.floating) else str(label)[:40]
