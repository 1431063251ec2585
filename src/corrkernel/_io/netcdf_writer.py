"""Results as a NetCDF file or a Zarr store."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._base.extras import require
from corrkernel._io.atomic import atomic_output
from corrkernel._io.cf_output import (
    cf_name,
    described,
    station_series,
    table_units,
    without_dangling,
)
from corrkernel._io.long_tables import LongTable
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_library import write_dataset, writing
from corrkernel._io.provenance import Provenance
from corrkernel._io.source import (
    FLAG_SUFFIXES,
    RESULT_SUFFIXES,
    Fields,
    Source,
    by_variable,
    check_result_names,
)
from corrkernel._io.stored import is_zarr
from corrkernel._io.variables import as_data_array, first_of
from corrkernel._io.wide_tables import WideTable

ZARR_SUFFIX = ".zarr"

_MEANINGS = {
    "_std": "standard deviation of {}",
    "_lower": "lower end of the 95% interval of {}",
    "_upper": "upper end of the 95% interval of {}",
    "_filled": "whether {} was filled in",
    "_suspect": "whether the reading of {} was set aside as suspect",
}
_KEPT_ENCODING = ("dtype", "char_dim_name", "units", "calendar", "zlib", "complevel", "shuffle")
_ZARR_ENCODING = ("units", "calendar", "_FillValue")


def write_netcdf(
    path: Path, fields: Fields, source: Source | None, provenance: Provenance | None
) -> None:
    """Write the results as floats, with all else that a NetCDF source holds beside them."""
    dataset = results_dataset(fields, source, provenance).compute()
    if source is not None:
        source.close()  # it may be the file to replace, and Windows replaces none that is open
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
    with atomic_output(path, folder=path.suffix.lower() == ZARR_SUFFIX) as draft, writing(path):
        yield draft


def start_zarr(dataset: xr.Dataset, folder: Path) -> None:
    """Write a store of version 2, which every reader knows. Lazy values are left unwritten."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        encoding = variable.encoding
        variable.encoding = {key: encoding[key] for key in _ZARR_ENCODING if key in encoding}
    lazy = any(variable.chunks for variable in dataset.variables.values())
    # A chunk that is left out for holding only zeros is garbage to zarr 2 without a fill value.
    dataset.to_zarr(folder, mode="w", zarr_format=2, compute=not lazy, write_empty_chunks=True)  # type: ignore[call-overload]


def results_dataset(
    fields: Fields,
    source: Source | None,
    provenance: Provenance | None,
    lazy: Mapping[str, xr.Variable] | None = None,
) -> xr.Dataset:
    """The contents of an output. `lazy` stands in for companions that are too large to load."""
    source = first_of(source)
    results = {
        name: {suffix: as_data_array(field) for suffix, field in own.items()}
        for name, own in _by_quantity(fields, source).items()
    }
    if isinstance(source, NetcdfSource):
        stale = [name + suffix for name in results for suffix in ("", *RESULT_SUFFIXES)]
        dataset = source.companions([*stale, *(lazy or {})]).assign(lazy or {})
    else:
        dataset = xr.merge(
            [own[""].coords.to_dataset() for own in results.values()],
            compat="override",
            join="exact",
        ).copy()
        dataset = described(dataset, ", ".join(results))
        if isinstance(fields[""], xr.Dataset):
            dataset.attrs |= fields[""].attrs
    if provenance:
        dataset.attrs = dataset.attrs | provenance.attributes(dataset.attrs)
    elif not isinstance(source, NetcdfSource):
        dataset.attrs.setdefault("history", f"Written by corrkernel {version('corrkernel')}")
    for variable in dataset.variables.values():
        variable.encoding = {k: v for k, v in variable.encoding.items() if k in _KEPT_ENCODING}
        if "_FillValue" not in variable.attrs:  # or xarray would give every axis one
            variable.encoding["_FillValue"] = None
    for title, own in results.items():
        name, main, compressed = title, own[""], False
        if isinstance(source, NetcdfSource):
            compressed = bool(source.parts[0][name].encoding.get("zlib"))
        else:
            name = cf_name(title, dataset)
            main = main.assign_attrs({"long_name": title} | main.attrs)
        for suffix, field in own.items():
            values = field.data.astype(np.int8) if field.dtype == bool else field.data
            small = compressed or suffix in FLAG_SUFFIXES
            encoding = {"zlib": True, "complevel": 1} if small else {}
            attrs = _attributes(main.attrs, name, suffix)
            attrs = table_units(attrs) if isinstance(source, WideTable | LongTable) else attrs
            dataset[name + suffix] = xr.Variable(main.dims, values, attrs, encoding)
        linked = [*str(main.attrs.get("ancillary_variables", "")).split(), *(name + s for s in own)]
        if linked := [other for other in dict.fromkeys(linked) if other != name]:
            dataset[name].attrs["ancillary_variables"] = " ".join(linked)
    dataset.attrs = _storable(dataset.attrs)
    for variable in dataset.variables.values():
        variable.attrs = _storable(variable.attrs)
    return without_dangling(station_series(dataset) if isinstance(source, LongTable) else dataset)


def _storable(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """NetCDF holds text and numbers alone, so a value such as True or None becomes text."""

    def is_held(value: Any) -> bool:
        several = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)
        items = list(value) if several else [value[()] if isinstance(value, np.ndarray) else value]
        numbers = (isinstance(i, int | float | np.number) and type(i) is not bool for i in items)
        return all(numbers) or all(isinstance(item, str | bytes) for item in items)

    return {key: value if is_held(value) else str(value) for key, value in attrs.items()}


def _by_quantity(fields: Fields, source: Source | None) -> dict[str, Fields]:
    """The results of each variable. Columns that each have units of their own are variables."""
    if not isinstance(source, WideTable):
        return by_variable(fields)
    units = source.read().attrs.get("column_units")
    names, arrays = list(fields[""]), {s: as_data_array(field) for s, field in fields.items()}
    if not units:
        return {"values": arrays}
    check_result_names(map(str, names))
    return {
        name: {
            suffix: array.sel(site=name, drop=True).assign_attrs(
                {"units": units[name]} if name in units else {}
            )
            for suffix, array in arrays.items()
        }
        for name in names
    }


def _attributes(attrs: dict[Any, Any], name: str, suffix: str) -> dict[Any, Any]:
    if not suffix:
        return dict(attrs)
    own: dict[str, Any] = {"long_name": _MEANINGS[suffix].format(name)}
    if is_flag := suffix in FLAG_SUFFIXES:
        own["flag_values"] = np.array([0, 1], np.int8)
        own["flag_meanings"] = f"not{suffix} {suffix[1:]}"
    inherited = ("grid_mapping",) if is_flag else ("grid_mapping", "units")
    return own | {key: attrs[key] for key in inherited if key in attrs}
