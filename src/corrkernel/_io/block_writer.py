"""Results as a NetCDF file or a Zarr store, written a block of signals at a time.

One process writes, whoever computes: a worker that died with a NetCDF file open would ruin it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import computed_attrs
from corrkernel._base.arrays import Array, Ints
from corrkernel._io.many_files import stored_alike
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_library import LOCK, write_dataset
from corrkernel._io.netcdf_writer import drafted, results_dataset, start_zarr
from corrkernel._io.provenance import Provenance
from corrkernel._io.rows import runs
from corrkernel._io.source import RESULT_SUFFIXES, Fields, by_variable

_CHUNK_CELLS = 2**19

Write = Callable[[Ints, Fields], None]


@contextmanager
def block_writer(
    path: Path,
    fields: Fields,
    source: NetcdfSource | None,
    provenance: Provenance,
    dim: str,
    unwritten: Callable[..., Any],
) -> Iterator[Write]:
    """Yield ``write(rows, values by suffix)``, for any thread to call.

    `fields` are lazy results, which are not computed. ``unwritten(shape, dtype=, chunks=)`` makes a
    lazy array to stand for values that come later. The output appears when the block ends.
    """
    copied, lazy = {}, {}
    for name in _bulky_companions(source, dim) if source else ():
        assert source
        first, alike = source.parts[0].variables[name], stored_alike(source.parts, name)
        rows = source.rows_of(name, dim) if alike else source.unpacked(name, dim)
        blank = unwritten(tuple(rows.sizes.values()), dtype=rows.dtype, chunks=-1)
        storage = (first.attrs, first.encoding) if alike else (computed_attrs(first.attrs), {})
        copied[name], lazy[name] = (rows, alike), xr.Variable(tuple(rows.sizes), blank, *storage)
    dataset = results_dataset(fields, source, provenance, lazy)
    targets = [str(name) for name in dataset.data_vars if f"{name}_std" in dataset]
    if source:
        targets = [source.name]
        source.close()
    for name in [*copied, *(target + suffix for target in targets for suffix in fields)]:
        variable = dataset.variables[name]
        count = variable.sizes[dim]
        steps = int(np.clip(_CHUNK_CELLS * count // variable.size, 1, count))
        chunks = tuple(steps if d == dim else length for d, length in variable.sizes.items())
        variable.data = unwritten(variable.shape, dtype=variable.dtype, chunks=chunks)
        variable.encoding["chunksizes"] = chunks

    with drafted(path) as draft, (_zarr if draft.is_dir() else _netcdf)(dataset, draft) as put:

        def store(name: str, rows: Ints, values: Array) -> None:
            axis = dataset.variables[name].dims.index(dim)
            for among, span in runs(rows):
                put(name, (*[slice(None)] * axis, span), values.take(among, axis))

        def write(rows: Ints, results: Fields) -> None:
            for target, own in zip(targets, by_variable(results).values(), strict=True):
                for suffix, values in own.items():
                    store(target + suffix, rows, values)
            for name, (reader, alike) in copied.items():
                store(name, rows, reader.read(rows, stored=alike))

        yield write


def _bulky_companions(source: NetcdfSource, dim: str) -> list[str]:
    """The other variables that have a field for each signal, such as flags of quality."""
    results = {source.name + suffix for suffix in ("", *RESULT_SUFFIXES)}
    return [
        str(name)
        for name, variable in source.parts[0].data_vars.items()
        if name not in results
        and variable.dtype.kind in "iuf"
        and variable.size > 4 * variable.sizes.get(dim, 1)  # not the bounds of the times
        and source.in_all_files(name, dim)
        and source.changes(name, dim)
    ]


@contextmanager
def _netcdf(dataset: xr.Dataset, path: Path) -> Iterator[Callable[[str, Any, Array], None]]:
    import netCDF4

    write_dataset(dataset, path)
    with LOCK:
        file = netCDF4.Dataset(path, "a")
        file.set_auto_maskandscale(False)
        for name, variable in dataset.variables.items():
            if variable.chunks:  # or each would keep up to 64 MB of what has been written
                file[str(name)].set_var_chunk_cache(size=2**23)

    def put(name: str, index: Any, values: Array) -> None:
        with LOCK:
            if file.isopen():  # threads finish their blocks even after another has failed
                file[name][index] = values

    try:
        yield put
    finally:
        with LOCK:
            file.close()


@contextmanager
def _zarr(dataset: xr.Dataset, path: Path) -> Iterator[Callable[[str, Any, Array], None]]:
    import zarr

    start_zarr(dataset, path)
    group: Any = zarr.open_group(path, mode="r+")
    lock = threading.Lock()  # two blocks may share a chunk

    def put(name: str, index: Any, values: Array) -> None:
        with lock:
            if group is not None:
                _with_empty_chunks(group, name)[index] = values

    try:
        yield put
    finally:
        with lock:
            group = None


def _with_empty_chunks(group: Any, name: str) -> Any:
    """An array that writes even chunks of zeros. Only zarr 3 would leave them out."""
    array = group[name]
    return (
        array.with_config({"write_empty_chunks": True}) if hasattr(array, "with_config") else array
    )
