"""One group of signals on one tile, as bytes.

A stream is a byte of settings, a check of the decoded values, the gaps and verbatim cells if there
are any, and the range coder's words. The plain bits run backwards from its end, so that neither
they nor the words need a length: the range decoder is right whatever follows its words.
"""

import math
import zlib
from typing import NamedTuple

import constriction
import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats
from corrkernel._store.format1.codec import edges_of, flags_of
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.packing import ListReader, pack_list
from corrkernel._store.format2 import waves
from corrkernel._store.format2.factor import TileFactor
from corrkernel._store.format2.laws import MOST_BITS, PROBABILITIES
from corrkernel._store.format2.units import TRANSFORMS, Quantiser

KERNEL, VERBATIM = 1, 2  # the kinds of support point
LEAST_SLACK = 15
BRIDGED_SITES = 512  # only gaps this early in the order are bridged: most predictions rest on them
BOOSTS = 0.0, 1.0, 1.25, 2.0  # of the persistence: see `waves`
_TOKENS = constriction.stream.model.Categorical(perfect=False)
_BRIDGED, _HAS_LISTS, _CHAINING = 16, 32, 64  # the first byte's fields above the slack


class StreamSettings(NamedTuple):
    """What the encoder is free to choose for each stream."""

    # The step is 2ε (1 − 2^−slack), which leaves room for the output type's rounding. A slack of
    # zero says instead that values are whole numbers, for which a step of 2⌊ε⌋ + 1 will do.
    slack: int
    chaining: int  # a place in `BOOSTS`: how far each signal is predicted from the one before
    bridged: (
        bool  # whether early gaps are coded like other cells, to help predict those around them
    )


class Decoded(NamedTuple):
    """Signals as (signals, sites), with NaN at gaps, and the kind of each support point or zero."""

    values: Floats
    kinds: Array


def full_step(whole: bool, epsilon: float) -> float:
    """The largest step that keeps the bound."""
    return 2.0 * math.floor(epsilon) + 1 if whole else 2 * epsilon


def write_stream(
    tile: TileFactor,
    output: OutputRule,
    epsilon: float,
    settings: StreamSettings,
    signals: Floats,
    filled: Floats,
) -> tuple[bytes, Decoded]:
    """The stream of `signals`, and what it decodes to. `filled` has values for bridged gaps.

    Every cell is checked against the bound here, and stored verbatim if it would break it.
    """
    gaps = np.isnan(signals)
    coded, rule = _coded(tile, gaps, settings), _quantiser(output, epsilon, settings)
    values, moved = filled.take(tile.sites, axis=1), np.zeros(coded.shape, bool)
    tokens, laws = np.empty(coded.sum(), np.int32), np.empty(coded.sum(), np.intp)
    bits = np.empty(MOST_BITS * len(laws), np.uint8)
    state = waves.new_state(tile, BOOSTS[settings.chaining])
    waves.encode_group(tile, rule, state, coded, values, moved, tokens, laws, bits)
    encoder = constriction.stream.queue.RangeEncoder()
    encoder.encode(tokens, _TOKENS, PROBABILITIES.take(laws, axis=0))

    decoded = _in_site_order(tile, output, values, moved, gaps)
    with np.errstate(over="ignore"):
        verbatim = ~gaps & ~(np.abs(decoded.values - signals) <= epsilon)
    decoded.values[verbatim], decoded.kinds[verbatim] = signals[verbatim], VERBATIM
    lists = b""
    if gaps.any() or verbatim.any():
        edges = edges_of(gaps.ravel())
        lists = counted(len(edges)) + pack_list(edges, "places") + pack_cells(signals, verbatim)
    flags = settings.chaining * _CHAINING + settings.bridged * _BRIDGED + bool(lists) * _HAS_LISTS
    words = encoder.get_compressed().astype("<u4").tobytes()
    plain = np.packbits(bits[: state[2]["bits"][0]])[::-1].tobytes()
    return bytes([flags + settings.slack]) + _check(decoded.values) + lists + words + plain, decoded


