"""``corrkernel assimilate``."""

from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import command_line, progress_bars, say
from corrkernel._cli.flag_groups import given
from corrkernel._cli.outputs import check_outputs


def assimilate(
    readings: Annotated[
        Path,
        typer.Argument(
            metavar="READINGS",
            help="A table with a row per reading: time, lat and lon or station, value, and "
            "optionally noise.",
            show_default=False,
        ),
    ],
    model_file: options.ModelFile,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="OUTPUT", help="A .nc, .csv, .tsv, .xlsx, .npy or .npz file."
        ),
    ],
    var: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of values. Default: value.")
    ] = None,
    coords: options.Coords = None,
    missing: options.Missing = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    noise: Annotated[
        float,
        typer.Option(
            metavar="STD",
            help="The noise of readings that give none, beyond the archive's own, in data units.",
            show_default=False,
        ),
    ] = 0.0,
    skip_outside: Annotated[
        bool, typer.Option("--skip-outside", help="Leave out readings outside the domain.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Rebuild whole signals from readings taken anywhere, with error bars."""
    import numpy as np

    from corrkernel._api.model import parts_of
    from corrkernel._api.reconstruction import fill_of, provenance_of
    from corrkernel._api.saving import save
    from corrkernel._archive.catalogue import Catalogue
    from corrkernel._archive.readings import labelled, outline
    from corrkernel._io.formats import (
        ARRAY_SUFFIXES,
        NETCDF_SUFFIXES,
        TABLE_SUFFIXES,
        plan_output,
    )
    from corrkernel._io.readings import read_readings
    from corrkernel._io.source import ReadOptions
    from corrkernel._run.fields import outputs

    if output.suffix.lower() not in (*NETCDF_SUFFIXES, *TABLE_SUFFIXES, *ARRAY_SUFFIXES):
        raise ValueError(f"{output} must end in .nc, .csv, .tsv, .xlsx, .npy or .npz.")
    model = parts_of(ck.load(model_file))
    model.check_one_variable("assimilate")
    grid, suffixes = labelled(model.grid), list(outputs(model.fitted.variables.each[0].transform))
    paths = plan_output(output, outline(grid, None), suffixes).paths
    check_outputs(paths, force, model=model_file, inputs=[readings, coords])
    reading = given(var=var, missing=missing, decimal=decimal, date_order=date_order)
    table = read_readings(readings, grid, ReadOptions(**reading), coords)
    with_labels = ck.Model(model._replace(catalogue=Catalogue((grid,))))
    with progress_bars():
        result = with_labels.assimilate(table, noise=noise, skip_outside=skip_outside)
    made = provenance_of(result).of_command(command_line(), [readings, model_file, coords], reading)
    written = save(fill_of(result), made, output)
    count, typical = fill_of(result).layout.n_signals, np.nanmedian(np.asarray(result.std))
    say(f"Rebuilt {count:,} signal{'s' * (count != 1)}; median std {typical:.3g}.")
    say(f"Wrote {', '.join(map(str, written))}")
