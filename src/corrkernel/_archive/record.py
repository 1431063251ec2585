"""Labels of any type <-> a dataset that NetCDF can hold, without pickle.

The structure is JSON text in one attribute, so a user's names never become NetCDF identifiers.
A JSON object is always ``{type: contents}``. Long numeric arrays become variables.
"""

import datetime
import json
from contextlib import suppress
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._base.arrays import Array

# A NetCDF variable costs a few kilobytes, so short arrays are smaller as text.
_LONGEST_INLINE = 256


def to_record(content: dict[str, Any], prefix: str) -> xr.Dataset:
    """Store `content` in variables and an attribute whose names start with `prefix`."""
    variables: dict[str, xr.Variable] = {}

    def numbers(values: Array) -> Any:
        if values.size <= _LONGEST_INLINE:
            return values.tolist()
        name = f"{prefix}array{len(variables)}"
        encoding = {"zlib": True, "shuffle": True, "_FillValue": None}
        variables[name] = xr.Variable(f"{name}_length", values, encoding=encoding)
        return name

    def array(values: Array) -> list[Any]:
        flat = values.astype(values.dtype.newbyteorder("="), copy=False).ravel()
        if flat.dtype.kind in "biufMm":
            stored = numbers(flat.view(np.int64) if flat.dtype.kind in "Mm" else flat)
        else:
            stored = [encode(item) for item in flat.tolist()]
        return [flat.dtype.str, values.shape, stored]

    def encode(item: Any) -> Any:
        match item:
            case np.str_():
                return str(item)
            case np.generic():
                return {"scalar": array(np.asarray(item))}
            case None | bool() | int() | float() | str():
                return item
            case bytes():
                return {"bytes": item.hex()}
            case list():
                return [encode(part) for part in item]
            case tuple():
                return {"tuple": [encode(part) for part in item]}
            case dict():
                return {"dict": [encode(list(pair)) for pair in item.items()]}
            case np.ndarray():
                return {"array": array(item)}
            case xr.Variable():
                calendar = {k: v for k, v in item.encoding.items() if k in ("units", "calendar")}
                return {"variable": encode([item.dims, item.to_numpy(), item.attrs, calendar])}
        name, parts = _take_apart(item)
        return {name: encode(parts)}

    text = json.dumps(encode(content), separators=(",", ":"))
    return xr.Dataset(variables, attrs={f"{prefix}record": text})


def from_record(dataset: xr.Dataset, prefix: str) -> dict[str, Any]:
    """The content that `to_record` stored."""

    def array(dtype: str, shape: list[int], stored: Any) -> Array:
        if np.dtype(dtype).kind == "O":
            return np.fromiter(stored, object, len(stored)).reshape(shape)
        values = dataset[stored].to_numpy() if isinstance(stored, str) else stored
        return np.array(values, dtype).reshape(shape)

    def decode(tagged: dict[str, Any]) -> Any:
        ((name, parts),) = tagged.items()
        match name:
            case "scalar":
                return array(*parts)[()]
            case "bytes":
                return bytes.fromhex(parts)
            case "tuple":
                return tuple(parts)
            case "dict":
                return dict(parts)
            case "array":
                return array(*parts)
            case "variable":
                return xr.Variable(*parts)
        return _put_together(name, parts)

    try:
        return dict(json.loads(dataset.attrs[f"{prefix}record"], object_hook=decode))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The file is damaged: its labels cannot be read ({error}).") from error


def _take_apart(item: Any) -> tuple[str, Any]:
    """The name and plain parts of an index or a date. Anything else is kept as its text."""
    if isinstance(item, pd.MultiIndex):
        return "levels", [item.get_level_values(level) for level in range(item.nlevels)]
    if isinstance(item, pd.RangeIndex):
        return "range", [item.start, item.stop, item.step, item.name]
    if isinstance(item, pd.DatetimeIndex):
        zone = None if item.tz is None else str(item.tz)
        instants = item.tz_convert(None) if zone else item
        return "instants", [instants.to_numpy(), zone, item.freqstr, item.name]
    if isinstance(item, pd.PeriodIndex):
        return "periods", [item.asi8, item.freqstr, item.name]
    if isinstance(item, pd.Index):
        return "index", [item.to_numpy(), item.dtype == object, item.name]
    if isinstance(item, datetime.datetime):
        return "datetime", item.isoformat()
    if isinstance(item, datetime.date):
        return "date", item.isoformat()
    if hasattr(item, "calendar") and hasattr(item, "has_year_zero"):
        fields = [*item.timetuple()[:6], item.microsecond]
        return "cftime", [fields, item.calendar, item.has_year_zero]
    return "text", str(item)


def _put_together(name: str, parts: Any) -> Any:
    match name:
        case "levels":
            return pd.MultiIndex.from_arrays(parts)
        case "range":
            return pd.RangeIndex(*parts[:3], name=parts[3])
        case "instants":
            values, zone, frequency, title = parts
            index = pd.DatetimeIndex(values, name=title).tz_localize("UTC" if zone else None)
            # Zones of dateutil and frequencies with holidays have no name that pandas reads back.
            with suppress(KeyError, ValueError, TypeError):
                index = index.tz_convert(zone) if zone else index
            with suppress(ValueError):
                index = pd.DatetimeIndex(index, freq=frequency)
            return index
        case "periods":
            return pd.PeriodIndex.from_ordinals(parts[0], freq=parts[1], name=parts[2])
        case "index":
            return pd.Index(parts[0], dtype=object if parts[1] else None, name=parts[2])
        case "datetime":
            return pd.Timestamp(parts)
        case "date":
            return datetime.date.fromisoformat(parts)
        case "cftime":
            # xarray wants the class of each calendar, which only num2date hands out.
            origin = cftime.num2date(0, "days since 2000-01-01", parts[1], has_year_zero=parts[2])
            return type(origin)(*parts[0], has_year_zero=parts[2])
        case "text":
            return parts
    raise KeyError(name)
