"""Cholesky factors and triangular solves for compiled loops, on C-ordered arrays.

SciPy's Python wrappers hold the GIL and Numba has no triangular solve, so these call SciPy's
LAPACK by symbol, which also lets Numba cache its callers. The arrays are in double precision, but
those of `solve_triangular` may both be in single.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import compiled


def _routine(library: str, name: str, arguments: int) -> Any:
    symbol = f"corrkernel_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * arguments))


_dpotrf = _routine("lapack", "dpotrf", 5)
_strsm, _dtrsm, _dtrmm = (_routine("blas", name, 11) for name in ("strsm", "dtrsm", "dtrmm"))
_L, _N, _R, _T = map(ord, "LNRT")


@compiled
def cholesky(matrix: Floats) -> bool:
    """Overwrite the upper triangle with U, where matrix = UᵀU. False if not positive definite."""
    size = np.array([len(matrix), 0], np.int32)
    flag = np.array([_L], np.uint8)
    arguments = flag.ctypes, size.ctypes, matrix.ctypes, size.ctypes, size[1:].ctypes
    if len(matrix):
        _dpotrf(*arguments)
    return bool(size[1] == 0 and flag[0] == _L)  # reading both keeps them alive through the call


@compiled
def solve_triangular(upper: Floats, columns: Floats, transposed: bool) -> None:
    """Overwrite `columns`, of shape (n, k), with U⁻ᵀ columns if `transposed`, else U⁻¹ columns.

    U is the upper triangle of the first n columns of `upper`.
    """
    _triangular(upper, columns, transposed, True)


@compiled
def multiply_triangular(upper: Floats, columns: Floats) -> None:
    """Overwrite `columns`, of shape (n, k), with U columns."""
    _triangular(upper, columns, False, False)


@compiled
def _triangular(upper: Floats, columns: Floats, transposed: bool, inverse: bool) -> None:
    if not columns.size:
        return
    size = np.array([columns.shape[1], len(upper), upper.shape[1]], np.int32)
    flag = np.array([_R, _L, _T if transposed else _N, _N], np.uint8)
    one = np.ones(1, upper.dtype)
    arguments = (
        flag.ctypes, flag[1:].ctypes, flag[2:].ctypes, flag[3:].ctypes,
        size.ctypes, size[1:].ctypes, one.ctypes,
        upper.ctypes, size[2:].ctypes, columns.ctypes, size.ctypes,
    )  # fmt: skip
    if inverse:
        _strsm(*arguments) if upper.itemsize == 4 else _dtrsm(*arguments)
    else:
        _dtrmm(*arguments)
