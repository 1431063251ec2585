"""Compiled access to rows of a kernel matrix, which by symmetry are its columns."""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import compiled


class LazyRows(NamedTuple):
    """The rows of ``scale * matrix[points][:, points]``, each gathered when first used."""

    matrix: Floats
    points: Ints
    scale: float
    store: Array
    slots: Ints  # the row of `store` for each point, or -1; then the number of rows in use


@compiled
def lazy_rows(matrix: Floats, points: Ints, scale: float, memory: Array, width: int) -> LazyRows:
    """Rows of the dtype of `memory`, padded with zeros to `width`."""
    size = len(points)
    slots = np.full(size + 1, -1, np.intp)
    slots[size] = 0
    return LazyRows(matrix, points, scale, memory[: size * width].reshape(size, width), slots)


@compiled
def slot(rows: LazyRows, i: int | np.intp) -> int:
    """Where in the store row `i` is, once gathered."""
    points, slots, store = rows.points, rows.slots, rows.store
    if slots[i] < 0:
        at = slots[i] = slots[-1]
        slots[-1] += 1
        source, target = rows.matrix[points[i]], store[at]
        for j in range(len(points)):
            target[j] = rows.scale * source[np.uintp(points[j])]
        for j in range(len(points), len(target)):
            target[j] = 0
    return int(slots[i])


@compiled
def gather_support(rows: LazyRows, coef: Floats) -> None:
    """Gather the rows of nonzero coefficients, which are sure to be used, four at a time.

    They were just read in ascending order, so the last are the likeliest still to be in cache.
    """
    matrix, points, slots, store = rows.matrix, rows.points, rows.slots, rows.store
    waiting, count = np.empty(4, np.intp), 0
    for i in range(len(points) - 1, -1, -1):
        if coef[i] == 0 or slots[i] >= 0:
            continue
        waiting[count] = i
        count = (count + 1) % 4
        if count:
            continue
        at = slots[-1]
        slots[-1] += 4
        for k in range(4):
            slots[waiting[k]] = at + k
            waiting[k] = points[waiting[k]]
            for j in range(len(points), store.shape[1]):
                store[at + k, j] = 0
        a, b, c, d = waiting[0], waiting[1], waiting[2], waiting[3]
        for j in range(len(points)):
            column = np.uintp(points[j])
            store[at, j] = rows.scale * matrix[a, column]
            store[at + 1, j] = rows.scale * matrix[b, column]
            store[at + 2, j] = rows.scale * matrix[c, column]
            store[at + 3, j] = rows.scale * matrix[d, column]


@compiled
def subtract_rows(target: Floats, matrix: Floats, rows: Ints, weights: Floats) -> None:
    """``target -= weights @ matrix[rows]``, four rows at a time to keep memory busy."""
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):
        a, b, c, d = matrix[rows[k]], matrix[rows[k + 1]], matrix[rows[k + 2]], matrix[rows[k + 3]]
        p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(len(target)):
            target[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for k in range(whole, len(rows)):
        a, p = matrix[rows[k]], weights[k]
        for j in range(len(target)):
            target[j] -= p * a[j]
