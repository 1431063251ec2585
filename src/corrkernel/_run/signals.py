"""Signals that stay in their files or their Dask graph, and are loaded some rows at a time."""

import os
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import listing
from corrkernel._archive.layout import Layout
from corrkernel._archive.stack import Stack
from corrkernel._archive.values import check_values, numbers
from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.extras import require
from corrkernel._base.limits import BYTES_PER_CELL, check_memory, check_stored
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.rows import Rows
from corrkernel._io.source import ReadOptions, SeveralVariablesError

_PACKING = ("scale_factor", "add_offset", "source")  # all that `numbers` reads of an encoding


@dataclass(frozen=True, eq=False)
class LazySignals:
    """The lazy counterpart of a `Stack`. It can be sent to a worker.

    Attributes
    ----------
    stored : files, or a Dask array in the input's axis order
    what : the signals' name in messages
    """

    layout: Layout
    stored: Any
    what: str
    encoding: dict[str, Any]

    @property
    def order(self) -> Ints:
        """The signals in time order."""
        times = self.layout.times
        return np.arange(self.layout.n_signals) if times is None else times.argsort(kind="stable")

    def matrix(self, blocks: Sequence[Ints]) -> Any:
        """A Dask array (signals, grid.size) with one chunk for each list of rows."""
        import dask.array as da

        rows, lengths = np.concatenate(blocks), tuple(map(len, blocks))
        if isinstance(self.stored, Rows):
            given, load, owner = da.from_array(rows, (lengths,)), LazySignals.read, self
        else:
            given = self._signals_first()[rows]
            given = given.rechunk((lengths, *given.shape[1:]))
            load, owner = LazySignals._from_chunk, replace(self, stored=None)  # type: ignore[assignment]
        axes = (0, *range(2, given.ndim + 1))
        return da.blockwise(
            load, (0, 1), shared(owner), None, given, axes,
            new_axes={1: self.layout.grid.size}, concatenate=True, meta=np.empty((0, 0)),
        )  # fmt: skip

    def read(self, rows: Ints) -> Floats:
        """These rows of the matrix, now. A task may call this too."""
        if isinstance(self.stored, Rows):
            return self._checked(self.stored.read(rows))
        return self._from_chunk(_compute(self._signals_first()[rows]))

    def stack(self, rows: Ints, values: Floats) -> Stack:
        """These rows of the matrix, with their labels."""
        return Stack(values, self.layout.part(rows))

    def _signals_first(self) -> Any:
        axis = self.layout.signal_axis
        return self.stored[None] if axis is None else np.moveaxis(self.stored, axis, 0)

    def _from_chunk(self, chunk: Array) -> Floats:
        axis, labels = self.layout.signal_axis, self.layout.labels
        values: Any = chunk[0] if axis is None else np.moveaxis(chunk, 0, axis)
        if labels.kind == "DataArray":
            values = xr.DataArray(values, attrs=labels.attrs)
            values.encoding = self.encoding
        return self._checked(numbers(values, self.what))

    def _checked(self, values: Array) -> Floats:
        matrix = self.layout.to_matrix(values)
        check_values(matrix, self.what)
        return matrix


def is_lazy(data: Any) -> bool:
    """True for Dask-backed arrays, and for files and their names."""
    if isinstance(data, NetcdfSource) or _paths(data):
        return True
    array = data.chunks and data.data if isinstance(data, xr.DataArray) else data
    return hasattr(array, "dask") and hasattr(array, "numblocks")


def lazy_signals(
    data: Any,
    layout_of: Callable[[Any, str | int | None], Layout],
    dim: str | int | None,
    what: str,
    likely_var: Any = None,
) -> LazySignals:
    """Open what `is_lazy` accepts. `layout_of` takes the labelled data and their signals' axis."""
    if paths := _paths(data):
        options = ReadOptions(dim=None if dim is None else str(dim), likely_var=likely_var)
        with closing(_open(paths, options, what)) as source:
            return _of_source(source, _with_dates(source.outline()), layout_of, what)
    if isinstance(data, NetcdfSource):
        return _of_source(data, data.outline(), layout_of, what)
    if np.isnan(data.shape).any():
        raise ValueError(f"The {what} has chunks of unknown size. Call compute_chunk_sizes().")
    numbers(np.empty(0, data.dtype), what)
    if not isinstance(data, xr.DataArray):
        return LazySignals(layout_of(data, dim), data, what, {})
    encoding = {key: data.encoding[key] for key in _PACKING if key in data.encoding}
    return LazySignals(layout_of(data, dim), data.data, what, encoding)


def shared(value: Any) -> Any:
    """`value` as one node of a graph, so that it travels once and Dask does not look inside."""
    import dask

    # Dask would take a dataclass apart, and hash every byte of a model for its name.
    return dask.delayed(partial(_same, value), name=f"shared-{uuid.uuid4().hex}")()  # type: ignore[attr-defined]


def _same(value: Any) -> Any:
    return value


def _paths(data: Any) -> list[Any]:
    names = list(data) if isinstance(data, list | tuple) else [data]
    return names if all(isinstance(name, str | os.PathLike) for name in names) else []


def _open(paths: list[Any], options: ReadOptions, what: str) -> NetcdfSource:
    from corrkernel._io.formats import open_source

    try:
        source = open_source(paths, options)
    except SeveralVariablesError as error:
        raise ValueError(
            f"The {what} leaves open which variable is meant: {listing(error.names, 30)}. Pass "
            "one, as in xarray.open_mfdataset(files)[name]."
        ) from None
    if not isinstance(source, NetcdfSource):
        source.close()
        raise ValueError(
            f"Only NetCDF files and Zarr stores can be given by name, and {paths[0]} is neither. "
            "Load it first, or use the corrkernel command."
        )
    return source


def _of_source(
    source: NetcdfSource, outline: xr.DataArray, layout_of: Callable[..., Layout], what: str
) -> LazySignals:
    check_stored(outline.size, source.paths)
    require("dask", "Streaming from files")
    layout = layout_of(outline, source.dim)
    # One block must fit, and so must the few arrays of that size that any pass holds.
    check_memory(4 * layout.grid.size * BYTES_PER_CELL, source.paths[0])
    rows = source.rows(layout.signal_dim)
    source.close()  # HDF5 does not like one file to be open twice
    return LazySignals(layout, rows, what, {})


def _with_dates(outline: xr.DataArray) -> xr.DataArray:
    """Times as xarray would give them, where it can: "months since" stays numbers."""
    with suppress(ValueError, OverflowError):
        coords = xr.decode_cf(outline.coords.to_dataset(), decode_timedelta=False).coords
        return outline.assign_coords(coords)
    return outline


def _compute(array: Any) -> Any:
    """Compute without waiting for a thread of the pool or the worker that this may be on."""
    if distributed := sys.modules.get("distributed"):
        try:
            distributed.get_worker()
        except ValueError:
            if distributed.futures_of(array):
                return array.compute()
        else:
            with distributed.worker_client() as client:
                return client.compute(array).result()
    return array.compute(scheduler="synchronous")
