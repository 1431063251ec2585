"""What a command writes of a fill, and how a lazy one reaches its file block by block."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._io.block_writer import block_writer
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_writer import write_netcdf
from corrkernel._run.blocks import deliver, inside_task
from corrkernel._run.fill import FilledBlock, FillJob, warn_of_misfits
from corrkernel._run.results import Fill, Getter, LazyFill

_SAMPLED = 500  # error bars from each block, for their median


@dataclass(frozen=True)
class Tally:
    """What a fill did, in numbers of cells."""

    cells: int
    filled: int
    empty: int
    median_std: float

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Tally":
        """From `output_fields` in memory."""
        filled = np.asarray(fields["_filled"])
        typical = np.median(np.asarray(fields["_std"])[filled]) if filled.any() else 0.0
        empty = np.isnan(np.asarray(fields[""])).sum()
        return cls(filled.size, int(filled.sum()), int(empty), float(typical))


class _OutputBlock(NamedTuple):
    rows: Ints
    fields: dict[str, Array]
    misfit_ratio: Floats


def outputs(transform: str | None) -> dict[str, Getter]:
    """What an output holds, by the suffix of its name. A transform makes the interval lopsided."""
    getters: dict[str, Getter] = {"": FilledBlock.mean, "_std": FilledBlock.std}
    getters["_filled"] = FilledBlock.filled
    if transform != "none":
        getters["_lower"] = partial(FilledBlock.limit, level=0.95, side=-1)
        getters["_upper"] = partial(FilledBlock.limit, level=0.95, side=1)
    return getters


def output_fields(fill: Fill) -> dict[str, Any]:
    """The `outputs` of a fill, labelled like its input."""
    names, variables = fill.model.catalogue.names, fill.model.fitted.variables.each
    used = {variables[names.index(target.name)].transform for target in fill.targets}
    getters = outputs("none" if used == {"none"} else None)
    return {suffix: fill.field(get, suffix) for suffix, get in getters.items()}


def write_blocks(fill: LazyFill, path: Path, source: NetcdfSource) -> Tally:
    """Write a result like its `source`, whole or not at all. The median is that of a sample."""
    import dask.array

    job, layout = fill.job, fill.layout
    if layout.signal_dim is None:
        fields = output_fields(fill.excerpt(0)[0])
        write_netcdf(path, fields, source)
        return Tally.of(fields)
    misfit_ratio = np.zeros(layout.n_signals)
    counts: list[tuple[int, int]] = []
    sampled: list[Array] = []
    dim, keep_domain = layout.signal_dim, source.domain_keeper(layout.signal_dim)
    with block_writer(path, output_fields(fill), source, dim, dask.array.empty) as write:

        def sink(block: _OutputBlock) -> None:
            keep_domain(block.rows, block.fields)
            write(block.rows, block.fields)
            misfit_ratio[block.rows] = block.misfit_ratio
            std = block.fields["_std"][block.fields["_filled"]]
            counts.append((len(std), int(np.isnan(block.fields[""]).sum())))
            sampled.append(std[:: 1 + block.fields[""].size // _SAMPLED].copy())

        cells = (len(job.spans[0]) + 2 * job.halo) * layout.grid.size
        deliver(_fill, job, len(job.spans), sink, "Filling", cells)
    warn_of_misfits(misfit_ratio, np.arange(len(misfit_ratio)))
    filled, empty = np.sum(counts, axis=0).tolist()
    typical = float(np.median(np.concatenate(sampled))) if filled else 0.0
    return Tally(layout.labels.size, filled, empty, typical)


def _fill(job: FillJob, number: int) -> _OutputBlock:
    with inside_task(len(job.spans) == 1):
        block, shaped = job.solve(number), job.signals.layout.from_matrix
        getters = outputs(job.model.fitted.transform)
        fields = {suffix: shaped(get(block)) for suffix, get in getters.items()}
    return _OutputBlock(block.rows, fields, block.estimates.misfit_ratio)
