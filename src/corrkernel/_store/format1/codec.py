"""What a signal's code holds, and how it decodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import thread_count, thread_map
from corrkernel._base.progress import track
from corrkernel._store.format1.arrays import ModelArrays
from corrkernel._store.format1.frame import Frame
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.recipe import Recipe

T = TypeVar("T")


class SignalCode(NamedTuple):
    """One signal. Sites number the domain, cells the whole grid, and all such lists ascend."""

    epsilon: float
    error: float  # the largest that decoding leaves
    steps: Floats  # the size of a level in each tile
    atoms: Ints
    levels: Ints
    corrected: Ints  # sites
    shifts: Ints
    verbatim: Ints  # sites whose values are stored as they are, where no shift would do
    verbatim_values: Floats
    outside: Ints  # observed cells outside the domain, which pass through
    outside_values: Floats
    gap_edges: Ints  # the sites at which a gap begins or ends

    @property
    def terms(self) -> int:
        """Kernels and corrections."""
        return len(self.atoms) + len(self.corrected) + len(self.verbatim)


def edges_of(flags: Bools) -> Ints:
    """Where runs of true begin and end."""
    return np.flatnonzero(np.diff(flags, prepend=False))


def flags_of(edges: Ints, size: int) -> Bools:
    """The inverse of `edges_of`."""
    changes = np.zeros(size, bool)
    changes[edges] = True
    return np.logical_xor.accumulate(changes)


@dataclass(frozen=True, eq=False)
class Codec:
    """All that codes share: a model's arrays, and the numbers that a code file adds to them."""

    arrays: ModelArrays
    recipe: Recipe
    output: OutputRule

    @cached_property
    def tiles(self) -> list[Ints]:
        """The sites of each tile."""
        return self.recipe.tiles(self.arrays.positions)

    def atoms(self, tile: int, wanted: Ints | None = None) -> Floats:
        """A tile's atoms as rows, numbered within the tile."""
        return self.recipe.atoms(self.arrays, self.tiles[tile], wanted)

    def frame(self, rows: Floats, atoms: Ints) -> Frame:
        """The frame of a tile's `atoms`, which are these `rows`."""
        return Frame(rows, None if self.recipe.orthogonal else atoms)

    def each_tile(self, work: Callable[[int, str], T], label: str) -> Iterator[T]:
        """Yield ``work(tile, label)`` for each tile.

        Many tiles run side by side. A few run in turn, so that `work` can use the cores itself.
        """
        tiles = range(len(self.tiles))
        if len(tiles) == 1:
            return iter([work(0, label)])
        if len(tiles) > 8 * thread_count():
            return thread_map(lambda tile: work(tile, ""), tiles, label)
        return track((work(tile, "") for tile in tiles), label, len(tiles))

    def decode(self, codes: Sequence[SignalCode], label: str = "") -> Floats:
        """The signals as (signals, cells), with NaN where they were not observed."""
        fits = np.tile(self.arrays.mean, (len(codes), 1))
        pieces = [self._by_tile(code) for code in codes]

        def add_tile(tile: int, label: str) -> None:
            used = np.unique(np.concatenate([np.empty(0, np.intp), *(p[tile][0] for p in pieces)]))
            if not len(used):
                return
            rows = self.atoms(tile, used)

            def add_signal(row: int) -> None:
                atoms, levels = pieces[row][tile]
                if len(atoms):
                    frame = self.frame(rows[np.searchsorted(used, atoms)], atoms)
                    fits[row, self.tiles[tile]] += frame.field(levels, codes[row].steps[tile])

            list(thread_map(add_signal, range(len(codes)), label))

        list(self.each_tile(add_tile, label))
        out = np.full((len(codes), len(self.arrays.inside)), np.nan)
        for code, fit, signal in zip(codes, fits, out, strict=True):
            shifts = np.zeros(len(fit))
            shifts[code.corrected] = code.shifts
            values = self.output.values(fit, shifts, code.epsilon)
            values[code.verbatim] = code.verbatim_values
            values[flags_of(code.gap_edges, len(fit))] = np.nan
            signal[self.arrays.inside], signal[code.outside] = values, code.outside_values
        return out

    @cached_property
    def _homes(self) -> tuple[Ints, Ints]:
        """Each site's tile, and its number there."""
        tile_of, place = np.empty((2, len(self.arrays.mean)), np.intp)
        for tile, sites in enumerate(self.tiles):
            tile_of[sites], place[sites] = tile, np.arange(len(sites))
        return tile_of, place

    def _by_tile(self, code: SignalCode) -> list[tuple[Ints, Floats]]:
        """A code's atoms, numbered within their tiles, and their levels."""
        (tile_of, place), layers = self._homes, self.recipe.layers
        sites, layer = np.divmod(code.atoms, layers)
        order = tile_of[sites].argsort(kind="stable")
        cuts = np.searchsorted(tile_of[sites][order], np.arange(1, len(self.tiles)))
        atoms, levels = (place[sites] * layers + layer)[order], code.levels[order].astype(float)
        return list(zip(np.split(atoms, cuts), np.split(levels, cuts), strict=True))
