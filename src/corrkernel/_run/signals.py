"""Any input as a matrix (signals, grid.size), of which some rows are read at a time."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import listing
from corrkernel._archive.layout import Layout, archive_layout, signal_layout
from corrkernel._archive.stack import Stack, checked_matrix, matching_rows, stacked
from corrkernel._archive.times import with_dates
from corrkernel._archive.values import numbers
from corrkernel._base.arrays import Array, Bools, Floats, Ints
from corrkernel._base.extras import require
from corrkernel._base.limits import BYTES_PER_CELL, check_memory, check_stored
from corrkernel._base.progress import track
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.rows import Rows
from corrkernel._io.source import ReadOptions, SeveralVariablesError, file_names
from corrkernel._run.blocks import compute, compute_anywhere, map_chunks, shared, spans

T = TypeVar("T")
# All that `numbers` reads of an encoding.
_PACKING = ("scale_factor", "add_offset", "source", "dtype", "_Unsigned", "_FillValue")


@dataclass(frozen=True, eq=False)
class Signals:
    """Signals in memory, in files or in a Dask graph. They can be sent to a worker.

    Attributes
    ----------
    stored : the checked matrix itself, or files, or a Dask array in the input's axis order
    what : the signals' name in messages
    """

    layout: Layout
    stored: Any
    what: str
    encoding: dict[str, Any]

    @property
    def lazy(self) -> bool:
        return not isinstance(self.stored, np.ndarray)

    def spans(self) -> list[range]:
        """The blocks into which a job cuts the signals. Those in memory are one block."""
        count = self.layout.n_signals
        return spans(count, self.layout.grid.size) if self.lazy else [range(count)]

    def matrix(self, blocks: Sequence[Ints]) -> Any:
        """These lists of rows, joined. If lazy, it is a Dask array with a chunk for each list."""
        if not self.lazy:
            return self.read(np.concatenate(blocks))
        import dask.array as da

        rows, lengths = np.concatenate(blocks), tuple(map(len, blocks))
        if isinstance(self.stored, Rows):
            given, load, owner = da.from_array(rows, (lengths,)), Signals.read, self
        else:
            given = self._signals_first()[rows]
            given = given.rechunk((lengths, *given.shape[1:]))
            load, owner = Signals._from_chunk, replace(self, stored=None)  # type: ignore[assignment]
        axes = (0, *range(2, given.ndim + 1))
        return da.blockwise(
            load, (0, 1), shared(owner), None, given, axes,
            new_axes={1: self.layout.grid.size}, concatenate=True, meta=np.empty((0, 0)),
        )  # fmt: skip

    def read(self, rows: Ints) -> Floats:
        """These rows of the matrix, now. A task may call this too."""
        if not self.lazy:
            whole = np.array_equal(rows, np.arange(len(self.stored)))
            return np.asarray(self.stored if whole else self.stored[rows])
        if isinstance(self.stored, Rows):
            return checked_matrix(self.layout, self.stored.read(rows), self.what)
        return self._from_chunk(compute_anywhere(self._signals_first()[rows]))

    def take(self, rows: Ints, columns: Bools) -> Floats:
        """Part of the matrix, read a few rows at a time so that the other columns take no room.

        The result may be the stored matrix itself, and must not be changed.
        """
        if not self.lazy and columns.all():
            return self.read(rows)
        blocks, label = [rows[span] for span in spans(len(rows), len(columns))], "Reading a sample"
        if hasattr(self.stored, "dask"):  # in one graph, which computes each input chunk once
            keep, chunks = partial(np.compress, columns, axis=1), tuple(map(len, blocks))
            matrix = self.matrix(blocks).map_blocks(
                keep, chunks=(chunks, columns.sum()), dtype=float
            )
            return np.asarray(compute(label, len(blocks[0]) * len(columns), matrix)[0])
        values, at = np.empty((len(rows), columns.sum())), 0
        for block in track(blocks, label if self.lazy else "", len(blocks)):
            values[at : at + len(block)] = self.read(block).compress(columns, axis=1)
            at += len(block)
        return values

    def map(self, work: Callable[[Floats], T], label: str) -> list[T]:
        """``work(values)`` for each block, with the signals in the input's order."""
        blocks = [np.asarray(span) for span in self.spans()]
        return map_chunks(work, self.matrix(blocks), label)

    def _signals_first(self) -> Any:
        axis = self.layout.signal_axis
        return self.stored[None] if axis is None else np.moveaxis(self.stored, axis, 0)

    def _from_chunk(self, chunk: Array) -> Floats:
        axis, labels = self.layout.signal_axis, self.layout.labels
        values: Any = chunk[0] if axis is None else np.moveaxis(chunk, 0, axis)
        if labels.kind == "DataArray":
            values = xr.DataArray(values, attrs=labels.attrs)
            values.encoding = self.encoding
        return checked_matrix(self.layout, numbers(values, self.what), self.what)


