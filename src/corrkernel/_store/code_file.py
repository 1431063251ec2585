"""What a code consists of, and its two envelopes: a NetCDF file, and a short header of bytes.

Sparse codes are files of format 1, and compact codes of format 2.
"""

import json
import struct
import zlib
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.layout import Layout
from corrkernel._archive.record import from_record, to_record
from corrkernel._base.arrays import Array, Bools, Floats, Ints
from corrkernel._base.limits import check_memory
from corrkernel._io.container import read_container, write_container
from corrkernel._store.format1.codec import SignalCode, edges_of, flags_of
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.packing import pack, unpack
from corrkernel._store.format1.recipe import Recipe

COMPACT = "compact"
ERROR_PARTS = 255  # a compact code records each signal's error in such parts of ε, rounded up
BYTES_PER_SIGNAL = 2000  # in memory, before any of its terms

_BYTES_VERSION = 2
_METHOD_NUMBERS = COMPACT, "reweighted", "svr", "bpdn", "kmp", "omp", "lp"
_SINGLE, _WHOLE, _LONE = 16, 32, 64  # bits of the header's second byte, above the method
# The version, the method and flags, the number of signals, and the mark of the model.
_HEADER = struct.Struct("<BBI4s")
_CRC = struct.Struct("<I")


@dataclass(frozen=True, eq=False)
class SparseSignals:
    """The signals of a sparse code."""

    codes: list[SignalCode]

    @cached_property
    def packed(self) -> bytes:
        return pack(self.codes)

    @property
    def n_support(self) -> Ints:
        return np.array([code.terms for code in self.codes], np.intp)

    @property
    def error(self) -> Floats:
        return np.array([code.error for code in self.codes])


@dataclass(frozen=True, eq=False)
class CompactSignals:
    """The signals of a compact code."""

    packed: bytes
    epsilon: float
    error_parts: Array  # uint8
    n_support: Ints | None  # bytes do not carry it

    @property
    def error(self) -> Floats:
        return np.asarray(self.error_parts / ERROR_PARTS * self.epsilon)


@dataclass(frozen=True, eq=False)
class Encoded:
    """What a `Code` consists of."""

    method: str
    signals: SparseSignals | CompactSignals
    layout: Layout
    inside: Bools
    recipe: Recipe
    output: OutputRule
    fingerprint: str  # of the model


def write_code(path: Path, code: Encoded, n_support: Ints) -> None:
    """Write a code file."""
    signals = code.signals
    parameters = {"method": code.method, "recipe": asdict(code.recipe)}
    parameters["output"] = asdict(code.output)
    dataset = xr.Dataset({"codes": ("byte", np.frombuffer(signals.packed, np.uint8))})
    if isinstance(signals, CompactSignals):
        dataset.attrs["epsilon"] = signals.epsilon
        dataset["error_parts"] = "code", signals.error_parts
        dataset["n_support"] = "code", n_support.astype(np.min_scalar_type(n_support.max()))
    dataset.attrs |= {"model": code.fingerprint, "parameters": json.dumps(parameters)}
    domain = to_record({"edges": edges_of(code.inside)}, "domain_")
    for labels in (code.layout.grid.to_dataset(), code.layout.to_dataset(), domain):
        dataset = dataset.assign(labels.variables).assign_attrs(labels.attrs)
    write_container(path, "code", dataset, version=2 if code.method == COMPACT else 1)


def read_code(path: Path) -> Encoded:
    """Read a code file of either format."""
    dataset = read_container(path, "code")
    grid = Grid.from_dataset(dataset)
    layout = Layout.from_dataset(dataset, grid)
    check_memory(grid.size + layout.n_signals * BYTES_PER_SIGNAL, path)
    signals: SparseSignals | CompactSignals
    try:
        parameters = json.loads(dataset.attrs["parameters"])
        recipe, output = Recipe(**parameters["recipe"]), OutputRule(**parameters["output"])
        inside = flags_of(from_record(dataset, "domain_")["edges"], grid.size)
        packed = dataset["codes"].to_numpy().tobytes()
        if parameters["method"] == COMPACT:
            parts, counts = dataset["error_parts"].to_numpy(), dataset["n_support"].to_numpy()
            epsilon = float(dataset.attrs["epsilon"])
            signals = CompactSignals(packed, epsilon, parts, counts.astype(np.intp))
        else:
            signals = SparseSignals(unpack(packed, layout.n_signals, grid.size * recipe.layers))
        model = str(dataset.attrs["model"])
        return Encoded(parameters["method"], signals, layout, inside, recipe, output, model)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"The code file {path} is damaged ({error}). Make it again.") from error


class CodeHeader(NamedTuple):
    """What the bytes of a code say about it. All else comes from the model."""

    method: str
    signals: int | None  # None for a lone signal, which has no axis of signals
    dtype: str
    whole: bool
    mark: bytes  # four bytes that identify the model and the recipe
    epsilon: float  # of a compact code
    scales: list[float]  # of a sparse code


def short_epsilon(epsilon: float) -> float:
    """ε rounded down to the upper half of its bits, which is what a header holds."""
    return float(struct.unpack("<d", bytes(4) + struct.pack("<d", epsilon)[4:])[0])


def with_header(header: CodeHeader, packed: bytes) -> bytes:
    """A code as bytes: the header, ε or the scales, the signals, and a CRC-32 of all those."""
    flags = _METHOD_NUMBERS.index(header.method) + _WHOLE * header.whole
    flags += _SINGLE * (header.dtype == "float32") + _LONE * (header.signals is None)
    data = _HEADER.pack(_BYTES_VERSION, flags, header.signals or 1, header.mark)
    if header.method == COMPACT:
        data += struct.pack("<d", header.epsilon)[4:] + packed
    else:
        data += bytes([len(header.scales)]) + np.array(header.scales, "<f8").tobytes() + packed
    return data + _CRC.pack(zlib.crc32(data))


def split_header(data: bytes) -> tuple[CodeHeader, bytes]:
    """The inverse of `with_header`."""
    data, crc = data[: -_CRC.size], data[-_CRC.size :]
    if len(data) < _HEADER.size + 4 or _CRC.pack(zlib.crc32(data)) != crc:
        raise ValueError(
            "These bytes are damaged, cut short or not a code: they do not match their checksum. "
            "Pass exactly what `Code.to_bytes` returned; a file is read by `load_code`."
        )
    version, flags, signals, mark = _HEADER.unpack_from(data)
    if version != _BYTES_VERSION or flags % _SINGLE >= len(_METHOD_NUMBERS) or not signals:
        raise ValueError("These bytes are a code of a newer kind. Upgrade corrkernel.")
    method, rest = _METHOD_NUMBERS[flags % _SINGLE], data[_HEADER.size :]
    if method == COMPACT:
        epsilon, scales, packed = struct.unpack("<d", bytes(4) + rest[:4])[0], [], rest[4:]
    else:
        epsilon, scales = 0.0, np.frombuffer(rest[1:], "<f8", rest[0]).tolist()
        packed = rest[1 + 8 * len(scales) :]
    count, dtype = None if flags & _LONE else signals, "float32" if flags & _SINGLE else "float64"
    return CodeHeader(method, count, dtype, bool(flags & _WHOLE), mark, epsilon, scales), packed
