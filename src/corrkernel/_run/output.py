"""What a command tells of a fill, and how a lazy one reaches its file block by block."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from corrkernel._base.arrays import Array, Ints
from corrkernel._io.block_writer import block_writer
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_writer import write_netcdf
from corrkernel._io.provenance import Provenance
from corrkernel._io.source import Fields, by_variable
from corrkernel._run.bundle import Target
from corrkernel._run.fields import output_fields, outputs_of
from corrkernel._run.fill import FilledBlock
from corrkernel._run.passes import each_block, unwritten
from corrkernel._run.results import Getter, LazyFill

_SAMPLED = 500  # at most so many error bars from each block, for their median


@dataclass(frozen=True)
class Tally:
    """What a fill did, in numbers of cells."""

    cells: int
    filled: int
    empty: int
    median_std: float
    suspect: int

    @classmethod
    def of(cls, fields: Fields) -> "Tally":
        """From `output_fields` in memory."""
        filled = np.asarray(fields["_filled"])
        typical = np.median(np.asarray(fields["_std"])[filled]) if filled.any() else 0.0
        empty = np.isnan(np.asarray(fields[""])).sum()
        return cls(filled.size, int(filled.sum()), int(empty), float(typical), _suspects(fields))


def write_blocks(
    fill: LazyFill, path: Path, fields: Fields, source: NetcdfSource | None, provenance: Provenance
) -> Tally:
    """Write the lazy `fields` of a fill, like their `source` if any, whole or not at all.

    The tally is that of all the targets, and its median that of a sample.
    """
    dim = fill.layout.signal_dim
    if dim is None:
        fields = output_fields(fill.excerpt(0)[0])
        write_netcdf(path, fields, source, provenance)
        return Tally.of(fields)
    counts: list[tuple[int, int, int, int]] = []
    sampled: list[Array] = []
    keep_domain = source.domain_keeper(dim) if source else None
    with block_writer(path, fields, source, provenance, dim, unwritten) as write:

        def sink(rows: Ints, results: Fields) -> None:
            for own in by_variable(results).values():
                if keep_domain:
                    keep_domain(rows, own)
                std, size = own["_std"][own["_filled"]], own[""].size
                counts.append((size, len(std), int(np.isnan(own[""]).sum()), _suspects(own)))
                sampled.append(std[:: 1 + size // _SAMPLED].copy())
            write(rows, results)

        each_block(fill, partial(_shaped, fill.targets, outputs_of(fill)), sink, "Filling")
    cells, filled, empty, suspect = np.sum(counts, axis=0).tolist()
    typical = float(np.median(np.concatenate(sampled))) if filled else 0.0
    return Tally(cells, filled, empty, typical, suspect)


def _suspects(fields: Fields) -> int:
    return int(np.count_nonzero(fields.get("_suspect", False)))


def _shaped(targets: tuple[Target, ...], getters: dict[str, Getter], block: FilledBlock) -> Fields:
    """A block's results by suffix and by target, in the input's order of axes."""
    matrices = ((suffix, get(block)) for suffix, get in getters.items())
    return {
        suffix: {name: layout.from_matrix(matrix[:, own]) for name, layout, own in targets}
        for suffix, matrix in matrices
    }
