"""Some of the signals of NetCDF files or a Zarr store, read by any thread of any process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from corrkernel._archive.values import check_values, unpack
from corrkernel._base.arrays import Array, Bools, Ints
from corrkernel._io.netcdf_library import UNREADABLE, stored_file
from corrkernel._io.rules import Rule
from corrkernel._io.stored import is_zarr, unreadable

# Packing that reserves this code for gaps, as ERA5's does, gives the ends of the range to the least
# and the greatest value. So a dry hour may hold nothing but the first.
_RESERVED, _ENDS = -32767, (-32766, 32767)


class Piece(NamedTuple):
    """How one file stores a variable, and the variable itself unless `path` has it by name."""

    path: Path
    dims: tuple[str, ...]
    attrs: dict[Any, Any]
    converted: xr.Variable | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    """Where each signal of a variable is stored. It holds no open file, and pickles small.

    Attributes
    ----------
    sizes : the axes of the variable, with all its files joined
    dim : the axis of the signals, or None for a lone signal
    owners, places : each signal's piece, and its index there
    rules : what a cell must pass or be a gap, each with the reader of its variable
    """

    name: str
    pieces: list[Piece]
    sizes: dict[str, int]
    dim: str | None
    owners: Ints
    places: Ints
    dtype: np.dtype[Any]
    missing: Sequence[float] = ()
    rules: Sequence[tuple[Rule, "Rows"]] = ()

    def read(self, rows: Ints, stored: bool = False) -> Array:
        """These signals in the variable's axis order: unpacked, or else as they are `stored`."""
        sites = {dim: length for dim, length in self.sizes.items() if dim != self.dim}
        out = np.empty((len(rows), *sites.values()), self.dtype)
        for owner in np.unique(self.owners[rows]):
            piece, slots = self.pieces[owner], np.flatnonzero(self.owners[rows] == owner)
            for among, span in runs(self.places[rows[slots]]):
                index = tuple(span if dim == self.dim else slice(None) for dim in piece.dims)
                with _opened(piece, self.name) as variable:
                    values = np.asarray(variable[index])
                if not stored:
                    values = _decode(values, piece.attrs, self.missing, piece.path)
                out[slots[among]] = xr.Variable(piece.dims, values).transpose(..., *sites).values
        out = out[0] if self.dim is None else np.moveaxis(out, 0, [*self.sizes].index(self.dim))
        for rule, reader in self.rules:
            np.copyto(out, np.nan, where=self.failing(rule, reader, rows))
        return out

    def read_all(self) -> Array:
        return self.read(np.arange(len(self.owners)))

    def failing(self, rule: Rule, reader: "Rows", rows: Ints) -> Bools:
        """The cells of these signals at which another variable fails a rule, ready to broadcast."""
        failing = xr.Variable(tuple(reader.sizes), ~rule.passes(reader.read(rows)))
        failing = failing.isel({dim: 0 for dim in failing.dims if dim not in self.sizes})
        return np.asarray(failing.set_dims(tuple(self.sizes)))  # type: ignore[no-untyped-call]


def runs(indices: Ints) -> Iterator[tuple[Ints, slice]]:
    """Each run of consecutive numbers among `indices`: where it is in them, and its slice."""
    order = np.argsort(indices, kind="stable")
    for among in np.split(order, np.flatnonzero(np.diff(indices[order]) != 1) + 1):
        yield among, slice(int(indices[among[0]]), int(indices[among[-1]]) + 1)


def _decode(stored: Array, attrs: dict[Any, Any], missing: Sequence[float], path: Path) -> Array:
    """Unpack the numbers of one file."""
    values = unpack(stored, attrs, missing)
    if stored.dtype.kind == "i" and {"scale_factor", "add_offset"} & set(attrs):
        # Unpacking would disguise an undeclared -32767 as an ordinary number.
        exempt = np.isnan(values)
        if np.array_equal(np.ravel(attrs.get("_FillValue", ())), [_RESERVED]):
            exempt |= np.isin(stored, _ENDS)
        check_values(np.where(exempt, np.nan, stored), f"packed data of {path}")
    return values


@contextmanager
def _opened(piece: Piece, name: str) -> Iterator[Any]:
    """A variable, open for one read: files that stay open each keep a cache of their chunks."""
    path = piece.path
    if not path.exists():
        raise ValueError(f"{path} is gone, or is not on a disk that every worker shares.")
    try:
        if piece.converted is not None:
            yield piece.converted
        elif is_zarr(path):
            import zarr

            yield zarr.open_group(path, mode="r")[name]
        else:
            with stored_file(path) as file:
                yield file[name]
    except UNREADABLE as error:
        raise unreadable(path) from error
