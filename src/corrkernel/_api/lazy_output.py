"""Compute a lazy result into a file, block by block."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corrkernel._api.lazy_job import Job
from corrkernel._api.lazy_result import LazyReconstruction
from corrkernel._api.reconstruction import Reconstruction, warn_if_strange
from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._io.block_writer import block_writer
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_writer import write_netcdf
from corrkernel._run.blocks import deliver, inside_task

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


class _Block(NamedTuple):
    rows: Ints
    fields: dict[str, Array]
    strangeness: Floats
    observed: bool


def output_fields(result: Reconstruction) -> dict[str, Any]:
    """What an output holds, by the suffix of its name."""
    fields = {"": result.mean, "_std": result.std, "_filled": result.filled}
    if result.model.transform != "none":
        fields["_lower"], fields["_upper"] = result.interval(0.95)
    return fields


def write_blocks(result: LazyReconstruction, path: Path, source: NetcdfSource) -> Tally:
    """Write a result like its `source`, whole or not at all. The median is that of a sample."""
    job, layout = result._job, result._job.signals.layout
    if layout.signal_dim is None:
        fields = output_fields(job.fill(0))
        write_netcdf(path, fields, source)
        return Tally.of(fields)
    strangeness, observed = np.zeros(layout.n_signals), []
    counts: list[tuple[int, int]] = []
    sampled: list[Array] = []
    with block_writer(path, output_fields(result), source, layout.signal_dim) as write:

        def sink(block: _Block) -> None:
            write(block.rows, block.fields)
            strangeness[block.rows] = block.strangeness
            observed.append(block.observed)
            std = block.fields["_std"][block.fields["_filled"]]
            counts.append((len(std), int(np.isnan(block.fields[""]).sum())))
            sampled.append(std[:: 1 + block.fields[""].size // _SAMPLED].copy())

        cells = (len(job.spans[0]) + 2 * job.halo) * layout.grid.size
        deliver(_fill, job, len(job.spans), sink, "Filling", cells)
        if not any(observed):
            raise ValueError("The input has no observed cell inside the model's domain.")
    warn_if_strange(strangeness, np.arange(len(strangeness)))
    filled, empty = np.sum(counts, axis=0).tolist()
    typical = float(np.median(np.concatenate(sampled))) if filled else 0.0
    return Tally(layout.labels.size, filled, empty, typical)


def _fill(job: Job, number: int) -> _Block:
    with inside_task(len(job.spans) == 1):
        result = job.fill(number)
        fields = {suffix: np.asarray(field) for suffix, field in output_fields(result).items()}
    rows = job.order[job.spans[number]]
    return _Block(rows, fields, result._filled.strangeness, bool(result._task.seen.any()))
