"""Signals in NumPy's .npy and .npz files, read and written without pickle."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import is_bearing
from corrkernel._archive.layout import archive_layout
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.times import with_dates
from corrkernel._archive.values import unpack, unpacked_dtype
from corrkernel._base.arrays import Array
from corrkernel._base.limits import BYTES_PER_CELL, MAX_SITES, check_count, check_memory
from corrkernel._io.atomic import atomic_output
from corrkernel._io.rules import likely_rule, names_quality
from corrkernel._io.source import (
    RESULT_SUFFIXES,
    Facts,
    Fields,
    ReadOptions,
    Source,
    axis_option,
    by_variable,
    choose_variable,
    kept,
    result_names,
    sibling,
)
from corrkernel._io.variables import as_data_array, first_of

_LONE = "values"


class ArraySource(Source):
    """One array. In an .npz file, arrays named lat, lon and time label it.

    Attributes
    ----------
    headers : the shape and type of each array in the file
    name : the array of the signals
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.missing = path, options.missing_numbers
        self.paths, self.options = [path], options
        self.dim = axis_option(options.dim)
        self.headers = _headers(path)
        numeric = {n: shape for n, (shape, dtype) in self.headers.items() if dtype.kind in "iuf"}
        self.places = [
            name for name in numeric if any(is_bearing(which, name) for which in BEARINGS)
        ]
        ranks = {n: len(s) for n, s in numeric.items() if n not in (*self.places, "time", "mask")}
        candidates = [name for name, rank in ranks.items() if rank == max(ranks.values())]
        names = list(self.headers)
        self.name = choose_variable(path, names, names if len(names) == 1 else candidates, options)
        shape, dtype = self.headers[self.name]
        if dtype.kind not in "biuf" or not shape:
            raise ValueError(
                f"{path} must hold an array of real numbers, not of type {dtype} and shape "
                f"{shape}. Pickled objects are never loaded."
            )
        check_count(math.prod(shape[1:] or shape), MAX_SITES, "sites", path)

    def outline(self) -> Any:
        shape, dtype = self.headers[self.name]
        return self._labelled(np.broadcast_to(np.array(np.nan, unpacked_dtype(dtype, {})), shape))

    def read(self) -> Any:
        values = unpack(self.load(self.name), {}, self.missing)
        return self._labelled(kept(values, self, self.options.keep))

    def select(self, name: str) -> "ArraySource":
        return ArraySource(self.path, replace(self.options, var=name))

    def named_like_results(self) -> dict[str, str]:
        return result_names(self.name, self.headers)

    def quality_rules(self) -> list[str]:
        alike = [
            name for name, (shape, _) in self.headers.items() if shape == self.headers[self.name][0]
        ]
        return [
            likely_rule(name, {}) for name in alike if names_quality(name) and name != self.name
        ]

    def variable(self, name: str) -> Array | None:
        return self.load(name) if name in self.headers else None

    def load(self, name: str) -> Array:
        """One array as stored."""
        shape, dtype = self.headers[name]
        check_memory(math.prod(shape) * max(dtype.itemsize, BYTES_PER_CELL), self.path)
        with _member(self.path, name) as file:
            return np.asarray(np.lib.format.read_array(file, allow_pickle=False))

    def facts(self) -> Facts:
        facts = [("Format", f"NumPy array, {self.headers[self.name][1]}")]
        if self.path.suffix.lower() == ".npz":
            others = ", ".join(name for name in self.headers if name != self.name)
            facts += [("Variable", self.name), ("Other variables", others or "none")]
        return facts

    def _labelled(self, values: Array) -> Any:
        places = {name: self.load(name) for name in self.places}
        steps, kind = self.headers.get("time", ((), np.dtype(object)))
        timed = len(steps) == 1 and not kind.hasobject
        if not places and not timed:
            return values
        # Coordinates that need every axis leave none for the signals.
        extents = {place.shape for place in places.values()}
        lone = extents in ({values.shape}, {(length,) for length in values.shape}) and (
            values.ndim <= 2 and len(extents) == (1 if values.shape in extents else values.ndim)
        )
        if values.ndim == 1 and not places and steps == values.shape:
            return xr.DataArray(values, {"time": self.load("time")}, "time", self.name)
        layout = archive_layout(values[None] if lone else values, self.dim, coords=places)
        dims, coords = list(layout.grid.dims), dict(layout.grid.coords)
        if not lone:
            dims.insert(layout.signal_axis or 0, "time" if timed else "signal")
            if timed:
                coords["time"] = xr.Variable("time", self.load("time"))
        return xr.DataArray(values, coords, dims, self.name)


def write_npy(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write each result as an .npy file of its own."""
    with ExitStack() as drafts:
        for suffix, field in fields.items():
            with drafts.enter_context(atomic_output(sibling(path, suffix))).open("wb") as file:
                np.save(file, np.asarray(field), allow_pickle=False)


def write_npz(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write the results as one .npz file, with the other arrays of an .npz source."""
    source, arrays = first_of(source), {}
    results = by_variable(fields, source.name if isinstance(source, ArraySource) else None)
    main = next(iter(results.values()))[""]
    if isinstance(source, ArraySource):
        plain = [other for other, (_, dtype) in source.headers.items() if not dtype.hasobject]
        stale = {name + suffix for name in results for suffix in ("", *RESULT_SUFFIXES)}
        arrays = {other: source.load(other) for other in plain if other not in stale}
    else:
        arrays = _plain_labels(as_data_array(main))
    for name, own in results.items():
        arrays |= {name + suffix: np.asarray(field) for suffix, field in own.items()}
    # np.savez takes names as keywords, and so cannot store an array called "file".
    with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def _plain_labels(field: xr.DataArray) -> dict[str, Array]:
    """The coordinates that need no pickle: numbers, names, and dates of the usual calendar."""
    arrays = {}
    for name, decoded in with_dates(field).coords.items():
        labels = (decoded if decoded.dtype.kind == "M" else field[name]).to_numpy()
        if not labels.dtype.hasobject:
            arrays[str(name)] = labels
        elif all(isinstance(label, str) for label in labels.flat):
            arrays[str(name)] = labels.astype(str)
    return arrays


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                yield file
        else:
            with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
                yield member
    except (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise _unreadable(path) from error


def _unreadable(path: Path) -> ValueError:
    return ValueError(f"{path} is truncated, damaged, pickled or not a NumPy file. Save it again.")


def _headers(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
    sizes = {_LONE: path.stat().st_size}
    if path.suffix.lower() == ".npz":
        try:
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
        except zipfile.BadZipFile as error:
            raise _unreadable(path) from error
        sizes = {member.filename.removesuffix(".npy"): member.file_size for member in members}
    headers = {}
    for name, size in sizes.items():
        with _member(path, name) as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        if not dtype.hasobject and size < math.prod(shape) * dtype.itemsize:
            raise _unreadable(path)
        headers[name] = (shape, dtype)
    return headers
