"""Matrix products and Gaussian elimination, by tiles that stay in the processor's registers.

On systems of a few hundred rows, BLAS and LAPACK spend most of their time packing the operands and
in the narrow steps of a factorisation. These loops work in place, in single or double precision.
"""

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.lanes import lane_count, load, padded, store, zero_lanes
from corrkernel._base.parallel import compiled, inlined

TILE_ROWS = 6  # each of one set of lanes, so that a tile and its operands fit in sixteen registers


@inlined
def multiply_tile(left: Floats, right: Floats, column: int, tile: Floats) -> None:
    """Set `tile` to the product of the first cells of `left` with the lanes of `right` at `column`.

    It reads `TILE_ROWS` rows of `left`, and as many of its columns as `right` has rows.
    """
    a = b = c = d = e = f = zero_lanes(right)
    for k in range(len(right)):
        line = load(right, k, column)
        a, b, c = a + left[0, k] * line, b + left[1, k] * line, c + left[2, k] * line
        d, e, f = d + left[3, k] * line, e + left[4, k] * line, f + left[5, k] * line
    store(tile, 0, 0, a)
    store(tile, 1, 0, b)
    store(tile, 2, 0, c)
    store(tile, 3, 0, d)
    store(tile, 4, 0, e)
    store(tile, 5, 0, f)


@inlined
def write_tile(tile: Floats, out: Floats, top: int, column: int) -> None:
    """Copy into `out`, from one cell on, as much of a tile as fits there."""
    room = out.shape[1] - column
    for i in range(min(TILE_ROWS, len(out) - top)):
        if room >= lane_count(tile):
            store(out, top + i, column, load(tile, i, 0))
        else:
            for j in range(room):
                out[top + i, column + j] = tile[i, j]


@compiled
def eliminate(system: Floats) -> bool:
    """Overwrite [A, B] with [U, U⁻ᵀB], where A = UᵀU. False if A is not positive definite.

    The `system` is `padded`, and has at least `TILE_ROWS` more columns than rows. Only the upper
    triangle of A counts, and what is left below it means nothing.
    """
    count, width = len(system), lane_count(system)
    tile = padded(TILE_ROWS, width, system)
    for top in range(0, count, TILE_ROWS):
        bottom, first = min(top + TILE_ROWS, count), top - top % width
        for column in range(first, system.shape[1], width):
            multiply_tile(system.T[top:], system[:top], column, tile)
            for i in range(top, bottom):
                store(system, i, column, load(system, i, column) - load(tile, i - top, 0))
        for i in range(top, bottom):
            pivot = system[i, i]
            for k in range(top, i):
                pivot -= system[k, i] * system[k, i]
            if not pivot > 0:
                return False
            scale = 1 / np.sqrt(pivot)
            for column in range(first, system.shape[1], width):
                line = load(system, i, column)
                for k in range(top, i):
                    line = line - system[np.uintp(k), np.uintp(i)] * load(system, k, column)
                store(system, i, column, line * scale)
    return True
