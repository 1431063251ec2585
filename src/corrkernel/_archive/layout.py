"""How one input maps to the matrix (signals, sites) and back. Finding out loads no values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.coordinates import grid_of
from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import Labels, as_data, labels_of
from corrkernel._archive.matching import likely_signal_axis, match, named_axis
from corrkernel._archive.record import from_record, to_record
from corrkernel._archive.references import reference_difference
from corrkernel._archive.times import Calendar, calendar_of, seconds
from corrkernel._archive.units import same_unit
from corrkernel._archive.values import unpacked_dtype
from corrkernel._base.arrays import Array, Floats, Ints

_MAP_AXIS = re.compile(r"[xy]|easting|northing|lat(itude)?|lon(gitude)?", re.IGNORECASE)
_NO_CALENDAR = Calendar()


@dataclass(frozen=True, eq=False)
class Layout:
    """The labels of an input, and where its cells lie in the matrix (signals, grid.size).

    Attributes
    ----------
    signal_dim : the axis of the signals, or None for a lone signal
    sites : the flat index in `grid` of each site of the input, or None for 0, 1, 2, ...
    dtype : the type of results
    times : seconds since 1970, or the numbers on a numeric time axis, or None
    calendar : which of those the times are
    """

    labels: Labels
    grid: Grid
    signal_dim: str | None
    sites: Ints | None
    dtype: np.dtype[Any]
    times: Floats | None
    calendar: Calendar = _NO_CALENDAR

    @property
    def n_signals(self) -> int:
        return 1 if self.signal_dim is None else self.labels.sizes[self.signal_dim]

    @property
    def site_shape(self) -> tuple[int, ...]:
        """The shape of one signal of the input."""
        return tuple(n for dim, n in self.labels.sizes.items() if dim != self.signal_dim)

    @property
    def signal_axis(self) -> int | None:
        return None if self.signal_dim is None else self.labels.dims.index(self.signal_dim)

    @cached_property
    def order(self) -> Ints:
        """The signals in time order."""
        times = self.times
        return np.arange(self.n_signals) if times is None else times.argsort(kind="stable")

    def part(self, rows: Ints) -> "Layout":
        """The layout of some of the signals."""
        labels, dim = self.labels, self.signal_dim
        if dim is None:
            return self
        labels = replace(
            labels,
            shape=tuple((labels.sizes | {dim: len(rows)}).values()),
            coords={n: c[{dim: rows}] if dim in c.dims else c for n, c in labels.coords.items()},
            indexes={d: index[rows] if d == dim else index for d, index in labels.indexes.items()},
        )
        return replace(self, labels=labels, times=None if self.times is None else self.times[rows])

    def to_matrix(self, values: Array) -> Floats:
        """Values in the input's axis order, of all signals or of a block, as a fresh matrix."""
        axis = self.signal_axis
        signals = values[None] if axis is None else np.moveaxis(values, axis, 0)
        matrix = np.array(signals, np.float64, order="C").reshape(len(signals), -1)
        if self.sites is None:
            return matrix
        whole = np.full((len(matrix), self.grid.size), np.nan)
        whole[:, self.sites] = matrix
        return whole

    def from_matrix(self, matrix: Array) -> Array:
        """The inverse of `to_matrix`, as a fresh array. Leading axes stay in front."""
        if self.sites is not None:
            matrix = matrix[..., self.sites]
        lead, axis = matrix.ndim - 2, self.signal_axis
        values = matrix.reshape(*matrix.shape[:-1], *self.site_shape)
        values = values.squeeze(lead) if axis is None else np.moveaxis(values, lead, lead + axis)
        return np.array(values, bool if values.dtype == bool else self.dtype, order="C")

    def restore(self, values: Array, suffix: str = "") -> Any:
        """(signals, size) with the input's kind, labels and axis order."""
        return self.attach(self.from_matrix(values), suffix)

    def attach(self, values: Array, suffix: str = "") -> Any:
        """Label values that are in the input's axis order already. They may be lazy."""
        labels = self.labels
        if suffix and labels.kind == "DataArray":
            name = None if labels.name is None else f"{labels.name}{suffix}"
            # The standard name would claim that this is the quantity itself.
            attrs = {key: value for key, value in labels.attrs.items() if key != "standard_name"}
            labels = replace(labels, name=name, attrs=attrs)
        if values.dtype == bool:
            labels = replace(labels, attrs={})
        return labels.attach(values)

    def restore_samples(self, values: Array) -> Any:
        """(n, signals, size) like the input, after a leading axis ``sample``."""
        return self.labels.attach(self.from_matrix(values), "sample")

    def to_dataset(self) -> xr.Dataset:
        """All but the grid, as variables and attributes whose names start with ``layout_``."""
        labels = self.labels.content()
        shared = [n for n, c in labels["coords"].items() if c.identical(self.grid.coords.get(n))]
        labels["coords"] = {n: None if n in shared else c for n, c in labels["coords"].items()}
        own_times = np.array_equal(self.times, _times(self.labels, self.signal_dim, None))  # type: ignore[arg-type]
        content = {
            "labels": labels,
            "signal_dim": self.signal_dim,
            "sites": self.sites,
            "dtype": self.dtype.name,
            "times": None if own_times else self.times,
        }
        return to_record(content, "layout_")

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, grid: Grid) -> "Layout":
        """The layout that `to_dataset` stored, on the same grid."""
        content = from_record(dataset, "layout_")
        stored, dim = content["labels"], content["signal_dim"]
        coords = {n: grid.coords[n] if c is None else c for n, c in stored["coords"].items()}
        labels = Labels.from_content(stored | {"coords": coords})
        times = _times(labels, dim, content["times"])
        return cls(labels, grid, dim, content["sites"], np.dtype(content["dtype"]), times)


