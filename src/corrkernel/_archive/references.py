"""What x and y are measured against: a map projection, and a level such as a depth."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import Labels, plain
from corrkernel._archive.units import parse_unit

_LEVEL = re.compile(r"z|z?lev(el)?|plev|depth[tuvw]?|height|alt(itude)?|pressure(_level)?", re.I)
_WKT = ("crs_wkt", "spatial_ref")
# Programs round the size of the Earth differently, and that moves no cell by much.
_ELLIPSOID = {"semi_major_axis", "semi_minor_axis", "inverse_flattening", "earth_radius"}


def grid_mapping(coords: Mapping[Any, Any]) -> Any:
    """The name of the coordinate whose attributes describe the map projection, or None."""
    described = (n for n, c in coords.items() if {"grid_mapping_name", *_WKT} & set(c.attrs))
    return next(described, None)


def is_map_axis(letter: str, name: Any, attrs: Mapping[Any, Any]) -> bool:
    """Whether a coordinate is the "x" or the "y" of a map."""
    stated = attrs.get("standard_name") == f"projection_{letter}_coordinate"
    return stated or letter in (plain(name), str(attrs.get("axis")).lower())


def map_scale(attrs: Mapping[Any, Any]) -> int:
    """What brings the x or the y of a map to the units of its projection."""
    return 1000 if re.fullmatch(r"km|kilomet(er|re)s?", str(attrs.get("units")), re.I) else 1


def reference_difference(one: Labels, other: Labels) -> tuple[str, str] | None:
    """The projections or the levels of two grids in words, if both state them and they differ."""
    names = grid_mapping(one.coords), grid_mapping(other.coords)
    if None not in names:
        first, second = _parameters(one.coords[names[0]]), _parameters(other.coords[names[1]])
        keys = [key for key in first if key in second and not _same(first[key], second[key])]
        if keys:
            shown = dict.fromkeys([*keys[:4], "grid_mapping_name"])
            return _projection_text(first, shown), _projection_text(second, shown)
    levels = _levels(one), _levels(other)
    for name in levels[0]:
        partner = name if name in levels[1] else None
        if len(levels[0]) == len(levels[1]) == 1:
            (partner,) = levels[1]
        if partner and not _same_level(levels[0][name], levels[1][partner]):
            return _level_text(name, levels[0][name]), _level_text(partner, levels[1][partner])
    return None


def _parameters(mapping: xr.Variable) -> dict[str, Any]:
    """The name and the numbers of a projection, as the CF conventions have them."""
    attrs = dict(mapping.attrs)
    if "grid_mapping_name" not in attrs:
        import pyproj

        wkt = str(next(attrs[key] for key in _WKT if key in attrs))
        try:
            crs = pyproj.CRS(wkt)
        except pyproj.exceptions.CRSError:
            return {"grid_mapping_name": wkt}
        attrs = {"grid_mapping_name": crs.name} | crs.to_cf()
    return {
        key: value
        for key, value in attrs.items()
        if key == "grid_mapping_name"
        or (np.asarray(value).dtype.kind in "iuf" and key not in _ELLIPSOID and key[0] != "_")
    }


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return str(one).lower() == str(other).lower()
    one, other = np.unique(one), np.unique(other)
    return one.shape == other.shape and bool(np.allclose(one, other, 1e-6, 1e-6, equal_nan=True))


def _projection_text(parameters: dict[str, Any], keys: Mapping[str, Any]) -> str:
    pairs = (f"{key} = {np.asarray(parameters[key]).tolist()}" for key in keys)
    return f"the grid mapping ({', '.join(pairs)})"


def _levels(labels: Labels) -> dict[str, xr.Variable]:
    return {
        name: coord
        for name, coord in labels.coords.items()
        if coord.size == 1
        and coord.dtype.kind in "iuf"
        and (_LEVEL.fullmatch(name) or "positive" in coord.attrs or coord.attrs.get("axis") == "Z")
    }


def _same_level(one: xr.Variable, other: xr.Variable) -> bool:
    value = float(one.to_numpy().item())
    unit, wanted = (parse_unit(str(level.attrs.get("units", ""))) for level in (one, other))
    if unit is not None and wanted is not None and unit.is_convertible(wanted):
        value = unit.convert(value, wanted)
    return _same(value, other.to_numpy())


def _level_text(name: str, level: xr.Variable) -> str:
    return f"{name} = {level.to_numpy().item():g} {level.attrs.get('units', '')}".strip()
