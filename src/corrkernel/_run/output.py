"""What a command tells of a fill, and how a lazy one reaches its file block by block."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Ints
from corrkernel._io.block_writer import block_writer
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_writer import write_netcdf
from corrkernel._io.provenance import Provenance
from corrkernel._io.source import Fields, by_variable
from corrkernel._run.blocks import compute
from corrkernel._run.bundle import Target
from corrkernel._run.fields import outputs_of
from corrkernel._run.fill import FilledBlock
from corrkernel._run.passes import each_block, unwritten
from corrkernel._run.results import Getter, LazyFill

_SAMPLED = 500  # at most so many error bars from each block, for their median


class Tally(NamedTuple):
    """What a fill did, in numbers of cells."""

    cells: int
    filled: int
    empty: int
    suspect: int
    stds: Array  # of the filled cells, or of a sample of them

    @classmethod
    def of(cls, fields: Fields, sampled: int | None = None) -> "Tally":
        """From `output_fields` in memory, with the error bars among so many `sampled` cells."""
        filled, suspect = np.asarray(fields["_filled"]), fields.get("_suspect", False)
        stds, empty = np.asarray(fields["_std"])[filled], np.isnan(np.asarray(fields[""])).sum()
        kept = stds[:: 1 + filled.size // sampled].copy() if sampled else stds
        return cls(filled.size, len(stds), int(empty), int(np.count_nonzero(suspect)), kept)

    @classmethod
    def summed(cls, parts: list["Tally"]) -> "Tally":
        """Of all the `parts` together."""
        cells, filled, empty, suspect, stds = zip(*parts, strict=True)
        return cls(sum(cells), sum(filled), sum(empty), sum(suspect), np.concatenate(stds))

    @property
    def median_std(self) -> float:
        return float(np.median(self.stds)) if len(self.stds) else 0.0


def write_blocks(
    fill: LazyFill, path: Path, fields: Fields, source: NetcdfSource | None, provenance: Provenance
) -> Tally:
    """Write the lazy `fields` of a fill, like their `source` if any, whole or not at all.

    The tally is that of all the targets, and its median that of a sample.
    """
    dim = fill.layout.signal_dim
    if dim is None:
        fields = in_memory(fill, fields)
        write_netcdf(path, fields, source, provenance)
        return Tally.summed([Tally.of(own) for own in by_variable(fields).values()])
    tallies: list[Tally] = []
    keep_domain = source.domain_keeper(dim) if source else None
    with block_writer(path, fields, source, provenance, dim, unwritten) as write:

        def sink(rows: Ints, results: Fields) -> None:
            for own in by_variable(results).values():
                if keep_domain:
                    keep_domain(rows, own)
                tallies.append(Tally.of(own, _SAMPLED))
            write(rows, results)

        each_block(fill, partial(_shaped, fill.targets, outputs_of(fill)), sink, "Filling")
    return Tally.summed(tallies)


def in_memory(fill: LazyFill, fields: Fields) -> dict[str, Any]:
    """The lazy `fields` of a fill, computed together."""
    cells = fill.layout.n_signals * len(fill.model.inside)
    return dict(zip(fields, compute("Filling", cells, *fields.values()), strict=True))


def _shaped(targets: tuple[Target, ...], getters: dict[str, Getter], block: FilledBlock) -> Fields:
    """A block's results by suffix and by target, in the input's order of axes."""
    matrices = ((suffix, get(block)) for suffix, get in getters.items())
    return {
        suffix: {name: layout.from_matrix(matrix[:, own]) for name, layout, own in targets}
        for suffix, matrix in matrices
    }
