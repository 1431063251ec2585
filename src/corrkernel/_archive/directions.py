"""Variables that are directions, as their attributes tell."""

import math
import re
from collections.abc import Mapping
from typing import Any

_DIRECTION = re.compile(r"direction|bearing|azimuth|heading|_course$|_orientation$", re.IGNORECASE)
_NOT_ONE = re.compile(r"spread|deviation|error|uncertaint|shear|directional", re.IGNORECASE)
_ANGLE = re.compile(r"(°|deg(ree)?s?|arc_?deg\w*|rad(ian)?s?)([ _]?(true|t|m|magnetic))?")


def is_direction(attrs: Mapping[Any, Any]) -> bool:
    """Whether a standard name, or else a long name, is that of a direction, in units of angle."""
    standard, units = attrs.get("standard_name"), _units(attrs)
    name = str(standard or attrs.get("long_name", ""))
    if not _DIRECTION.search(name) or _NOT_ONE.search(name):
        return False
    return bool(_ANGLE.fullmatch(units) if units else str(standard).endswith("_direction"))


def full_turn(attrs: Mapping[Any, Any]) -> float:
    """A full circle: in degrees, unless the units are radians."""
    return math.tau if _units(attrs).startswith("rad") else 360.0


def _units(attrs: Mapping[Any, Any]) -> str:
    return str(attrs.get("units", "")).strip().lower()
