"""What makes an output valid under the CF conventions."""

import re
from collections.abc import Container
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import is_bearing
from corrkernel._archive.references import grid_mapping
from corrkernel._archive.units import parse_unit
from corrkernel._io.cf import REFERENCES
from corrkernel._io.long_tables import STATION

_BEARINGS = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
}


def cf_name(title: str, taken: Container[Any]) -> str:
    """A name of letters, digits and underscores. One with a space could not be referred to."""
    name = re.sub(r"\W+", "_", title).strip("_") or "values"
    while name in taken:
        name += "_"
    return name


def described(coords: xr.Dataset, title: str) -> xr.Dataset:
    """Coordinates that come from no NetCDF file, with the attributes that say what they are."""
    for name, coord in coords.variables.items():
        usual = [attrs for which, attrs in _BEARINGS.items() if is_bearing(which, name, coord)]  # type: ignore[arg-type]
        if usual:
            coord.attrs = usual[0] | coord.attrs
        elif coord.dtype.kind == "M" and name == "time":
            coord.attrs = {"standard_name": "time"} | coord.attrs
            coord.encoding = {"dtype": "float64", "calendar": "standard"} | coord.encoding
        elif coord.ndim and "standard_name" not in coord.attrs:
            coord.attrs = {"long_name": str(name)} | coord.attrs
    mapping = grid_mapping(coords.coords)
    coords = coords.reset_coords(mapping) if mapping else coords
    return coords.drop_attrs(deep=False).assign_attrs(Conventions="CF-1.8", title=title)


def table_units(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """Units that UDUNITS does not know, such as ug/m3 LC, are valid only under another name."""
    unit = parse_unit(attrs["units"]) if "units" in attrs else None
    if unit is not None:
        return attrs | {"units": str(unit)}
    return {"original_units" if key == "units" else key: value for key, value in attrs.items()}


def station_series(dataset: xr.Dataset) -> xr.Dataset:
    """Series (time, station) as a CF time series, in its orthogonal form."""
    odd = [name for name in map(str, dataset.coords) if cf_name(name, ()) != name]
    dataset = dataset.rename({name: cf_name(name, dataset.variables) for name in odd})
    # An axis's own coordinate must be numbers.
    names = xr.Variable(STATION, dataset[STATION].to_numpy().astype(np.str_))
    names.attrs = {"cf_role": "timeseries_id", "long_name": "station"}
    dataset = dataset.drop_vars(STATION).assign_coords(
        {cf_name("station_name", dataset.variables): names}
    )
    return dataset.transpose(STATION, ...).assign_attrs(featureType="timeSeries")


def without_dangling(dataset: xr.Dataset) -> xr.Dataset:
    """Drop the references to variables that the dataset lacks, such as the bounds of an axis."""
    for variable in dataset.variables.values():
        for key in (*REFERENCES, "geometry", "formula_terms"):
            words = str(variable.attrs.get(key, "")).split()
            outside = str(dataset.attrs.get("external_variables", "")).split()
            absent = [
                w for w in words if w[-1] != ":" and w not in dataset.variables and w not in outside
            ]
            if key == "ancillary_variables" and len(absent) < len(words):
                variable.attrs[key] = " ".join(word for word in words if word not in absent)
            elif absent:
                del variable.attrs[key]
    return dataset
