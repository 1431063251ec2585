"""Variables that are directions, as their attributes tell, or else their names and values."""

import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from corrkernel._base.arrays import Floats

_DIRECTION = re.compile(r"direction|bearing|azimuth|heading|_course$|_orientation$", re.IGNORECASE)
_NOT_ONE = re.compile(
    r"spread|deviation|error|uncertaint|shear|directional|sigma|std"
    r"|(?<![a-z])(sd|var|range|count|direct)(?![a-z])",
    re.IGNORECASE,
)
# A bare "dir" may be direct radiation, and a "direction" that of the traffic which is counted.
_COLUMN = re.compile(
    r"(wi?nd|wave|swell|current|gust)[\W_]*dir|(?<![a-z])(wd|wdir|mwd|drct)(?![a-z])", re.IGNORECASE
)
_ANGLE = re.compile(
    r"(°|(decimal[ _])?deg(ree)?s?|arc_?deg\w*|rad(ian)?s?)([ _]?(true|t|m|magnetic))?"
)


def is_direction(attrs: Mapping[Any, Any]) -> bool:
    """Whether a standard name, or else a long name, is that of a direction, in units of angle."""
    standard, units = attrs.get("standard_name"), _units(attrs)
    name = str(standard or attrs.get("long_name", ""))
    if not _DIRECTION.search(name) or _NOT_ONE.search(name):
        return False
    return bool(_ANGLE.fullmatch(units) if units else str(standard).endswith("_direction"))


def seems_direction(name: Hashable, attrs: Mapping[Any, Any], lows: Floats, highs: Floats) -> bool:
    """Whether a name is that of a direction, and the signals' extremes are a compass's degrees."""
    units = _units(attrs)
    if not _COLUMN.search(str(name)) or _NOT_ONE.search(str(name)):
        return False
    in_degrees = not units or (_ANGLE.fullmatch(units) and not units.startswith("rad"))
    return bool(in_degrees and np.fmin.reduce(lows) >= 0 and 180 < np.fmax.reduce(highs) <= 360)


def full_turn(attrs: Mapping[Any, Any]) -> float:
    """A full circle: in degrees, unless the units are radians."""
    return math.tau if _units(attrs).startswith("rad") else 360.0


def _units(attrs: Mapping[Any, Any]) -> str:
    return str(attrs.get("units", "")).strip().lower()
