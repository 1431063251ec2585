"""Stored values as numbers with NaN for gaps, and the checks that they are data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._base.arrays import Array, Bools
from corrkernel._base.warning import warn

_SENTINELS = (
    -99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -9999.99, -99999.0, -999999.0,
    -32766.0, -32767.0, -32768.0, -2147483647.0, 999.0, 999.9, 9999.0, 9999.9, 99999.0, 999999.0,
    32767.0, 1e20, -1e20, 1e30, -1e30, -1e34, 1e35, 1e36, 9.96921e36, -9.96921e36,
)  # fmt: skip
# How far a code stands from the other values, in their ranges. Skewed data have long upper tails.
_APART_BELOW, _APART_ABOVE = 0.5, 5
_BEYOND_ALL = 1e9  # times the largest other value, for a huge one that is no customary code
_HUGE = 1e15
_LARGEST_EXACT = 2**53  # float64 holds every whole number up to here
NEVER_WRITTEN = 9.969209968386869e36  # what NetCDF puts in floats that no one has written


class SentinelError(ValueError):
    """The data hold a number that looks like a code for "missing"."""


def numbers(data: Any, what: str) -> Array:
    """The values of an array, DataArray or pandas object. They may share its memory."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return _table_numbers(data, what)
    values = np.asarray(data)
    if values.dtype.kind == "O":
        values = _table_numbers(pd.Series(values.ravel()), what).reshape(values.shape)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The {what} must hold real numbers, not values of type {values.dtype}.")
    if np.ma.isMaskedArray(data):
        _check_exact(data.compressed())
        return np.where(np.ma.getmaskarray(data), np.nan, values)
    if isinstance(data, xr.DataArray):
        values = _apply_attributes(values, data)
    _check_exact(values)
    return values


def unpack(stored: Array, attrs: Mapping[Any, Any], missing: Sequence[float] = ()) -> Array:
    """Apply the CF attributes for gaps, valid range and packing. The result is a new array.

    `missing` lists further codes for a gap, as stored or as unpacked.
    """
    keys = ("_FillValue", "missing_value", "implied_gaps")
    codes = [*(code for key in keys for code in _floats(attrs, key)), *missing]
    gaps = equals_any(stored, codes)
    signed = stored.dtype
    if _is_unsigned(signed, attrs) and signed.kind == "i":
        stored = stored.view(signed.str.replace("i", "u"))
        gaps |= equals_any(stored, codes)
    if stored.dtype.itemsize == 8 and stored.dtype.kind in "iu":
        _check_exact(stored[~gaps])
    scale, offset = (np.ravel(attrs.get(key, ())) for key in ("scale_factor", "add_offset"))
    values = stored.astype(unpacked_dtype(signed, attrs))
    if scale.size:
        values *= values.dtype.type(scale[0])
    if offset.size:
        values += values.dtype.type(offset[0])
    gaps |= _outside_range(values, attrs, signed, attrs)
    if scale.size or offset.size:
        gaps |= equals_any(values, missing)
    values[gaps] = np.nan
    return values


def default_fill(stored: np.dtype[Any], attrs: Mapping[Any, Any]) -> int | None:
    """What NetCDF puts in the unwritten cells of unsigned numbers that declare no fill value.

    Bytes have none. The defaults of the other types stand far from any data, and `check_values`
    finds them.
    """
    if (
        not _is_unsigned(stored, attrs)
        or stored.itemsize == 1
        or attrs.get("_FillValue") is not None
    ):
        return None
    return int(2 ** (8 * stored.itemsize)) - (2 if stored.itemsize == 8 else 1)


def unpacked_dtype(stored: np.dtype[Any], attrs: Mapping[Any, Any]) -> np.dtype[Any]:
    """float32 for values stored in it or packed from it, else float64."""
    packing = [
        np.asarray(attrs[key]).dtype for key in ("scale_factor", "add_offset") if key in attrs
    ]
    widest = np.result_type(stored, *(dtype for dtype in packing if dtype.kind == "f"))
    return np.dtype(np.float32 if widest.kind == "f" and widest.itemsize <= 4 else np.float64)


def equals_any(values: Array, codes: Sequence[float]) -> Bools:
    """Where `values` are one of `codes`, also after a trip through float32 or through print."""
    found = np.zeros(values.shape, bool)
    for code in codes:
        if np.isinf(code):
            found |= np.isinf(values)
        elif abs(code) >= _HUGE:  # people write 9.97e36 for 9.969209968e36
            low, high = np.sort([0.999 * code, 1.001 * code])
            found |= (values >= low) & (values <= high)
        elif not np.isnan(code):
            found |= (values == np.float64(code)) | (values == np.float64(np.float32(code)))
    return found


def check_values(values: Array, what: str) -> None:
    """Refuse infinities, and codes for "missing" that nothing declares."""
    if not values.size:
        return
    low, high = _ends(values)
    if np.isinf(low) or np.isinf(high):
        raise ValueError(
            f"There are infinite values in the {what} ({np.isinf(values).sum():,}). Replace them "
            "with NaN to mark them as missing; on the command line, pass --missing inf."
        )
    for extreme in (low, high):
        if _is_sentinel(extreme, values):
            count = equals_any(values, [extreme]).sum()
            digits = 10 if extreme.is_integer() and abs(extreme) < _HUGE else 6
            text = f"{extreme:.{digits}g}"
            raise SentinelError(
                f"The value {text} in the {what} ({count:,} cells) lies far from all others and "
                f"looks like a code for missing data. Replace it with NaN; on the command line, "
                f"pass --missing {text}."
            )


