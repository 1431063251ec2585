"""Results as a NetCDF file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._data.atomic import atomic_output
from corrkernel._data.files.netcdf import NetcdfSource
from corrkernel._data.files.source import RESULT_SUFFIXES, Fields, Source

_MEANINGS = {
    "_std": "standard deviation of {}",
    "_lower": "lower end of the 95% interval of {}",
    "_upper": "upper end of the 95% interval of {}",
    "_filled": "whether {} was filled in",
}
_KEPT_ENCODING = ("dtype", "char_dim_name", "units", "calendar", "zlib", "complevel", "shuffle")


def write_netcdf(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write the results as floats, with all else that a NetCDF source holds beside them."""
    main = _as_data_array(fields[""])
    name = "values" if main.name is None else str(main.name)
    compressed = False
    if isinstance(source, NetcdfSource):
        stale = [name + suffix for suffix in RESULT_SUFFIXES]
        dataset = source.companions().drop_vars(stale, errors="ignore")
        compressed = bool(source.parts[0][name].encoding.get("zlib"))
    else:
        dataset = main.coords.to_dataset().copy()
    for variable in dataset.variables.values():
        variable.encoding = {k: v for k, v in variable.encoding.items() if k in _KEPT_ENCODING}
        if "_FillValue" not in variable.attrs:  # or xarray would give every axis one
            variable.encoding["_FillValue"] = None
    for suffix, field in fields.items():
        values = np.asarray(field)
        attrs = _attributes(main.attrs, name, suffix)
        values = values.astype(np.int8) if values.dtype == bool else values
        encoding = {"zlib": True, "complevel": 1} if compressed or suffix == "_filled" else {}
        dataset[name + suffix] = xr.Variable(main.dims, values, attrs, encoding)
    linked = [*str(main.attrs.get("ancillary_variables", "")).split(), *(name + s for s in fields)]
    if linked := [other for other in dict.fromkeys(linked) if other != name and other in dataset]:
        dataset[name].attrs["ancillary_variables"] = " ".join(linked)
    unlimited = [dim for dim in dataset.encoding.get("unlimited_dims", ()) if dim in dataset.dims]
    with atomic_output(path) as draft:
        try:
            dataset.to_netcdf(draft, engine="netcdf4", unlimited_dims=unlimited)
        except RuntimeError as error:
            raise OSError(f"Could not write {path} ({error}). Is the disk full?") from error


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