def archive_signals(
    data: Any, dim: str | int | None, times: Any, coords: Any, what: str = "archive"
) -> Signals:
    """An archive, which defines a grid of its own."""
    return _signals(data, partial(archive_layout, times=times, coords=coords), dim, what)


def signals_on(
    grid: Grid, data: Any, dim: str | int | None, times: Any = None, what: str = "input"
) -> Signals:
    """One signal or many, matched to a model's grid."""
    layout_of = partial(signal_layout, grid=grid, times=times, what=what)
    return _signals(data, layout_of, dim, what, grid.name)


def noise_reader(noise: Any, signals: Signals) -> Callable[[Ints], Floats] | None:
    """A function from the numbers of some signals to the user's noise in them."""
    if noise is None:
        return None
    layout, rows = signals.layout, np.arange(signals.layout.n_signals)
    per_cell = sorted(getattr(noise, "shape", ())) == sorted(layout.labels.shape)
    if not (signals.lazy and per_cell and _is_lazy(noise)):
        blank = np.broadcast_to(np.nan, (len(rows), layout.grid.size))
        matrix = Stack(blank, layout).align(noise, "noise")
        matrix = matrix if matrix.strides[0] else matrix[:1]  # one row serves all the signals
        matrix = matrix if matrix.strides[1] else matrix[:, :1]  # and one column all the sites
        return partial(_renumbered, Signals(layout, matrix, "noise", {}), rows % len(matrix))
    dim = layout.signal_dim if hasattr(noise, "dims") else layout.signal_axis
    lazy = signals_on(layout.grid, noise, dim, what="noise")
    own, wanted = lazy.layout.times, layout.times
    if own is None or wanted is None:
        matched = matching_rows(layout, lazy.layout, "noise")
        rows = rows if matched is None else matched
    elif (own != wanted).any():
        rows = own.argsort()[np.searchsorted(np.sort(own), wanted).clip(max=len(own) - 1)]
        if (own[rows] != wanted).any():
            raise ValueError("The noise has no values for some of the input's times. Add them.")
    return partial(_renumbered, lazy, rows)


def _renumbered(signals: Signals, numbers: Ints, rows: Ints) -> Floats:
    values, sites = signals.read(numbers[rows]), signals.layout.grid.size
    return values if values.shape[1] == sites else np.repeat(values, sites, axis=1)


def _is_lazy(data: Any) -> bool:
    """True for Dask-backed arrays, and for files and their names."""
    if isinstance(data, NetcdfSource) or file_names(data):
        return True
    array = data.chunks and data.data if isinstance(data, xr.DataArray) else data
    return hasattr(array, "dask") and hasattr(array, "numblocks")


def _signals(
    data: Any,
    layout_of: Callable[..., Layout],
    dim: str | int | None,
    what: str,
    likely_var: Any = None,
) -> Signals:
    """Open any input. `layout_of` takes the labelled data and the `dim` of their signals."""
    if not _is_lazy(data):
        stack = stacked(data, partial(layout_of, dim=dim), what)
        return Signals(stack.layout, stack.values, what, {})
    if paths := file_names(data):
        options = ReadOptions(dim=None if dim is None else str(dim), likely_var=likely_var)
        with closing(_open(paths, options, what)) as source:
            return _of_source(source, with_dates(source.outline()), layout_of, what)
    if isinstance(data, NetcdfSource):
        return _of_source(data, data.outline(), layout_of, what)
    if np.isnan(data.shape).any():
        raise ValueError(f"The {what} has chunks of unknown size. Call compute_chunk_sizes().")
    numbers(np.empty(0, data.dtype), what)
    if not isinstance(data, xr.DataArray):
        return Signals(layout_of(data, dim=dim), data, what, {})
    encoding = {key: data.encoding[key] for key in _PACKING if key in data.encoding}
    return Signals(layout_of(data, dim=dim), data.data, what, encoding)


def _open(paths: list[Any], options: ReadOptions, what: str) -> NetcdfSource:
    from corrkernel._io.formats import open_source

    try:
        source = open_source(paths, options)
    except SeveralVariablesError as error:
        raise ValueError(
            f"The {what} leaves open which variable is meant: {listing(error.names, 30)}. Pass "
            "one, as in xarray.open_mfdataset(files)[name]."
        ) from None
    if not isinstance(source, NetcdfSource) or source.is_unpacked:
        source.close()
        raise ValueError(
            f"Only NetCDF files and Zarr stores can be given by name, and {paths[0]} is neither. "
            "Load it first with `corrkernel.read`."
        )
    return source


def _of_source(
    source: NetcdfSource, outline: xr.DataArray, layout_of: Callable[..., Layout], what: str
) -> Signals:
    check_stored(outline.size, source.paths)
    require("dask", "Streaming from files")
    layout = layout_of(outline, dim=source.dim)
    # One block must fit, and so must the few arrays of that size that any pass holds.
    check_memory(4 * layout.grid.size * BYTES_PER_CELL, source.paths[0])
    rows = source.rows(layout.signal_dim)
    source.close()  # HDF5 does not like one file to be open twice
    return Signals(layout, rows, what, {})
