"""Checks of single arguments, each with a message that names the remedy."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from corrkernel._base.arrays import Floats


def choice(value: Any, name: str, allowed: Sequence[str]) -> str:
    """One of the `allowed` words, in any letter case."""
    if not isinstance(value, str) or value.lower() not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return value.lower()


def number(value: Any, name: str, least: float = -math.inf) -> float:
    """A finite number."""
    if not isinstance(value, Real) or not math.isfinite(value) or float(value) < least:
        limit = f" of at least {least:g}" if math.isfinite(least) else ""
        raise ValueError(f"{name} must be a finite number{limit}, not {value!r}.")
    return float(value)


def whole(value: Any, name: str, least: int) -> int:
    """A whole number."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def position(value: Any, name: str, count: int) -> int:
    """An index among `count` things, which may count from the end."""
    if whole(value, name, least=-count) >= count:
        raise ValueError(f"There is no {name} {value}: there are {count:,}, counted from 0.")
    return int(value) % count


def reals(values: Any, name: str) -> Floats:
    """Float64, with NaN for masked entries. It may share the input's memory."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers, in a dense array: {error}.") from None
