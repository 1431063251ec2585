"""GRIB files of edition 1 or 2, as cfgrib presents them in the terms of the CF conventions."""

import logging
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from corrkernel._archive.labels import listing
from corrkernel._base.extras import require
from corrkernel._base.warning import warn

GRIB_SUFFIXES = (".grib", ".grb", ".grib1", ".grb1", ".grib2", ".grb2")


def is_grib(path: Path) -> bool:
    """True by the ending or, since weather services often give none, by the first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(8)
    return path.suffix.lower() in GRIB_SUFFIXES or (start[:4] == b"GRIB" and start[7:] in b"\1\2")


def open_grib(path: Path) -> xr.Dataset:
    """The fields of a file, lazily, with the time for which each is valid as their time axis."""
    require("cfgrib", f"Reading {path}", "grib")
    import cfgrib
    from eccodes import CodesInternalError

    logging.getLogger("cfgrib").addHandler(logging.NullHandler())  # or it prints tracebacks
    # Without an index path, cfgrib leaves no file beside the input.
    backend = {"indexpath": "", "errors": "raise"}
    undecoded = {"decode_times": False, "decode_timedelta": False, "cache": False}
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            groups = cfgrib.open_datasets(str(path.resolve()), backend_kwargs=backend, **undecoded)
    except (CodesInternalError, EOFError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is truncated, damaged or not GRIB. Copy it again.") from error
    fields = [_by_valid_time(field, path) for group in groups for field in group.data_vars.values()]
    dataset, left_out, dropped = xr.Dataset(attrs=groups[0].attrs), [], []
    for field in sorted(fields, key=lambda field: -field.size):
        name = field.name
        if name in dataset:  # the same quantity on another kind of level
            name = f"{name}_{field.attrs['GRIB_typeOfLevel']}"
        clash = [
            n
            for n, c in field.coords.items()
            if n in dataset and not c.variable.equals(dataset[n].variable)
        ]
        if any(field[n].ndim for n in clash):
            left_out.append(name)
        else:  # such as a height of 2 m for one field and of 10 m for another
            dropped += clash
            dataset[name] = field.drop_vars(
                [n for n in dropped if n in field.coords and not field[n].ndim]
            )
            dataset = dataset.drop_vars(clash)
    if left_out:
        warn(
            f"{listing(left_out)} in {path} have other times, levels or grids than the largest "
            "field, and are left out. To fill them, copy them to a file of their own."
        )
    return dataset


def _by_valid_time(field: xr.DataArray, path: Path) -> xr.DataArray:
    """Replace the start and the step of forecasts by one time."""
    valid = field["valid_time"].variable.to_base_variable()
    attrs = {key: valid.attrs[key] for key in ("units", "calendar")} | {"standard_name": "time"}
    field = field.drop_vars(["time", "step", "valid_time"], errors="ignore")
    field.attrs = {
        k: v for k, v in field.attrs.items() if not (k == "standard_name" and v == "unknown")
    }
    if valid.ndim < 2:
        field = (
            field.rename(dict.fromkeys(valid.dims, "time")) if valid.dims == ("step",) else field
        )
        return field.assign_coords(time=(("time",) * valid.ndim, valid.to_numpy(), attrs))
    # cfgrib pads the pairs of a start and a step that the file lacks.
    field = field.stack(forecast=valid.dims, create_index=False).transpose("forecast", ...)
    present = field.notnull().any(field.dims[1:]).to_numpy()
    times = valid.to_numpy().ravel()[present]
    if len(np.unique(times)) < len(times):
        raise ValueError(
            f"{path} has several forecasts of {field.name!r} for one time. Keep one for each time."
        )
    field = field[present].rename(forecast="time").assign_coords(time=("time", times, attrs))
    return field.sortby("time")
