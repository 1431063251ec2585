"""Names for the array types, and where signals have their gaps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def cells_of(mask: Bools) -> tuple[Ints, Ints]:
    """As `np.nonzero` of a matrix, which takes many times as long where few cells are true."""
    flat = np.flatnonzero(mask)
    rows = flat // mask.shape[1]
    return rows, flat - rows * mask.shape[1]


def patterns(signals: Floats) -> list[tuple[Ints, Ints]]:
    """The rows of (signals, sites) that share each pattern of gaps, and their observed sites."""
    groups: dict[bytes, list[int]] = {}
    for row, gaps in enumerate(np.isnan(signals)):
        groups.setdefault(gaps.tobytes(), []).append(row)
    return [
        (np.array(rows), np.flatnonzero(~np.isnan(signals[rows[0]]))) for rows in groups.values()
    ]
