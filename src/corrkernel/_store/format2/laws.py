"""The probabilities of a level, given the scale of the surprise in steps.

Surprises follow Student's t with 6 degrees of freedom, whose distribution function needs only
square roots. Scales are rounded to a ladder, and each rung has a *law*: a table of probabilities
for the size of the level, its *token*. Signs are stored as plain bits. So are the low bits of a
level whose scale is above the ladder, and the excess of a level that is too large for a token.
"""

import math

import numpy as np

from corrkernel._base.arrays import Array, Floats
from corrkernel._base.parallel import reproducible

ESCAPE = 15  # the token of this size and all larger ones
LEVEL_BITS = 48  # of the largest level. A value that needs more is stored as it is
MOST_BITS = 2 * LEVEL_BITS + 4  # plain bits for one level
SMALLEST_SCALE = 2.0**-5  # here a level of zero costs under 10⁻⁵ bits
_OCTAVES, _RUNGS = 7, 8  # of the ladder, and its rungs in each octave


def _tables() -> tuple[Floats, Floats]:
    """For each law and token: its probability, and the mean size of a surprise that has it."""
    rungs = 1 + (np.arange(_RUNGS) + 0.5) / _RUNGS
    scales = np.ldexp(SMALLEST_SCALE * rungs, np.arange(_OCTAVES)[:, None]).reshape(-1, 1)
    x = np.maximum(np.arange(ESCAPE + 1) - 0.5, 0) / scales
    c = 6 / (6 + x * x)
    beyond = 1 - x / np.sqrt(6 + x * x) * (1 + c * (1 / 2 + c * (3 / 8)))  # P(|t| > x)
    moment = 3 / 8 * math.sqrt(6) * c * c * np.sqrt(c)  # the integral of |t| over the same range
    probabilities = np.maximum(-np.diff(beyond, append=0), 1e-30)
    sizes = scales * -np.diff(moment, append=0) / probabilities
    # Far out the probabilities cancel badly, so each size is kept inside its token's range.
    return probabilities, np.clip(sizes, x * scales, x * scales + 1)


PROBABILITIES, _MEAN_SIZES = _tables()


@reproducible
def law_of(scale: float) -> tuple[int, int]:
    """The law for a scale, and the number of low bits of the level that it leaves out."""
    if not scale > SMALLEST_SCALE:
        return 0, 0
    mantissa, exponent = math.frexp(min(scale, 2.0**LEVEL_BITS) / SMALLEST_SCALE)
    shift = max(0, exponent - _OCTAVES)
    return (exponent - 1 - shift) * _RUNGS + int((2 * mantissa - 1) * _RUNGS), shift


@reproducible
def mean_size(level: int, law: int, shift: int) -> float:
    """The expected size of the surprise, in steps, that was rounded to `level`."""
    size = abs(level)
    return float(_MEAN_SIZES[law, size]) if size < ESCAPE and shift == 0 else size + 0.25


@reproducible
def write_level(level: int, shift: int, bits: Array, at: int) -> tuple[int, int]:
    """Write a level's plain bits from place `at`. Returns its token, and the next free place."""
    shifted = level + ((1 << shift) >> 1)
    high = shifted >> shift
    if abs(high) >= ESCAPE:  # Elias's gamma code: the length in unary, then the digits
        excess, length = abs(high) - ESCAPE + 1, 0
        while excess >> (length + 1):
            length += 1
        at = _write(1, length + 1, bits, at)
        at = _write(excess, length, bits, at)
    if high:
        at = _write(int(high < 0), 1, bits, at)
    return min(abs(high), ESCAPE), _write(shifted, shift, bits, at)


@reproducible
def read_level(token: int, shift: int, bits: Array, at: int) -> tuple[int, int]:
    """The inverse of `write_level`: the level, and the next place to read."""
    high = token
    if token == ESCAPE:
        length = 0
        while length <= LEVEL_BITS and not _read(1, bits, at + length):
            length += 1
        high += (1 << length) + _read(length, bits, at + length + 1) - 1
        at += 2 * length + 1
    if high:
        high, at = -high if _read(1, bits, at) else high, at + 1
    return (high << shift) + _read(shift, bits, at) - ((1 << shift) >> 1), at + shift


@reproducible
def _write(number: int, count: int, bits: Array, at: int) -> int:
    for place in range(count):
        bits[at + place] = (number >> (count - 1 - place)) & 1
    return at + count


@reproducible
def _read(count: int, bits: Array, at: int) -> int:
    """A damaged stream may ask for bits past the end, which read as zero."""
    number = 0
    for place in range(at, at + count):
        number = 2 * number + (1 if place < len(bits) and bits[place] else 0)
    return number
