"""All the streams of a compact code, and the prepared tiles that they share.

Signals are coded in groups, and sites in tiles. Each group has a stream for each tile, and one
more for its cells outside the domain if the grid has any. A stream with nothing observed is empty.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from corrkernel._base.arrays import Ints
from corrkernel._base.parallel import thread_map
from corrkernel._base.progress import track
from corrkernel._store.format1.arrays import ModelArrays
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.recipe import Recipe
from corrkernel._store.format2.factor import TileFactor, factor_tile
from corrkernel._store.format2.stream import (
    Decoded,
    counted,
    full_step,
    read_count,
    read_stream,
    unpack_cells,
)
from corrkernel._store.format2.units import TRANSFORMS

T = TypeVar("T")

_GROUP_SIGNALS = 32  # to reach one signal, at most this many are decoded
_GROUP_CELLS = 2**24  # but a group must fit in memory many times over
_KEPT_WEIGHTS = 2**27  # half a gigabyte of prepared tiles
# Preparing takes time in proportion to sites × tile², and each seam between tiles costs bytes.
_PREPARING_WORK, _SMALLEST_TILE, _LARGEST_TILE = 2**37, 512, 2048
_RECIPE_BITS = 12


def compact_recipe(recipe: Recipe, arrays: ModelArrays) -> Recipe:
    """The recipe of a model's own kernel, in the form that compact codes use.

    The numbers of a recipe come from a library's exp and log. They are rounded, so that every
    machine derives the same ones from the same model, and a code as bytes need not carry them.
    """
    numbers = recipe.localised
    if recipe.scales:  # the covariance itself predicts better than any other power of it
        nugget = recipe.nugget * arrays.eigenvalues.max(initial=0) / arrays.variance
        numbers = {"knots": [1], "tilts": [[0], [-100], [-100]], "tapers": [[1, 0, 0]] * 2}
        numbers |= {"offset": 0, "base": 0, "floor": nugget, "share": 0}
    rounded = {name: _rounded(value) for name, value in numbers.items()}
    # A tilt is a logarithm, so its error is absolute. Adding zero turns −0 into 0.
    tilts = np.rint(np.ldexp(np.array(numbers["tilts"], float), _RECIPE_BITS)) + 0.0
    rounded["tilts"] = np.ldexp(tilts, -_RECIPE_BITS).tolist()
    tile = min(max(math.isqrt(_PREPARING_WORK // len(arrays.mean)), _SMALLEST_TILE), _LARGEST_TILE)
    return Recipe(tile, _rounded(recipe.stretch), False, [], 0.0, rounded)


def _rounded(numbers: Any) -> Any:
    mantissas, exponents = np.frexp(np.array(numbers, float))
    return np.ldexp(np.rint(np.ldexp(mantissas, _RECIPE_BITS)), exponents - _RECIPE_BITS).tolist()


def join_streams(streams: Sequence[bytes]) -> bytes:
    """Each stream after its length, but for the last, which runs to the end."""
    return b"".join(counted(len(stream)) + stream for stream in streams[:-1]) + streams[-1]


@dataclass(frozen=True, eq=False)
class CompactCodec:
    """All that the streams of a code share. It keeps the tiles that it has prepared."""

    arrays: ModelArrays
    recipe: Recipe
    output: OutputRule
    epsilon: float
    prepared: dict[int, TileFactor] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves the prepared tiles behind."""
        return CompactCodec, (self.arrays, self.recipe, self.output, self.epsilon)

    @cached_property
    def tiles(self) -> list[Ints]:
        """The sites of each tile."""
        return self.recipe.tiles(self.arrays.positions)

    @cached_property
    def cells(self) -> list[Ints]:
        """The cells of the grid that each of a group's streams holds."""
        inside, outside = np.flatnonzero(self.arrays.inside), np.flatnonzero(~self.arrays.inside)
        return [inside[sites] for sites in self.tiles] + [outside] * bool(len(outside))

    @property
    def group(self) -> int:
        """How many consecutive signals are coded together."""
        return max(1, min(_GROUP_SIGNALS, _GROUP_CELLS // len(self.arrays.inside)))

    def factor(self, tile: int) -> TileFactor:
        """A prepared tile. As many are kept as memory allows."""
        if (factor := self.prepared.get(tile)) is None:
            transform = TRANSFORMS.index(self.output.transform)
            step = full_step(self.output.whole, self.epsilon)
            factor = factor_tile(self.arrays, self.recipe, self.tiles[tile], transform, step)
            if (tile + 1) * len(factor.weights) <= _KEPT_WEIGHTS:
                self.prepared[tile] = factor
        return factor

    def each_tile(self, work: Callable[[int, str], T], label: str) -> Iterator[T]:
        """Yield ``work(tile, label)`` for each tile. Only a lone tile gets the progress label."""
        if len(self.tiles) == 1:
            return iter([work(0, label)])
        return thread_map(lambda tile: work(tile, ""), range(len(self.tiles)), label)

    def decode(self, packed: bytes, count: int, rows: Ints, label: str = "") -> Decoded:
        """These `rows` of a code of `count` signals, on all cells. Only their groups are read."""
        try:
            return self._decode(self._split(packed, count), count, rows, label)
        except (IndexError, ValueError) as error:
            raise ValueError(f"The code is damaged ({error}). Copy or make it again.") from error

    def _split(self, packed: bytes, count: int) -> list[bytes]:
        streams, at = [], 0
        for _ in range(-(-count // self.group) * len(self.cells) - 1):
            length, start = read_count(packed, at, most=len(packed))
            streams.append(packed[start : (at := start + length)])
        if at > len(packed):
            raise ValueError("it is cut short")
        return [*streams, packed[at:]]

    def _decode(self, streams: list[bytes], count: int, rows: Ints, label: str) -> Decoded:
        shape = len(rows), len(self.arrays.inside)
        out = Decoded(np.full(shape, np.nan), np.zeros(shape, np.int8))
        groups, places = np.divmod(rows, self.group)
        order = groups.argsort(kind="stable")
        numbers, starts = np.unique(groups[order], return_index=True)
        wanted = list(zip(numbers.tolist(), np.split(order, starts[1:]), strict=True))

        def decode_part(part: int, label: str) -> None:
            cells, factor = self.cells[part], None
            for group, chosen in track(wanted, label, len(wanted)):
                if not (stream := streams[group * len(self.cells) + part]):
                    continue
                length, where = min(self.group, count - group * self.group), np.ix_(chosen, cells)
                if part == len(self.tiles):
                    out.values[where] = unpack_cells(stream, (length, len(cells)))[0][
                        places[chosen]
                    ]
                    continue
                factor = factor or self.factor(part)
                values, kinds = read_stream(factor, self.output, self.epsilon, stream, length)
                out.values[where], out.kinds[where] = values[places[chosen]], kinds[places[chosen]]

        list(self.each_tile(decode_part, label))
        if len(self.cells) > len(self.tiles):
            decode_part(len(self.tiles), "")
        return out
