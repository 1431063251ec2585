"""`fit` on an archive that is never loaded whole: one pass over it, then a bounded sample."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from corrkernel._archive.layout import archive_layout
from corrkernel._archive.stack import check_positions
from corrkernel._base import limits
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.progress import track
from corrkernel._io.rows import Rows
from corrkernel._learn.learning import Options, sample_rows
from corrkernel._run.blocks import compute, spans
from corrkernel._run.signals import LazySignals, lazy_signals

# The sample stops growing here, so that neither memory nor the model grows with the archive.
_SIGNALS = 288
_SMALL_SAMPLE_CELLS = 2**20  # few sites can afford more signals than that


class Scan(NamedTuple):
    """What one pass over an archive finds."""

    archive: LazySignals
    ever_seen: Bools  # (sites,)
    lows: Floats  # (signals,): the least value inside the mask, or NaN

    def sample(self, inside: Bools, options: Options) -> tuple[Floats, Floats | None]:
        """The values inside the domain of the signals to learn from, and their times."""
        order, layout = self.archive.order, self.archive.layout
        rows = order[~np.isnan(self.lows[order])]
        rows = rows[self._chosen(rows, int(inside.sum()), options)]
        blocks = [rows[span] for span in spans(len(rows), len(inside))]
        if isinstance(self.archive.stored, Rows):  # in place, where Dask would hold it twice
            values, at = np.empty((len(rows), inside.sum())), 0
            for block in track(blocks, "Reading a sample", len(blocks)):
                values[at : at + len(block)] = _columns(self.archive.read(block), inside)
                at += len(block)
        else:
            chunks = tuple(map(len, blocks)), inside.sum()
            matrix = self.archive.matrix(blocks)
            matrix = matrix.map_blocks(_columns, inside=inside, chunks=chunks, dtype=float)
            [values] = compute("Reading a sample", len(blocks[0]) * len(inside), matrix)
        return values, None if layout.times is None else layout.times[rows]

    def _chosen(self, rows: Ints, sites: int, options: Options) -> Ints:
        paper, each = options.d is not None, sites * limits.LEARNING_BYTES_PER_CELL
        if paper and len(rows) * each <= limits.memory():
            return np.arange(len(rows))
        most = max(_SIGNALS, _SMALL_SAMPLE_CELLS // sites, 2 * (options.rank or 0))
        chosen = sample_rows(len(rows), sites, min(most, 2000))
        limits.check_memory(len(chosen) * each, "The sample to learn from")
        if paper and len(chosen) < len(rows):
            warnings.warn(
                f"The archive does not fit in memory, so the kernel is that of {len(chosen):,} of "
                f"its {len(rows):,} signals.",
                stacklevel=4,
            )
        # A transform must suit every signal, so learning has to see a zero or a negative value.
        signs = np.sign(self.lows[rows])
        if options.transform != "none" and signs.min() < signs[chosen].min():
            chosen = np.union1d(chosen, [signs.argmin()])
        return chosen


def scan(archive: Any, dim: str | int | None, times: Any, coords: Any, mask: Any) -> Scan:
    """Check every value of a lazy archive, and find its domain and its empty signals."""
    lazy = lazy_signals(
        archive, lambda data, axis: archive_layout(data, axis, times, coords), dim, "archive"
    )
    grid, count = lazy.layout.grid, lazy.layout.n_signals
    allowed = np.array(True) if mask is None else grid.flatten(mask, "mask") == 1
    blocks = [np.asarray(span) for span in spans(count, grid.size)]
    matrix = lazy.matrix(blocks)
    lows = matrix.map_blocks(_lows, inside=allowed, drop_axis=1, dtype=float)
    ever_seen, lows = compute(
        "Checking the archive", len(blocks[0]) * grid.size, np.isfinite(matrix).any(axis=0), lows
    )
    check_positions(grid, np.where(ever_seen, 0.0, np.nan)[None])
    return Scan(lazy, ever_seen, lows)


def _lows(values: Floats, inside: Bools) -> Floats:
    return np.asarray(np.fmin.reduce(values, axis=1, where=inside, initial=np.nan))


def _columns(values: Floats, inside: Bools) -> Floats:
    return values.compress(inside, axis=1)