def read_stream(
    tile: TileFactor, output: OutputRule, epsilon: float, stream: bytes, count: int
) -> Decoded:
    """The `count` signals of a stream. Raises ValueError or IndexError if it is damaged."""
    flags, check, rest = stream[0], stream[1:3], stream[3:]
    settings = StreamSettings(flags & LEAST_SLACK, flags // _CHAINING, bool(flags & _BRIDGED))
    gaps, exact = np.zeros((count, len(tile.sites)), bool), None
    if flags & _HAS_LISTS:
        length, start = read_count(rest, 0, most=gaps.size)
        reader = ListReader(rest[start:])
        gaps = flags_of(reader.read(length, "places"), gaps.size).reshape(gaps.shape)
        exact, rest = unpack_cells(reader.rest, gaps.shape)

    coded, rule = _coded(tile, gaps, settings), _quantiser(output, epsilon, settings)
    words = np.frombuffer(rest[: len(rest) // 4 * 4], "<u4").astype(np.uint32)
    decoder = constriction.stream.queue.RangeDecoder(words)
    bits = np.unpackbits(np.frombuffer(rest[::-1], np.uint8))
    values, moved = np.zeros(gaps.shape), np.zeros(gaps.shape, bool)
    state, tokens = waves.new_state(tile, BOOSTS[settings.chaining]), np.empty(0, np.int32)
    probabilities = np.empty((np.diff(tile.waves).max(), PROBABILITIES.shape[1]))
    shared = tuple(tile), tuple(rule), state, coded, values, moved, bits, probabilities
    try:
        while wanted := waves.decode_wave(*shared, tokens):
            tokens = decoder.decode(_TOKENS, probabilities[:wanted])
    except AssertionError as error:  # the range decoder's way of refusing
        raise ValueError("its bytes fit no signal") from error

    decoded = _in_site_order(tile, output, values, moved, gaps)
    if exact is not None:
        verbatim = ~np.isnan(exact)
        decoded.values[verbatim], decoded.kinds[verbatim] = exact[verbatim], VERBATIM
    if _check(decoded.values) != check:
        raise ValueError("the decoded values fail their check")
    return decoded


def pack_cells(values: Floats, chosen: Bools) -> bytes:
    """Some cells of a matrix, exactly."""
    places = np.flatnonzero(chosen)
    return counted(len(places)) + pack_list(places, "places") + pack_list(values[chosen], "real")


def unpack_cells(data: bytes, shape: tuple[int, ...]) -> tuple[Floats, bytes]:
    """The matrix of `pack_cells`, with NaN at the other cells, and the bytes after it."""
    values = np.full(shape, np.nan)
    length, start = read_count(data, 0, most=values.size)
    reader = ListReader(data[start:])
    places = reader.read(length, "places")
    values.flat[places] = reader.read(length, "real")
    return values, reader.rest


def counted(count: int) -> bytes:
    """A count in LEB128: seven bits to a byte, lowest first. The top bit says that more follow."""
    return bytes([count]) if count < 128 else bytes([128 + count % 128]) + counted(count // 128)


def read_count(data: bytes, at: int, most: int) -> tuple[int, int]:
    """The count that begins at byte `at`, and the place after it."""
    count = 0
    for place, byte in enumerate(data[at : at + 9]):
        count += byte % 128 << 7 * place
        if byte < 128 and count <= most:
            return count, at + place + 1
    raise ValueError("a length is missing or too large")


def _quantiser(output: OutputRule, epsilon: float, settings: StreamSettings) -> Quantiser:
    whole = settings.slack == 0
    step, lower, upper = full_step(whole, epsilon), output.lower, output.upper
    if whole:
        lower, upper = np.ceil(lower), np.floor(upper)
    else:
        step -= math.ldexp(step, -settings.slack)
    transform = TRANSFORMS.index(output.transform)
    return Quantiser(transform, step, float(lower), float(upper), whole)


def _coded(tile: TileFactor, gaps: Bools, settings: StreamSettings) -> Bools:
    """The cells that have a level, in the order of coding. An empty signal has none."""
    coded = ~gaps.take(tile.sites, axis=1)
    if settings.bridged:
        coded[:, :BRIDGED_SITES] |= coded.any(axis=1, keepdims=True)
    return coded


def _in_site_order(
    tile: TileFactor, output: OutputRule, values: Floats, moved: Bools, gaps: Bools
) -> Decoded:
    places = tile.sites.argsort()
    with np.errstate(over="ignore"):
        typed = values.take(places, axis=1).astype(output.dtype).astype(float)
    typed[gaps] = np.nan
    return Decoded(typed, moved.take(places, axis=1) * np.int8(KERNEL))


def _check(values: Floats) -> bytes:
    """Two bytes that catch a decoder which went astray. The envelope catches damage."""
    plain = np.where(np.isnan(values), np.inf, values + 0.0)  # NaN and zero have several spellings
    return zlib.crc32(np.ascontiguousarray(plain, "<f8").data).to_bytes(4, "little")[:2]
