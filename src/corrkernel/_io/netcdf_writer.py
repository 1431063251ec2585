"""Results as a NetCDF file or a Zarr store."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._base.extras import require
from corrkernel._io.atomic import atomic_output
from corrkernel._io.cf import is_zarr
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_library import write_dataset
from corrkernel._io.source import RESULT_SUFFIXES, Fields, Source

ZARR_SUFFIX = ".zarr"

_MEANINGS = {
    "_std": "standard deviation of {}",
    "_lower": "lower end of the 95% interval of {}",
    "_upper": "upper end of the 95% interval of {}",
    "_filled": "whether {} was filled in",
}
_KEPT_ENCODING = ("dtype", "char_dim_name", "units", "calendar", "zlib", "complevel", "shuffle")
_ZARR_ENCODING = ("units", "calendar", "_FillValue")


def write_netcdf(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write the results as floats, with all else that a NetCDF source holds beside them."""
    dataset = results_dataset(fields, source).compute()
    with drafted(path) as draft:
        if draft.is_dir():
            start_zarr(dataset, draft)
        else:
            write_dataset(dataset, draft)


def check_zarr_output(path: Path) -> None:
    """Refuse to replace a folder of other things."""
    require("zarr", f"Writing {path}")
    if path.is_dir() and not is_zarr(path) and any(path.iterdir()):
        raise ValueError(f"{path} is a folder that holds no Zarr store. Choose another name.")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """`atomic_output` for a NetCDF file, or for the folder of a Zarr store."""
    with atomic_output(path, folder=path.suffix.lower() == ZARR_SUFFIX) as draft:
        try:
            yield draft
        except RuntimeError as error:
            if "NetCDF" not in str(error):
                raise
            raise OSError(f"Could not write {path} ({error}). Is the disk full?") from error


def start_zarr(dataset: xr.Dataset, folder: Path) -> None:
    """Write a store of version 2, which every reader knows. Lazy values are left unwritten."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        encoding = variable.encoding
        variable.encoding = {key: encoding[key] for key in _ZARR_ENCODING if key in encoding}
    lazy = any(variable.chunks for variable in dataset.variables.values())
    dataset.to_zarr(folder, mode="w", zarr_format=2, compute=not lazy)  # type: ignore[call-overload]


def results_dataset(
    fields: Fields, source: Source | None, lazy: Mapping[str, xr.Variable] | None = None
) -> xr.Dataset:
    """The contents of an output. `lazy` stands in for companions that are too large to load."""
    main = _as_data_array(fields[""])
    name = "values" if main.name is None else str(main.name)
    compressed = False
    if isinstance(source, NetcdfSource):
        stale = [name + suffix for suffix in RESULT_SUFFIXES]
        dataset = source.companions([*stale, *(lazy or {})]).assign(lazy or {})
        compressed = bool(source.parts[0][name].encoding.get("zlib"))
    else:
        dataset = main.coords.to_dataset().copy()
    for variable in dataset.variables.values():
        variable.encoding = {k: v for k, v in variable.encoding.items() if k in _KEPT_ENCODING}
        if "_FillValue" not in variable.attrs:  # or xarray would give every axis one
            variable.encoding["_FillValue"] = None
    for suffix, field in fields.items():
        values = _as_data_array(field).data
        attrs = _attributes(main.attrs, name, suffix)
        values = values.astype(np.int8) if values.dtype == bool else values
        encoding = {"zlib": True, "complevel": 1} if compressed or suffix == "_filled" else {}
        dataset[name + suffix] = xr.Variable(main.dims, values, attrs, encoding)
    linked = [*str(main.attrs.get("ancillary_variables", "")).split(), *(name + s for s in fields)]
    if linked := [other for other in dict.fromkeys(linked) if other != name and other in dataset]:
        dataset[name].attrs["ancillary_variables"] = " ".join(linked)
    return dataset


def _attributes(attrs: dict[Any, Any], name: str, suffix: str) -> dict[Any, Any]:
    if not suffix:
        return dict(attrs)
    own: dict[str, Any] = {"long_name": _MEANINGS[suffix].format(name)}
    if suffix == "_filled":
        own |= {"flag_values": np.array([0, 1], np.int8), "flag_meanings": "not_filled filled"}
    inherited = ("grid_mapping",) if suffix == "_filled" else ("grid_mapping", "units")
    return own | {key: attrs[key] for key in inherited if key in attrs}


def _as_data_array(field: Any) -> xr.DataArray:
    if isinstance(field, pd.Series):
        field = field.to_frame().T
    if isinstance(field, pd.DataFrame):
        rows = field.index
        dated = isinstance(rows, pd.DatetimeIndex)
        rows = rows.tz_convert(None) if dated and rows.tz else rows
        dim = "time" if dated else "signal"
        coords = {dim: rows.to_numpy(), "site": field.columns.to_numpy()}
        return xr.DataArray(field.to_numpy(), coords, (dim, "site"))
    return field if isinstance(field, xr.DataArray) else xr.DataArray(np.asarray(field))
