"""Names for the array types, and small operations on arrays that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def plain(array: Array, dtype: DTypeLike | None = None) -> Array:
    """C-ordered and writable, so that the loops that take it are compiled only once."""
    return np.require(array, dtype, ["C", "W"])


def evenly(count: int, most: int) -> Ints:
    """Up to the `most` of `count` indices, evenly spaced from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).astype(np.intp))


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
