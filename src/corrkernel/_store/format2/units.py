"""Between the user's units and the kernel's, in reproducible arithmetic."""

import math
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import reproducible
from corrkernel._store.format2.arithmetic import exp, log

TRANSFORMS = "none", "log", "sqrt"
_LOG, _SQRT = 1, 2


class Quantiser(NamedTuple):
    """How the values of one stream are rounded."""

    transform: int  # its place in `TRANSFORMS`
    step: float  # in the user's units
    lower: float
    upper: float
    whole: bool  # whether predictions are rounded to whole numbers, as pixels are


@reproducible
def forward(value: float, transform: int, step: float) -> float:
    """Transform a value. Those within a quarter of a step of zero cannot be told apart."""
    if transform == _LOG:
        return log(max(value, step / 4))
    return math.sqrt(max(value, 0.0)) if transform == _SQRT else value


@reproducible
def inverse(value: float, transform: int) -> float:
    """Undo the transform."""
    if transform == _LOG:
        return exp(value)
    return max(value, 0.0) * max(value, 0.0) if transform == _SQRT else value


@reproducible
def user_width(centre: float, width: float, transform: int) -> float:
    """Half the length, in the user's units, of the transformed interval `centre` ± `width`."""
    if transform == _SQRT:
        centre = max(centre, 0.0)
    elif transform != _LOG:
        return width
    return (inverse(centre + width, transform) - inverse(centre - width, transform)) / 2


@reproducible
def transformed_widths(centres: Floats, width: float, transform: int) -> Floats:
    """How far, in transformed units, a rise of `width` in the user's units moves each centre."""
    widths = np.full(len(centres), width)
    if transform in (_LOG, _SQRT):
        for i in range(len(centres)):
            value = inverse(centres[i], transform)
            widths[i] = forward(value + width, transform, 0.0) - forward(value, transform, 0.0)
    return widths
