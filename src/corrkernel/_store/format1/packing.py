"""Codes as bytes, in format 1.

Each field of all the signals becomes one list of unsigned 64-bit numbers. Each of its byte planes
is compressed alone, since the planes differ in their statistics.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from corrkernel._base.arrays import Array, Ints
from corrkernel._store.format1.codec import SignalCode

# The fields in their stored order: "real" as the bits of a float64, "signed" with the sign in the
# lowest bit, and "places" as the count of places skipped before each. Then the list of the
# lengths that says how many belong to each signal, if that is not one.
_FIELDS = (
    ("epsilon", "real", None),
    ("error", "real", None),
    ("steps", "real", 0),
    ("atoms", "places", 1),
    ("levels", "signed", 1),
    ("corrected", "places", 2),
    ("shifts", "signed", 2),
    ("verbatim", "places", 3),
    ("verbatim_values", "real", 3),
    ("outside", "places", 4),
    ("outside_values", "real", 4),
    ("gap_edges", "places", 5),
)
_COUNTED = ("steps", "atoms", "corrected", "verbatim", "outside", "gap_edges")


def pack(codes: Sequence[SignalCode]) -> bytes:
    """The codes of one signal or more."""
    lists = [np.array([len(getattr(c, name)) for c in codes], "<u8") for name in _COUNTED]
    for name, kind, _ in _FIELDS:
        lists.append(np.concatenate([_unsigned(getattr(code, name), kind) for code in codes]))
    return b"".join(map(_compress, lists))


def unpack(data: bytes, signals: int, most: int) -> list[SignalCode]:
    """The inverse of `pack`, for codes of which no list is longer than `most`."""
    reader = ListReader(data)
    counts = [reader.numbers(signals) for _ in _COUNTED]
    if max(count.max() for count in counts) > most:
        raise ValueError("a list is longer than the grid allows")
    fields = {}
    for name, kind, which in _FIELDS:
        if which is None:
            fields[name] = reader.read(signals, kind).tolist()
            continue
        ends = counts[which].astype(np.intp).cumsum()
        fields[name] = [_restored(p, kind) for p in np.split(reader.numbers(ends[-1]), ends[:-1])]
    return [SignalCode(**{n: parts[row] for n, parts in fields.items()}) for row in range(signals)]


def pack_list(values: Array, kind: str) -> bytes:
    """One list of the `kind` "real", "signed" or "places"."""
    return _compress(_unsigned(values, kind))


def _unsigned(values: Array, kind: str) -> Array:
    if kind == "real":
        return np.array(values, "<f8", ndmin=1).view("<u8")
    whole: Ints = np.asarray(values, np.int64)
    if kind == "places":
        return (np.diff(whole, prepend=-1) - 1).astype("<u8")
    return np.asarray((whole << 1) ^ (whole >> 63)).astype("<u8")


def _restored(numbers: Array, kind: str) -> Array:
    if kind == "real":
        return numbers.view("<f8").astype(float)
    whole = numbers.astype(np.intp)
    return np.cumsum(whole + 1) - 1 if kind == "places" else (whole >> 1) ^ -(whole & 1)


def _compress(numbers: Array) -> bytes:
    """A byte that counts the planes in use, then each as a raw deflate stream, lowest first."""
    width = (int(numbers.max(initial=0)).bit_length() + 7) // 8
    planes = numbers.astype("<u8").view(np.uint8).reshape(-1, 8).T[:width]
    return bytes([width]) + b"".join(_deflate(plane.tobytes()) for plane in planes)


def _deflate(plane: bytes) -> bytes:
    # In levels and distances, repeats are chance, and coding them costs more than it saves.
    strategies = zlib.Z_DEFAULT_STRATEGY, zlib.Z_RLE, zlib.Z_HUFFMAN_ONLY
    packers = [zlib.compressobj(wbits=-15, memLevel=9, strategy=s) for s in strategies]
    return min((packer.compress(plane) + packer.flush() for packer in packers), key=len)


class ListReader:
    """Reads lists one after another. `rest` holds the bytes that follow them."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def read(self, count: int, kind: str) -> Array:
        """The inverse of `pack_list`."""
        return _restored(self.numbers(count), kind)

    def numbers(self, count: int) -> Array:
        """The next list that `_compress` wrote."""
        if not self.rest or self.rest[0] > 8:
            raise ValueError("a list is missing")
        width, self.rest = self.rest[0], self.rest[1:]
        planes = np.zeros((count, 8), np.uint8)
        for index in range(width):
            inflater = zlib.decompressobj(wbits=-15)
            try:
                plane = inflater.decompress(self.rest, count + 1)
            except zlib.error as error:
                raise ValueError(str(error)) from error
            if len(plane) != count or not inflater.eof:
                raise ValueError("a list has the wrong length")
            planes[:, index], self.rest = np.frombuffer(plane, np.uint8), inflater.unused_data
        return planes.view("<u8")[:, 0]