def archive_layout(
    archive: Any, dim: str | int | None = None, times: Any = None, coords: Any = None
) -> Layout:
    """The layout of an archive, which defines a grid of its own."""
    data = as_data(archive, "archive")
    labels = labels_of(data)
    _check_not_empty(labels, "archive")
    signal_dim = archive_axis(labels, dim, times)
    count = labels.sizes.get(signal_dim or "")
    if isinstance(coords, Mapping) and np.shape(coords.get("time", 0)) == (count,):
        times = coords["time"] if times is None else times
        coords = {name: value for name, value in coords.items() if name != "time"}
    return _layout(data, labels, grid_of(labels, signal_dim, coords), signal_dim, None, times)


def archive_axis(
    labels: Labels, dim: str | int | None, times: Any, several: bool = False
) -> str | None:
    """The axis of an archive's signals, or None if it is one image.

    A lone axis is that of the signals if it is time, or if there are `several` variables.
    """
    if dim is not None:
        return named_axis(labels, dim)
    axis = likely_signal_axis(labels, list(labels.dims))
    if len(labels.dims) == 2 and labels.kind == "DataArray":
        timed = times is not None or any(map(labels.is_time_axis, labels.dims))
        if axis is None or (not timed and all(map(_MAP_AXIS.fullmatch, labels.dims))):
            return None
    if axis is not None:
        numbered = labels.kind == "Series" and labels.coords[axis].dtype.kind in "iuf"
        series = labels.is_time_axis(axis) or numbered or times is not None
        if len(labels.dims) > 1 or series or several:
            return axis
    raise ValueError(
        f"The archive of shape {labels.summary()} is only one signal. It needs an axis of "
        "several signals beside the axes of the sites; if it has one, name it with `dim`. For a "
        "series at one place, pass its times."
    )


def signal_layout(
    signals: Any, grid: Grid, dim: str | int | None = None, times: Any = None, what: str = "input"
) -> Layout:
    """The layout of one signal or many on a model's grid."""
    data = as_data(signals, what)
    labels = labels_of(data)
    _check_not_empty(labels, what)
    signal_dim, sites = match(labels, grid, dim, what)
    if differing := reference_difference(labels, grid):
        raise ValueError(
            f"The {what} has {differing[0]}, but the model has {differing[1]}. Fit a model on "
            "these data, or drop that coordinate if the model is meant to serve them."
        )
    if labels.units and grid.units and not same_unit(labels.units, grid.units):
        raise ValueError(
            f"The units of the {what} are {labels.units!r}, but the model's are {grid.units!r}. "
            "Convert the data, or correct their units attribute."
        )
    return _layout(data, labels, grid, signal_dim, sites, times)


def _layout(
    data: Any, labels: Labels, grid: Grid, signal_dim: str | None, sites: Ints | None, times: Any
) -> Layout:
    clock = _time_axis(labels, signal_dim, times)
    if clock is None and signal_dim is not None and not grid.dims:
        # The steps of one place are a series even without dates, unless they have names.
        steps = labels.coords.get(signal_dim, xr.Variable("time", range(labels.sizes[signal_dim])))
        clock = steps if steps.dtype.kind in "iuf" else None
    layout = Layout(labels, grid, signal_dim, sites, _dtype(data), None)
    if clock is None:
        return layout
    return replace(layout, times=seconds(clock), calendar=calendar_of(clock))


def _check_not_empty(labels: Labels, what: str) -> None:
    if not labels.size:
        raise ValueError(f"The {what} is empty: its shape is {labels.shape}.")


def _dtype(data: Any) -> np.dtype[Any]:
    if isinstance(data, xr.DataArray):
        return unpacked_dtype(data.dtype, data.attrs)
    dtypes = list(data.dtypes) if hasattr(data, "columns") else [data.dtype]
    single = all(dtype.kind == "f" and dtype.itemsize == 4 for dtype in dtypes)
    return np.dtype(np.float32 if single else np.float64)


def _times(labels: Labels, signal_dim: str | None, times: Any) -> Floats | None:
    clock = _time_axis(labels, signal_dim, times)
    return None if clock is None else seconds(clock)


def _time_axis(labels: Labels, signal_dim: str | None, times: Any) -> xr.Variable | None:
    if times is None:
        return labels.time_coord(signal_dim)
    if hasattr(times, "to_timestamp") and hasattr(times, "freq"):
        times = times.to_timestamp()
    values = np.atleast_1d(np.asarray(times))
    count = 1 if signal_dim is None else labels.sizes[signal_dim]
    if values.shape != (count,):
        raise ValueError(f"There are {count} signals, but the times have the shape {values.shape}.")
    return xr.Variable("time", values, getattr(times, "attrs", None))
