"""Results as a NetCDF file or a Zarr store, written a block of signals at a time.

One process writes, whoever computes: a worker that died with a NetCDF file open would ruin it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import STORAGE_ATTRIBUTES
from corrkernel._base.arrays import Array, Ints
from corrkernel._io import cf
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_library import LOCK, write_dataset
from corrkernel._io.netcdf_writer import drafted, results_dataset, start_zarr
from corrkernel._io.rows import Rows, runs
from corrkernel._io.source import RESULT_SUFFIXES, Fields

_CHUNK_CELLS = 2**19

Write = Callable[[Ints, Mapping[str, Array]], None]


@contextmanager
def block_writer(path: Path, fields: Fields, source: NetcdfSource, dim: str) -> Iterator[Write]:
    """Yield ``write(rows, values by suffix)``, for any thread to call.

    `fields` are lazy results, which are not computed. The output appears when the block ends.
    """
    import dask.array as da

    bulky = _bulky_companions(source, dim)
    lazy = {}
    for name, rows in bulky.items():
        first = source.parts[0].variables[name]
        blank = da.empty(tuple(rows.sizes.values()), dtype=rows.dtype)
        lazy[name] = xr.Variable(tuple(rows.sizes), blank, first.attrs, first.encoding)
    copied = {name: rows for name, rows in bulky.items() if _stored_alike(source, name)}
    dataset = results_dataset(fields, source, lazy).drop_vars(set(bulky) - set(copied))
    source.close()
    for name in [*copied, *(source.name + suffix for suffix in fields)]:
        variable = dataset.variables[name]
        count = variable.sizes[dim]
        steps = int(np.clip(_CHUNK_CELLS * count // variable.size, 1, count))
        chunks = tuple(steps if d == dim else length for d, length in variable.sizes.items())
        variable.data = da.empty(variable.shape, dtype=variable.dtype, chunks=chunks)
        variable.encoding["chunksizes"] = chunks

    with drafted(path) as draft, (_zarr if draft.is_dir() else _netcdf)(dataset, draft) as put:

        def store(name: str, rows: Ints, values: Array) -> None:
            axis = dataset.variables[name].dims.index(dim)
            for among, span in runs(rows):
                put(name, (*[slice(None)] * axis, span), values.take(among, axis))

        def write(rows: Ints, results: Mapping[str, Array]) -> None:
            for suffix, values in results.items():
                store(source.name + suffix, rows, values)
            for name, reader in copied.items():
                store(name, rows, reader.read(rows, stored=True))

        yield write


def _bulky_companions(source: NetcdfSource, dim: str) -> dict[str, Rows]:
    """The other variables that have a field for each signal, such as flags of quality."""
    first = source.parts[0]
    skipped = {source.name + suffix for suffix in ("", *RESULT_SUFFIXES)}
    if source.parts[1:]:
        skipped |= set(cf.data_candidates(first))
    return {
        str(name): source.rows(dim, str(name))
        for name, variable in first.data_vars.items()
        if name not in skipped
        and variable.dtype.kind in "iuf"
        and dim in variable.dims
        and variable.size > 4 * variable.sizes[dim]  # not the bounds of the times
        and all(name in part.variables for part in source.parts)
    }


def _stored_alike(source: NetcdfSource, name: str) -> bool:
    def storage(variable: xr.Variable) -> str:
        keys = sorted(STORAGE_ATTRIBUTES - {"actual_range"})
        return repr([variable.dtype, *(variable.attrs.get(key) for key in keys)])

    alike = len({storage(part.variables[name]) for part in source.parts}) == 1
    if not alike:
        warnings.warn(f"{name} is left out: the files pack it differently.", stacklevel=1)
    return alike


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
                group[name][index] = values

    try:
        yield put
    finally:
        with lock:
            group = None
