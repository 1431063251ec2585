"""Arithmetic that gives the same bits on every machine.

IEEE 754 fixes the results of adding, multiplying, dividing, square roots and rounding. It does not
fix a library's exp or log, nor the order in which NumPy or BLAS adds up a sum. So sums are either
loops compiled by `reproducible`, or sums of whole numbers, which are exact in any order.
"""

import math

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import reproducible

_LN2 = 0.6931471805599453
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(1 / n for n in range(19, 0, -2))


@reproducible
def exp(x: float) -> float:
    """exp(x) to 13 digits, for x clipped to ±700."""
    x = min(x, 700.0) if x > -700.0 else -700.0
    doublings = np.rint(x / _LN2)
    rest, total = x - doublings * _LN2, 0.0
    for term in _EXP_SERIES:
        total = total * rest + term
    return math.ldexp(total, int(doublings))


@reproducible
def log(x: float) -> float:
    """The natural logarithm of a positive number, to 15 digits."""
    mantissa, doublings = math.frexp(x)
    if mantissa < 0.7:
        mantissa, doublings = 2 * mantissa, doublings - 1
    ratio, total = (mantissa - 1) / (mantissa + 1), 0.0
    for term in _ATANH_SERIES:
        total = total * (ratio * ratio) + term
    return doublings * _LN2 + 2 * ratio * total


def gram(factor: Floats) -> Floats:
    """F Fᵀ, after rounding each row of F to about 22 bits.

    The rows are scaled to whole numbers so small that no sum of their products passes 2⁵³. BLAS
    then never rounds, so its result does not depend on its order, its threads or fused operations.
    """
    units = np.abs(factor).max(axis=1, initial=1e-100) * math.sqrt(factor.shape[1] + 1) / 2**26
    whole = np.rint(factor / units[:, None])
    product = whole @ whole.T
    product *= np.outer(units, units)
    return np.asarray(product)
