"""Signals to codes: choose atoms, round, decode, and correct what breaks the bound."""

import math
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import single_blas, thread_map
from corrkernel._codes.tube import tube_around
from corrkernel._sparse.pursuits import METHODS, Atoms, Tube
from corrkernel._store.format1.codec import Codec, SignalCode, edges_of

_LARGEST_LEVEL = 2.0**52  # a float holds every whole number up to this one
_KEPT_ENTRIES = 2**27  # of the atoms, which is a gigabyte


class TileFit(NamedTuple):
    """One signal in one tile."""

    atoms: Ints
    levels: Floats
    step: float
    margin: float  # how far another machine's sum of the atoms could be from ours


_NOTHING = TileFit(np.empty(0, np.intp), np.empty(0), 0.0, 0.0)


class Encoder:
    """Encodes each signal alone, so that its code does not depend on the rest of its batch.

    With `reuse`, the atoms are kept from one call to the next as far as memory allows.
    """

    def __init__(self, codec: Codec, method: str, reuse: bool = False) -> None:
        self.codec, self._method = codec, METHODS[method]
        entries = sum(len(sites) ** 2 for sites in codec.tiles) * codec.recipe.layers
        self._keeps, self._kept = reuse and entries <= _KEPT_ENTRIES, dict[int, Atoms]()

    def encode(self, values: Floats, epsilon: Floats, label: str = "") -> list[SignalCode]:
        """Codes for (signals, cells), each within its own `epsilon`."""
        codec, mean = self.codec, self.codec.arrays.mean
        spread, cells = math.sqrt(codec.arrays.variance), np.flatnonzero(codec.arrays.inside)
        fits = np.tile(mean, (len(values), 1))

        def encode_tile(tile: int, label: str) -> list[TileFit]:
            sites = codec.tiles[tile]
            if np.isnan(values[:, cells[sites]]).all():
                return [_NOTHING] * len(values)
            atoms = self._atoms(tile)

            def encode_signal(row: int) -> TileFit:
                signal = values[row, cells[sites]]
                tube = tube_around(codec.output, signal, epsilon[row], mean[sites], spread)
                piece, field = self._fit(atoms, tube)
                fits[row, sites] += field
                site, layer = np.divmod(piece.atoms, codec.recipe.layers)
                return piece._replace(atoms=sites[site] * codec.recipe.layers + layer)

            with single_blas:
                return list(thread_map(encode_signal, range(len(values)), label))

        by_signal = zip(*codec.each_tile(encode_tile, label), strict=True)
        return [self._finish(*job) for job in zip(values, epsilon, fits, by_signal, strict=True)]

    def _atoms(self, tile: int) -> Atoms:
        atoms = self._kept.get(tile) or Atoms(self.codec.atoms(tile))
        if not self._method.in_kernel_norm:
            _ = atoms.gram  # once and on all cores, before the threads each ask for it
        if self._keeps:
            self._kept[tile] = atoms
        return atoms

    def _fit(self, atoms: Atoms, tube: Tube) -> tuple[TileFit, Floats | float]:
        """A tile's rounded fit, or none if corrections alone are as few."""
        bare = tube.misses(0.0)
        if bare < 2:
            return _NOTHING, 0.0
        # Working in units of the tube's width keeps extreme numbers away from the methods.
        widths = np.minimum(tube.below, tube.above)
        unit = float(np.quantile(widths[np.isfinite(tube.target)], 0.1))
        inner = Tube(*(part / unit for part in tube)).narrowed(1 - self._method.room)
        coef = self._method.choose(atoms, inner)
        used = np.flatnonzero(coef)
        if not 0 < len(used) < bare:
            return _NOTHING, 0.0
        rows, step = atoms.matrix[used], self._method.step * unit
        frame = self.codec.frame(rows, used)
        levels = frame.levels(coef[used] @ rows * unit, step)
        field = frame.field(levels, step)
        margin = frame.margin(levels, step)
        misses = Tube(tube.target, tube.below - margin, tube.above - margin).misses(field)
        if len(used) + misses >= bare or not np.abs(levels).max() < _LARGEST_LEVEL:
            return _NOTHING, 0.0
        return TileFit(used, levels, step, margin), field

    def _finish(
        self, values: Floats, epsilon: float, fit: Floats, pieces: tuple[TileFit, ...]
    ) -> SignalCode:
        output, inside = self.codec.output, self.codec.arrays.inside
        signal = values[inside]
        gaps = np.isnan(signal)
        # Another machine may round the sum with the mean differently, and its exp may differ too.
        margin = 1e-14 * (np.abs(fit) + (output.transform == "log"))
        for sites, piece in zip(self.codec.tiles, pieces, strict=True):
            margin[sites] += piece.margin
        with np.errstate(over="ignore", invalid="ignore"):
            shifts = np.rint((signal - output.corrected(fit, 0, epsilon)) / output.stride(epsilon))
            needless = output.holds(signal, fit, margin, 0, epsilon)
            shifts[needless | ~(np.abs(shifts) < _LARGEST_LEVEL)] = 0
            held = output.holds(signal, fit, margin, shifts, epsilon)
            error = np.abs(output.values(fit, shifts, epsilon) - signal)[held].max(initial=0)
        corrected, verbatim = np.flatnonzero(held & (shifts != 0)), np.flatnonzero(~held & ~gaps)
        outside = np.flatnonzero(~inside & ~np.isnan(values))
        atoms = np.concatenate([piece.atoms for piece in pieces])
        order = atoms.argsort()
        return SignalCode(
            epsilon=float(epsilon),
            error=min(float(epsilon), _rounded_up(error)),
            steps=np.array([piece.step for piece in pieces]),
            atoms=atoms[order],
            levels=np.concatenate([piece.levels for piece in pieces])[order].astype(np.intp),
            corrected=corrected,
            shifts=shifts[corrected].astype(np.intp),
            verbatim=verbatim,
            verbatim_values=signal[verbatim],
            outside=outside,
            outside_values=values[outside],
            gap_edges=edges_of(gaps),
        )


def _rounded_up(number: float) -> float:
    """Round up to 24 significant bits, so that the other bytes of the float compress away."""
    mantissa, exponent = math.frexp(number)
    return math.ldexp(math.ceil(mantissa * 2**24), exponent - 24)
