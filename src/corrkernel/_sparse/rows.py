"""Compiled access to rows of a kernel matrix, which by symmetry are its columns."""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats, Ints
from corrkernel._base.parallel import compiled

_LINE = 16  # float32 numbers in a cache line


class LazyRows(NamedTuple):
    """The rows of ``scale * matrix[points][:, points]``, each gathered when first used."""

    matrix: Floats
    points: Ints
    order: Ints  # sorts the points: memory is read far faster in ascending order
    scale: float
    store: Array  # of any float type; it may have more rows and columns than there are points
    width: int  # rows are padded with zeros to this length
    gathered: Bools


class Scratch(NamedTuple):
    """One thread's memory for working sets. The float32 rows last from one round to the next."""

    singles: Array  # the store of those rows
    gathered: Bools
    held: Ints  # the point that each row and column stands for, or −1
    doubles: Floats


def new_scratch(room: int, lanes: int) -> Scratch:
    """Memory for `room` points, whose rows start on cache lines and can be padded to `lanes`."""
    stride = (room // lanes + 1) * lanes + _LINE  # a power of two would crowd a few cache sets
    memory = np.empty(room * stride + _LINE, np.float32)
    singles = memory[-memory.ctypes.data % (4 * _LINE) // 4 :][: room * stride]
    held, doubles = np.full(room, -1), np.empty(2 * room * room)
    return Scratch(singles.reshape(room, stride), np.zeros(room, bool), held, doubles)


@compiled
def sorting_order(points: Ints, limit: int) -> Ints:
    """The argsort of distinct `points` below `limit`, in linear time."""
    places = np.full(limit, -1, np.int32)
    for place, point in enumerate(points):
        places[point] = place
    order, count = np.empty(len(points) + 1, np.intp), 0
    for point in range(limit):  # without a branch, which could not be predicted
        order[np.uintp(count)] = places[point]
        count += places[point] >= 0
    return order[:count]


@compiled
def gather(rows: LazyRows, i: int | np.intp) -> None:
    """Make sure that row `i` is in the store."""
    if rows.gathered[i]:
        return
    points, source, target = rows.points, rows.matrix[rows.points[i]], rows.store[i]
    for place in rows.order:
        target[np.uintp(place)] = rows.scale * source[np.uintp(points[np.uintp(place)])]
    for j in range(len(points), rows.width):
        target[j] = 0
    rows.gathered[i] = True


@compiled
def carry_over(rows: LazyRows, held: Ints, points: Ints, coef: Floats) -> None:
    """Bring the rows of the last round, which were for the points `held`, up to date.

    On a large kernel, reading rows takes most of a solve. So a row of the support reads only the
    columns whose point has changed. The other rows are dropped, since few will be used again.
    """
    matrix, places, store, size = rows.matrix, rows.points, rows.store, len(points)
    changed, kept, changes, count = np.empty(size, np.uintp), np.empty(size + 3, np.uintp), 0, 0
    # The rows were just read in this order, so the last are the likeliest still to be in cache.
    for p in rows.order[::-1]:
        rows.gathered[p] &= held[p] == points[p] and coef[p] != 0
        if rows.gathered[p]:
            kept[count], count = p, count + 1
            store[p, size : rows.width] = 0
    for p in rows.order:
        if held[p] != points[p]:
            changed[changes], changes, held[p] = p, changes + 1, points[p]
    kept[count : count + 3] = kept[0]  # four rows at a time keep memory busy
    for k in range(0, count, 4):
        a, b, c, d = kept[k], kept[k + 1], kept[k + 2], kept[k + 3]
        e, f = np.uintp(places[a]), np.uintp(places[b])
        g, h = np.uintp(places[c]), np.uintp(places[d])
        for j in range(changes):
            p = changed[j]
            column = np.uintp(places[p])
            store[a, p] = rows.scale * matrix[e, column]
            store[b, p] = rows.scale * matrix[f, column]
            store[c, p] = rows.scale * matrix[g, column]
            store[d, p] = rows.scale * matrix[h, column]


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