def _ends(values: Array) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _is_sentinel(extreme: float, values: Array) -> bool:
    """A customary code counts only if it stands apart, since -999 is also a depth in metres."""
    customary = bool(equals_any(np.array(extreme), _SENTINELS))
    if not customary and not abs(extreme) >= _HUGE:
        return False
    codes = [code for code in _SENTINELS if abs(code) >= abs(extreme) / 2]
    rest = values[~equals_any(values, [extreme, *codes]) & ~np.isnan(values)]
    if not rest.size:
        return customary
    low, high = _ends(rest)
    if not customary:
        return 0 < _BEYOND_ALL * max(-low, high) < abs(extreme)
    if extreme < 0:
        return low >= 0 or low - extreme > _APART_BELOW * (high - low)
    return extreme - high > _APART_ABOVE * (high - low) and extreme > 2 * high


def _floats(attrs: Mapping[Any, Any], key: str) -> list[float]:
    return [float(v) for v in pd.to_numeric(np.ravel(attrs.get(key, ())), errors="coerce")]


def _is_unsigned(stored: np.dtype[Any], attrs: Mapping[Any, Any]) -> bool:
    declared = str(attrs.get("_Unsigned")).lower() == "true"
    return stored.kind == "u" or (stored.kind == "i" and declared)


def _check_exact(values: Array) -> None:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return
    large = values[(values > _LARGEST_EXACT) | (values < -_LARGEST_EXACT)]
    if large.size:
        raise ValueError(
            f"Whole numbers beyond 2**53, such as {large[0]}, would be rounded. Subtract an "
            "offset, or convert them to floats if the last digits do not matter."
        )


def _is_packed_limit(limit: Any, stored: np.dtype[Any]) -> bool:
    """CF wants the valid range in packed units. One in floats around packed integers is not."""
    return bool(limit.dtype.kind != "f" or stored.kind == "f")


def _valid_limits(
    attrs: Mapping[Any, Any], stored: np.dtype[Any], packing: Mapping[Any, Any]
) -> list[tuple[Any, int]]:
    """Each end of the valid range, and its side: −1 for the lower and 1 for the upper."""
    both = np.ravel(attrs.get("valid_range", ()))
    ends = list(both) if both.size == 2 else [attrs.get(f"valid_{e}", "") for e in ("min", "max")]
    limits: list[tuple[Any, int]] = []
    for end, side in zip(ends, (-1, 1), strict=True):
        limit = np.ravel(end)[0]
        if (
            isinstance(limit, np.signedinteger)
            and stored.kind == "i"
            and _is_unsigned(stored, packing)
        ):
            limit = np.uint64(int(limit) % 2 ** (8 * stored.itemsize))  # -6 stands for 65530
        if isinstance(limit, np.number):
            limits.append((limit, side))
    return limits


def _packing(attrs: Mapping[Any, Any]) -> tuple[np.float64, np.float64]:
    """The scale and the offset."""
    scale, offset = attrs.get("scale_factor", ()), attrs.get("add_offset", ())
    return np.float64(np.append(scale, 1)[0]), np.float64(np.append(offset, 0)[0])


def _outside_range(
    values: Array, attrs: Mapping[Any, Any], stored: np.dtype[Any], packing: Mapping[Any, Any]
) -> Array:
    """The unpacked `values` that pass the valid range by more than storage rounds them."""
    (scale, offset), outside = _packing(packing), np.zeros(values.shape, bool)
    for given, side in _valid_limits(attrs, stored, packing):
        limit, is_packed = np.float64(given), _is_packed_limit(given, stored)
        if is_packed:
            limit, side = limit * scale + offset, side if scale > 0 else -side
        in_steps = stored.kind != "f" and (is_packed or scale != 1 or offset != 0)
        limit += side * (abs(scale) / 2 if in_steps else 1e-6 * abs(limit))
        outside |= values > limit if side > 0 else values < limit
    return outside


def _apply_attributes(values: Array, data: xr.DataArray) -> Array:
    """Apply what xarray has left in the attributes: the valid range, or all if undecoded."""
    attrs, encoding = data.attrs, data.encoding
    keys = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
    storage = keys & set(attrs)
    if storage:
        values = unpack(values, {k: v for k, v in attrs.items() if not str(k).startswith("valid")})
    declared = {**encoding, **attrs}
    stored = np.dtype(encoding.get("dtype", data.dtype))
    outside = _outside_range(values, attrs, stored, declared)
    if "source" in encoding and (fill := default_fill(stored, declared)):
        scale, offset = _packing(declared)
        outside |= np.abs(values - (fill * scale + offset)) <= abs(scale) / 2
    # Arithmetic keeps attributes, so a range that excludes everything is from other units.
    if not outside.any() or (outside | np.isnan(values)).all():
        return values
    if "source" not in encoding:
        warn(
            f"{outside.sum():,} values lie outside the valid range in the attributes and count as "
            "gaps. If that range is out of date, delete it from the attributes."
        )
    return np.where(outside, np.nan, values)


def _table_numbers(data: Any, what: str) -> Array:
    frame = data.to_frame() if data.ndim == 1 else data
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "iu":
            _check_exact(frame.iloc[:, position].dropna().to_numpy())
        if dtype.kind in "biuf":
            continue
        column = frame.iloc[:, position].dropna()
        wrong = [not isinstance(cell, int | float | np.integer | np.floating) for cell in column]
        if any(wrong):
            row = wrong.index(True)
            place = f"row {column.index[row]}, column {column.name!r}"
            raise ValueError(
                f"The {what} must hold real numbers, but has {column.iloc[row]!r} at "
                + (f"position {column.index[row]}." if data.ndim == 1 else f"{place}.")
                + " Mark gaps with NaN, and make a column of times or names the index."
            )
    return np.asarray(
        frame.astype("Float64" if (frame.dtypes == "O").any() else np.float64).to_numpy(
            np.float64, na_value=np.nan
        )
    ).reshape(data.shape)
