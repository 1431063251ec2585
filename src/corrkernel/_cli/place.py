"""``corrkernel place``."""

from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import progress_bars, say
from corrkernel._cli.flag_groups import given
from corrkernel._cli.outputs import check_outputs
from corrkernel._cli.report import Report, ReportFile

_SHOWN = 30  # rows of the plan on standard output


def place(
    model_file: options.ModelFile,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUTPUT", help="The plan: .csv, .tsv or .xlsx."),
    ],
    n: Annotated[
        int | None, typer.Option("-n", metavar="N", help="How many sensors to add.")
    ] = None,
    target_rmse: Annotated[
        float | None,
        typer.Option(metavar="E", help="Or: add sensors until this RMSE is to be expected."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="SUM", help="Or: spend at most this on new sensors.")
    ] = None,
    costs: Annotated[
        str | None, typer.Option(metavar="VALUES", help="What a sensor costs. Default: 1.")
    ] = None,
    allowed: Annotated[
        str | None, typer.Option(metavar="SITES", help="The only places for new sensors.")
    ] = None,
    forbidden: Annotated[
        str | None, typer.Option(metavar="SITES", help="Where no new sensor may go.")
    ] = None,
    installed: Annotated[
        str | None, typer.Option(metavar="SITES", help="Where there are sensors already.")
    ] = None,
    spacing: Annotated[
        float,
        typer.Option(
            metavar="DISTANCE",
            help="The least distance between sensors: km on a globe, else the grid's own units.",
            show_default=False,
        ),
    ] = 0.0,
    region: Annotated[
        str | None,
        typer.Option(metavar="SITES", help="Where the error counts. Default: everywhere."),
    ] = None,
    noise: Annotated[
        str | None,
        typer.Option(
            metavar="VALUES", help="The sensors' noise beyond the archive's own, in data units."
        ),
    ] = None,
    decimal: options.Decimal = None,
    report_file: ReportFile = None,
    force: options.Force = False,
) -> None:
    """Choose where to put sensors.

    SITES is a table of names or coordinates, a mask as FILE or FILE:NAME, or ranges such as
    lat=-5:5,lon=190:240. VALUES is one number, a table, or a field as FILE or FILE:NAME.
    """
    if sum(goal is not None for goal in (n, target_rmse, budget)) != 1:
        raise ValueError("Give exactly one of -n, --target-rmse and --budget.")
    if output.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx"):
        raise ValueError(f"A plan is a table, so {output} must end in .csv, .tsv, .txt or .xlsx.")
    read_files = [costs, allowed, forbidden, installed, region, noise]
    check_outputs([output], force, model=model_file, inputs=read_files)
    report = Report(report_file, force)

    from corrkernel._api.model import parts_of
    from corrkernel._io.atomic import atomic_output
    from corrkernel._io.places import read_sites, read_values
    from corrkernel._io.source import ReadOptions
    from corrkernel._io.table_writer import frame_rows, write_rows

    model, reading = ck.load(model_file), ReadOptions(**given(decimal=decimal))
    grid = parts_of(model).grid
    sites = given(allowed=allowed, forbidden=forbidden, installed=installed, region=region)
    rules = {name: read_sites(option, grid, reading) for name, option in sites.items()}
    for name, option in given(costs=costs, noise=noise).items():
        rules[name] = read_values(option, grid, reading, name.removesuffix("s"))
    with report.listening(), progress_bars():
        plan = model.place(n, target_rmse=target_rmse, budget=budget, spacing=spacing, **rules)
    table = plan.sites
    with atomic_output(output) as draft:
        write_rows(draft, frame_rows(table))
    shown = table if plan.installed.any() else table.drop(columns="installed")
    text = shown.to_string(index=False, max_rows=_SHOWN, float_format="{:.5g}".format)
    say(f"{text}\n\n{plan!r}\nWrote {output}")
    if report.path:
        from corrkernel._cli import sections

        report.write(f"The sensors in {output.name}", model, sections.of_placement(plan))
