"""Labels for results that keep only some of an input's axes: those of its signals or its sites."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from corrkernel._archive.labels import ROWS
from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Array


def along_signals(layout: Layout, values: Array, lead: str) -> xr.DataArray:
    """Values (k, signals) with the labels of the signals, after an axis called `lead`."""
    dims = [] if layout.signal_dim is None else [layout.signal_dim]
    return _labelled(layout, dims, values, lead)


def along_sites(layout: Layout, values: Array, lead: str) -> xr.DataArray:
    """Values (k, grid.size) on the input's own sites, after an axis called `lead`."""
    dims = [dim for dim in layout.labels.dims if dim != layout.signal_dim]
    return _labelled(
        layout, dims, values if layout.sites is None else values[:, layout.sites], lead
    )


def _labelled(layout: Layout, dims: Sequence[str], values: Array, lead: str) -> xr.DataArray:
    labels = layout.labels
    if lead in (*labels.dims, *labels.coords):
        raise ValueError(
            f"The result needs the name {lead!r} for an axis. Rename that of the data."
        )
    kept = replace(
        labels,
        kind="DataArray",
        dims=tuple(dims),
        shape=tuple(labels.sizes[dim] for dim in dims),
        coords={name: c for name, c in labels.coords.items() if set(c.dims) <= set(dims)},
        indexes={d: i for d, i in labels.indexes.items() if d in dims and i.nlevels > 1},
        name=None,
        attrs={},
    )
    field: xr.DataArray = kept.attach(values.reshape(len(values), *kept.shape), lead)
    if labels.kind == "DataArray":
        return field
    names = {dim: _name(layout, dim) for dim in dims if dim not in kept.indexes}
    return field.rename({dim: name for dim, name in names.items() if name != dim})


def _name(layout: Layout, dim: str) -> str:
    """What to call an axis of an array or a table."""
    labels = layout.labels
    if dim != layout.signal_dim or labels.title(dim) != dim:
        return labels.title(dim)
    return "time" if labels.time_coord(dim) is not None else ROWS
