"""``corrkernel fill --at``: the places, and an output that is laid out like them."""

from contextlib import closing
from pathlib import Path
from typing import Any

import xarray as xr

from corrkernel._api.new_places import outline_at
from corrkernel._api.saving import save
from corrkernel._io.formats import NETCDF_SUFFIXES, TABLE_SUFFIXES, Output, open_source, plan_output
from corrkernel._io.provenance import Provenance
from corrkernel._io.site_tables import read_site_table
from corrkernel._io.source import ReadOptions, by_variable
from corrkernel._io.stored import open_stored
from corrkernel._io.table_text import table_ending
from corrkernel._run.bundle import archive_bundle
from corrkernel._run.fields import output_fields
from corrkernel._run.output import Tally
from corrkernel._run.results import Fill


def read_places(path: Path, options: ReadOptions) -> Any:
    """A table of places, or a file on the grid that is wanted."""
    if not path.exists():
        raise ValueError(f"There is no file {path}. Check the name after --at.")
    if table_ending(path) in TABLE_SUFFIXES:
        return read_site_table(path, options.for_labels())
    if path.suffix.lower() in NETCDF_SUFFIXES:  # which may hold nothing but coordinates
        with open_stored(path) as stored:
            return xr.decode_cf(stored, decode_times=False).load()
    with closing(open_source([path])) as source:
        return source.outline()


def plan_at(
    output: Path, suffixes: list[str], at: Any, data: Any, targets: Any, sites: dict[str, Any]
) -> Output:
    """The files of a fill of `data` at the places. `sites` are arguments of ``fill``."""
    archive = archive_bundle(data, targets, sites["dim"], None, sites.get("coords"))
    return plan_output(output, outline_at(at, archive), suffixes)


def write_at(
    fill: Fill, provenance: Provenance, output: Path
) -> tuple[list[Path], dict[str, Tally]]:
    """The files that were written, and the tally of each variable."""
    tallies = {name: Tally.of(own) for name, own in by_variable(output_fields(fill)).items()}
    return save(fill, provenance, output), tallies
