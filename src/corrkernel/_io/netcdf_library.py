"""The lock on the NetCDF library, which crashes the interpreter if two threads enter it.

xarray locks the library only while values move, and not while it opens a file or handles
attributes. So each of our operations holds xarray's lock from start to end.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

# What the library raises on bytes that it cannot make sense of.
UNREADABLE = (OSError, RuntimeError, AttributeError, KeyError, IndexError, UnicodeError)


class _ReentrantLock:
    """xarray's lock, which the thread that holds it may take again."""

    def __init__(self) -> None:
        self._turn, self._depth = threading.RLock(), 0

    def acquire(self, blocking: bool = True) -> bool:
        if not self._turn.acquire(blocking):
            return False
        if not self._depth and not NETCDF4_PYTHON_LOCK.acquire(blocking):
            self._turn.release()
            return False
        self._depth += 1
        return True

    def release(self) -> None:
        self._depth -= 1
        if not self._depth:
            NETCDF4_PYTHON_LOCK.release()
        self._turn.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()

    def __reduce__(self) -> str:
        return "LOCK"  # a copy of a dataset shares the one lock of its process


LOCK = _ReentrantLock()


def open_dataset(path: Path, **decoding: Any) -> xr.Dataset:
    """A lazy dataset. It has no indexes, which would load the axes before their size is checked."""
    with LOCK:
        return xr.open_dataset(
            path.resolve(), engine="netcdf4", lock=LOCK, create_default_indexes=False, **decoding
        )


def write_dataset(dataset: xr.Dataset, path: Path) -> None:
    """Write a new file. Dask arrays are declared, and their values are left unwritten."""
    for variable in dataset.variables.values():
        if not variable.chunks:
            variable.load()  # reading a user's file needs the lock, so it must come first
    unlimited = [dim for dim in dataset.encoding.get("unlimited_dims", ()) if dim in dataset.dims]
    with LOCK:
        store = xr.backends.NetCDF4DataStore.open(path, mode="w", lock=LOCK)  # type: ignore[no-untyped-call]
        try:
            dataset.dump_to_store(store, unlimited_dims=unlimited)
        finally:
            store.close()


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Name the likely cause of the library's failures to write, which say only "HDF error"."""
    try:
        yield
    except RuntimeError as error:
        if "NetCDF" not in str(error):
            raise
        raise OSError(f"Could not write {path} ({error}). Is the disk full?") from error


@contextmanager
def stored_file(path: Path, mode: Any = "r") -> Iterator[Any]:
    """A `netCDF4.Dataset` that reads and writes numbers as they are stored."""
    import netCDF4

    with LOCK, netCDF4.Dataset(path, mode) as file:
        file.set_auto_maskandscale(False)
        yield file
