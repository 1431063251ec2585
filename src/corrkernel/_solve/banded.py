"""Cholesky factors of a matrix whose band varies in width, and its inverse within that band.

Row i of the upper triangle, from the diagonal on, is `band[starts[i]:starts[i + 1]]`. No row may
end left of the one before it. SciPy's banded routines need one width, and give no inverse.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled


@compiled
def factorise_band(band: Floats, starts: Ints) -> None:
    """Overwrite the matrix with U, where it is UᵀU."""
    for i in range(len(starts) - 1):
        row = band[starts[i] : starts[i + 1]]
        root, width = np.sqrt(max(row[0], 1e-300)), np.uintp(len(row))
        for j in range(width):
            row[j] /= root
        for k in range(np.uintp(1), width):
            below, factor = np.uintp(starts[np.uintp(i) + k]), row[k]
            for j in range(width - k):
                band[below + j] -= factor * row[k + j]


@compiled
def solve_band(band: Floats, starts: Ints, values: Floats) -> None:
    """Overwrite each row of `values` with the solution for it, given U."""
    for line in values:
        for i in range(len(line)):
            at, here = np.uintp(starts[i]), np.uintp(i)
            line[i] /= band[at]
            solved = line[i]
            for j in range(np.uintp(1), np.uintp(starts[i + 1] - starts[i])):
                line[here + j] -= band[at + j] * solved
        for i in range(len(line) - 1, -1, -1):
            at, here, total = np.uintp(starts[i]), np.uintp(i), 0.0
            for j in range(np.uintp(1), np.uintp(starts[i + 1] - starts[i])):
                total += band[at + j] * line[here + j]
            line[i] = (line[i] - total) / band[at]


@compiled
def invert_band(band: Floats, starts: Ints) -> None:
    """Overwrite U with the matrix's inverse within the band, by Takahashi's recursion."""
    one = np.uintp(1)
    for i in range(len(starts) - 2, -1, -1):
        row = band[starts[i] : starts[i + 1]]
        root, width, product = row[0], np.uintp(len(row)), np.zeros(len(row))
        for k in range(one, width):
            below, factor = np.uintp(starts[np.uintp(i) + k]), row[k]
            total = band[below] * factor
            for j in range(one, width - k):
                total += band[below + j] * row[k + j]
                product[k + j] += band[below + j] * factor
            product[k] += total
        total = 1.0
        for k in range(one, width):
            total += product[k] * row[k]
            row[k] = -product[k] / root
        row[0] = total / root**2
