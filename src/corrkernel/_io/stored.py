"""Opening one NetCDF file, Zarr store or GRIB file, with its numbers as they are stored."""

import warnings
from pathlib import Path
from typing import Any

import xarray as xr

from corrkernel._base.extras import require
from corrkernel._base.limits import BYTES_PER_CELL, MAX_AXIS_LENGTH, check_count, check_memory
from corrkernel._io.cf import undeclared_coordinates
from corrkernel._io.container import KIND
from corrkernel._io.grib import is_grib, open_grib
from corrkernel._io.netcdf_library import UNREADABLE, open_dataset, stored_file
from corrkernel._io.ragged import aligned

_UNDECODED: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "cache"), False
)


def is_zarr(path: Path) -> bool:
    """True for the folder of a Zarr store, of either version."""
    return path.is_dir() and any((path / n).exists() for n in ("zarr.json", ".zgroup", ".zarray"))


def format_name(path: Path) -> str:
    """The format of a file that `open_stored` opens."""
    return "Zarr" if is_zarr(path) else "GRIB" if is_grib(path) else "NetCDF"


def has_groups(path: Path) -> bool:
    """Whether a NetCDF file or a Zarr store has groups under its root, which are never read."""
    if is_zarr(path):
        import zarr

        return any(zarr.open_group(path, mode="r").group_keys())
    with stored_file(path) as file:
        return bool(file.groups)


def open_stored(path: Path) -> xr.Dataset:
    """The file with its numbers as stored: lazy, packed, and with times as plain numbers.

    Its ``encoding["converted"]`` is true if the variables cannot be read from `path` by name.
    """
    dataset = _open(path)
    try:
        if KIND in dataset.attrs:
            raise ValueError(f"{path} is a corrkernel {dataset.attrs[KIND]} file, not data.")
        for dim, length in dataset.sizes.items():
            check_count(length, MAX_AXIS_LENGTH, f"steps along {dim!r}", path)
        _check_complete(path, dataset)
        if (series := aligned(dataset, path)) is not None:
            series.encoding["converted"] = True
        whole = dataset if series is None else series
        whole = whole.set_coords(undeclared_coordinates(whole))
        check_memory(sum(coord.size for coord in whole.coords.values()) * BYTES_PER_CELL, path)
    except (*UNREADABLE, ValueError) as error:
        dataset.close()
        if isinstance(error, UNREADABLE):
            raise unreadable(path) from error
        raise
    whole.set_close(dataset.close)
    return whole


def unreadable(path: Path) -> ValueError:
    if is_zarr(path):
        return ValueError(
            f"{path} is damaged, or is not a Zarr group with named axes, as xarray writes them."
        )
    return ValueError(
        f"{path} is truncated, damaged or not {format_name(path)}. Copy or download it again."
    )


def _open(path: Path) -> xr.Dataset:
    if is_grib(path):
        dataset = open_grib(path)
        dataset.encoding["converted"] = True
        return dataset
    if is_zarr(path):
        require("zarr", f"Reading {path}")
    # Indexes would load the axes before their size is checked.
    options: dict[str, Any] = _UNDECODED | {"create_default_indexes": False}
    try:
        if is_zarr(path):
            return xr.open_dataset(path.resolve(), engine="zarr", consolidated=False, **options)
        return open_dataset(path, **_UNDECODED)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is damaged, or has the name {error.object!r}, which is not UTF-8 as NetCDF "
            "requires. Rename it, as with ncrename."
        ) from error
    except (*UNREADABLE, ValueError, TypeError) as error:
        raise unreadable(path) from error


def _check_complete(path: Path, dataset: xr.Dataset) -> None:
    """The NetCDF library reads zeros past the end of a classic file that was cut short."""
    if path.is_dir():
        return
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature.startswith(b"CDF"):
        return
    numeric = [variable for variable in dataset.variables.values() if variable.dtype.kind in "iuf"]
    if path.stat().st_size < sum(variable.nbytes for variable in numeric):
        raise unreadable(path)
    if signature[3] in (1, 2):  # SciPy maps each variable of these versions to its exact bytes
        from scipy.io import netcdf_file

        with warnings.catch_warnings(action="ignore"):
            try:
                netcdf_file(path, mmap=True).close()
                return
            except (IndexError, TypeError, ValueError):
                pass
        raise unreadable(path)
