"""Signals in memory as a matrix with its layout, and other values aligned to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import as_data, listing
from corrkernel._archive.layout import Layout, archive_layout, signal_layout
from corrkernel._archive.matching import find_labels
from corrkernel._archive.values import check_values, numbers
from corrkernel._base.arrays import Array, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Stack:
    """Signals as a float64 matrix (signals, grid.size) with NaN for gaps, and the way back."""

    values: Floats
    layout: Layout

    @property
    def grid(self) -> Grid:
        return self.layout.grid

    def align(self, value: Any, what: str) -> Floats:
        """One number, one per site or one per cell, as (signals, size), perhaps read-only.

        Plain arrays follow the input's axes. Sites that `value` leaves out are NaN.
        """
        data = as_data(pd.Series(value) if isinstance(value, dict) else value, what)
        if data.ndim == 0:
            matrix = np.asarray(numbers(data, what), np.float64)
        elif isinstance(data, xr.DataArray | pd.DataFrame | pd.Series):
            matrix = self._align_labelled(data, what)
        else:
            matrix = self._align_plain(numbers(data, what), what)
        return np.broadcast_to(matrix, self.values.shape)

    def _align_plain(self, values: Array, what: str) -> Floats:
        layout, shape = self.layout, self.layout.labels.shape
        if values.shape == layout.site_shape and layout.signal_axis is not None:
            return layout.to_matrix(np.expand_dims(values, layout.signal_axis))
        axis = layout.signal_axis
        if axis is not None and values.shape == _along(axis, shape):
            return values.reshape(-1, 1).astype(np.float64)  # one for each signal
        try:
            return layout.to_matrix(np.broadcast_to(values, shape))
        except ValueError:
            raise ValueError(
                f"The {what} has the shape {values.shape}. Give one number, one per site "
                f"{layout.site_shape}, or one per cell {shape}."
            ) from None

    def _align_labelled(self, data: Any, what: str) -> Floats:
        own, dim = self.layout.labels, self.layout.signal_dim
        by_signal = numbers(data, what) if getattr(data, "dims", ()) == (dim,) else None
        if isinstance(data, xr.DataArray) and set(data.dims) < set(own.dims):
            absent = [d for d in own.dims if d not in data.dims and d != dim]
            data = data.drop_vars(absent, errors="ignore").expand_dims(
                {d: own.coords[d].to_numpy() if d in own.coords else own.sizes[d] for d in absent}
            )
        same_axis = isinstance(data, pd.DataFrame) and own.kind == "DataFrame"
        other = signal_layout(
            data, self.grid, self.layout.signal_axis if same_axis else None, what=what
        )
        if by_signal is None:
            matrix = other.to_matrix(numbers(data, what))
        else:  # spread over the sites, it could be larger than memory
            matrix = by_signal[:, None].astype(np.float64)
        if other.signal_dim is None:
            return matrix
        if (rows := matching_rows(self.layout, other, what)) is not None:
            return matrix[rows]
        if len(matrix) not in (1, len(self.values)):
            raise ValueError(f"The {what} has {len(matrix)} signals, the input {len(self.values)}.")
        return matrix


def matching_rows(layout: Layout, other: Layout, what: str) -> Ints | None:
    """For each signal, the one of `other` that has its label. None if they pair in order."""
    wanted, known = (each.labels.coords.get(each.signal_dim or "") for each in (layout, other))
    if wanted is None or known is None or np.array_equal(wanted, known):
        return None
    rows = find_labels(wanted.to_numpy(), known.to_numpy())
    if (rows < 0).any():
        lacking = listing([str(label) for label in wanted.to_numpy()[rows < 0]])
        raise ValueError(f"The {what} has no values for the signals {lacking}. Add them.")
    return rows


def _along(axis: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length if own == axis else 1 for own, length in enumerate(shape))


def stack_archive(archive: Any) -> Stack:
    """Stack an archive, which defines the grid."""
    stack = stacked(archive, archive_layout, "archive")
    check_positions(stack.grid, np.count_nonzero(np.isfinite(stack.values), axis=0) > 0)
    return stack


def check_positions(grid: Grid, seen: Bools) -> None:
    """Refuse sites that are ever `seen` but lack their latitude or longitude."""
    for degrees in (grid.latitudes(), grid.longitudes()):
        lost = np.flatnonzero(~np.isfinite(degrees)) if degrees is not None else np.empty(0, int)
        lost = lost[seen[lost]]
        if lost.size:
            raise ValueError(
                f"{lost.size} sites have data but no latitude or longitude, the first being "
                f"{grid.describe(lost[0]).to_dict('records')[0]}. Give them a position."
            )


def stack_signals(signals: Any, grid: Grid, dim: str | int | None = None) -> Stack:
    """Stack one signal or many on a model's grid."""
    return stacked(signals, partial(signal_layout, grid=grid, dim=dim), "input")


def stacked(given: Any, layout_of: Callable[[Any], Layout], what: str) -> Stack:
    """Any signals in memory. `layout_of` takes them as labelled data."""
    data = as_data(given, what)
    layout = layout_of(data)
    return Stack(checked_matrix(layout, numbers(data, what), what), layout)


def checked_matrix(layout: Layout, values: Array, what: str) -> Floats:
    """The numbers of some signals as (signals, sites), free of infinities and codes for gaps."""
    matrix = layout.to_matrix(values)
    check_values(matrix, what)
    return matrix
