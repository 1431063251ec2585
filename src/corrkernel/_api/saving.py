"""A result as a Dataset or a file, by the writers of the command line."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._io.formats import plan_output
from corrkernel._io.netcdf_writer import results_dataset, write_netcdf
from corrkernel._io.provenance import Provenance
from corrkernel._io.variables import as_data_array
from corrkernel._run.fields import output_fields
from corrkernel._run.inputs import names_file
from corrkernel._run.output import in_memory, write_blocks
from corrkernel._run.results import Fill, LazyFill


def to_dataset(fill: Fill, provenance: Provenance) -> xr.Dataset:
    """`Reconstruction.to_dataset`."""
    return results_dataset(_columns_as_variables(fill, _fields(fill)), None, provenance)


def save(fill: Fill, provenance: Provenance, path: Path) -> list[Path]:
    """`Reconstruction.save`."""
    fields = _fields(fill)
    planned = plan_output(path, fields[""], list(fields))
    if isinstance(fill, LazyFill):
        _check_not_read(planned.paths, fill)
    if planned.writer is write_netcdf:
        fields = _columns_as_variables(fill, fields)
        if isinstance(fill, LazyFill):
            write_blocks(fill, path, fields, None, provenance)
            return planned.paths
    if isinstance(fill, LazyFill):
        cells = fill.layout.n_signals * len(fill.model.inside)
        check_memory(cells * BYTES_PER_CELL, f"{path}, which only .nc and .zarr could stream,")
        fields = in_memory(fill, fields)
    return planned.write(fields, None, provenance)


def _check_not_read(outputs: list[Path], fill: LazyFill) -> None:
    """A lazy result reads its input again and again, and would take estimates for readings."""
    read = [part.stored for part in fill.job.signals.parts if part], fill.job.noise
    if clashing := [output for output in outputs if names_file(read, output)]:
        raise ValueError(
            f"This lazy result reads from {clashing[0]}, and cannot replace it. Save it under "
            "another name."
        )


def _fields(fill: Fill) -> dict[str, Any]:
    return {suffix: _as_table(fill, field) for suffix, field in output_fields(fill).items()}


def _as_table(fill: Fill, field: Any) -> Any:
    """A series at one place is a table of one column."""
    if isinstance(field, pd.Series) and not fill.layout.grid.dims and not fill.container.kind:
        return field.to_frame("values" if field.name is None else field.name)
    return field


def _columns_as_variables(fill: Fill, fields: dict[str, Any]) -> dict[str, Any]:
    """The columns of a table at one place are variables, where those of another are sites."""
    if not isinstance(fields[""], pd.DataFrame) or fill.layout.grid.dims:
        return fields
    return {s: as_data_array(field).to_dataset("site") for s, field in fields.items()}
