"""Names for the array types, and the grouping of signals by their gaps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def patterns(signals: Floats) -> list[tuple[Ints, Ints]]:
    """The rows of (signals, sites) that share each pattern of gaps, and their observed sites."""
    groups: dict[bytes, list[int]] = {}
    for row, gaps in enumerate(np.isnan(signals)):
        groups.setdefault(gaps.tobytes(), []).append(row)
    return [
        (np.array(rows), np.flatnonzero(~np.isnan(signals[rows[0]]))) for rows in groups.values()
    ]
