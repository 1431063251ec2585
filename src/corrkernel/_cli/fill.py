"""``corrkernel fill``."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import corrkernel as ck
from corrkernel._base.warning import warn
from corrkernel._cli import options
from corrkernel._cli.console import command_line, progress_bars, say
from corrkernel._cli.flag_groups import Learning, Reading, given
from corrkernel._cli.outputs import check_outputs
from corrkernel._cli.report import Report, ReportFile

if TYPE_CHECKING:
    from corrkernel._run.output import Tally


class FillMethod(StrEnum):
    ridge = "ridge"
    svr = "svr"
    pca = "pca"


def fill(
    inputs: options.Inputs,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="OUTPUT",
            help="A .nc, .zarr, .tif, .csv, .tsv, .txt, .xlsx, .npy or .npz, or a folder for "
            "images.",
        ),
    ],
    model_file: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Use this model, made by `fit`."),
    ] = None,
    *,
    reading: Reading,
    helper: options.Helper = None,
    learning: Learning,
    method: Annotated[
        FillMethod | None,
        typer.Option(help="Default: ridge. For bad readings, see --robust."),
    ] = None,
    noise: options.Noise = None,
    robust: options.Robust = False,
    at: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Estimate at these places instead: a table of coordinates, or a NetCDF file or "
            "GeoTIFF on the grid that is wanted.",
        ),
    ] = None,
    denoise: Annotated[
        bool, typer.Option("--denoise", help="Estimate the observed cells too.")
    ] = False,
    causal: Annotated[
        bool, typer.Option("--causal", help="Use only earlier steps, for live data.")
    ] = False,
    max_gap: Annotated[
        str | None,
        typer.Option(metavar="LENGTH", help="Leave longer gaps empty: 6h, or a number of steps."),
    ] = None,
    scheduler: options.Scheduler = None,
    resume: options.Resume = False,
    report_file: ReportFile = None,
    force: options.Force = False,
) -> None:
    """Fill the gaps in signals, with error bars.

    Without --model, it learns from the input itself.
    """
    from corrkernel._api.model import parts_of
    from corrkernel._api.reconstruction import fill_of, provenance_of
    from corrkernel._cli import fill_at, filling
    from corrkernel._cli.inputs import check_settled, opened
    from corrkernel._io.formats import NETCDF_SUFFIXES, plan_output
    from corrkernel._io.netcdf_writer import ZARR_SUFFIX
    from corrkernel._run.checkpoints import resumable
    from corrkernel._run.fields import output_fields, outputs
    from corrkernel._run.output import write_blocks
    from corrkernel._run.results import LazyFill

    report = Report(report_file, force)
    settings = learning.given()
    rebuilding = given(
        method=method, causal=causal, robust=robust, denoise=denoise, max_gap=max_gap
    )
    flags = reading.given() | given(helpers=helper, model=model_file, noise=noise, at=at)
    flags |= given(scheduler=scheduler)
    likely: dict[str, Any] = {}
    model = None
    if model_file is not None:
        if at is not None:
            raise ValueError("--at learns from the stations themselves. Leave --model out.")
        model = ck.load(model_file)
        check_settled(model, settings, reading)
        catalogue = parts_of(model).catalogue
        likely["likely_var"], *others = catalogue.names
        likely["likely_others"] = {name: n + 1 < catalogue.targets for n, name in enumerate(others)}

    with (
        report.listening(),
        progress_bars(),
        resumable(output, resume),
        opened(inputs, reading, helper, noise, scheduler, **likely) as signals,
    ):
        source = signals.source
        read_files = filling.not_to_replace(source, inputs, output, reading.mask)
        read_files += [reading.coords, reading.gaps, noise]
        # Whether there will be an interval is open until validation has chosen the transform.
        chosen = settings.get("transform") if model is None else model.transform
        suffixes = list(outputs(chosen if isinstance(chosen, str) else None, robust))
        check = partial(check_outputs, force=force, model=model_file, inputs=read_files)
        if at is None:
            planned = plan_output(output, source.outline(), suffixes, source)
            check(planned.paths, folders=planned.is_folder)
            filling.check_displaced(signals, output)
        else:
            read_files += [*source.paths, at]
            rebuilding["at"] = fill_at.read_places(at, signals.options)
        filling.check_not_filled(signals, inputs, output)
        streams = output.suffix.lower() in (*NETCDF_SUFFIXES, ZARR_SUFFIX)
        if scheduler is not None and not streams:
            raise ValueError("--scheduler needs an output that ends in .nc or .zarr.")
        # New places are kriged in memory, and a model of several variables matches them by name.
        streams &= at is None and (model is None or len(parts_of(model).catalogue.names) == 1)
        sites = signals.site_arguments() if model is None else {}
        data = signals.lazy_or_read() if streams else signals.read()
        targets = signals.targets(sites) if model is None else None
        if streams and targets:
            filling.check_column_names(source, targets)
        if at is not None:
            planned = fill_at.plan_at(output, suffixes, rebuilding["at"], data, targets, sites)
            check(planned.paths, folders=planned.is_folder)
        of_variables = targets is not None or (model is not None and not parts_of(model).grid.dims)
        rebuilding["noise"] = signals.noise_for(data, of_variables)
        if model is None:
            result = ck.fill(data, targets=targets, **sites, **settings, **rebuilding)
        else:
            result = model.reconstruct(data, dim=signals.dim, **rebuilding)
        blocks, files = fill_of(result), [*inputs, model_file, reading.coords, reading.gaps, at]
        made = provenance_of(result).of_command(command_line(), files, flags)
        if report.path:  # while a streamed input is still open, and before it may be replaced
            from corrkernel._cli import sections

            panels = sections.filled_panels(result)
        if at is not None:
            written, tallies = fill_at.write_at(blocks, made, output)
        elif isinstance(blocks, LazyFill):
            tally = write_blocks(blocks, output, output_fields(blocks), data, made)
            written, tallies = planned.paths, {source.name: tally}
        else:
            fields, tallies = filling.target_fields(blocks, source)
            written = planned.write(fields, source, made)
    if stale := [path for path in planned.paths if path not in written and path.exists()]:
        warn(f"{stale[0]} is left from an earlier run, and no part of this one.")
    say(f"{result.model.validation}\n")
    for name, tally in tallies.items():
        say(
            f"{name}: " * (len(tallies) > 1)
            + _summary(tally, max_gap)
            + f" Readings set aside as suspect: {tally.suspect:,}." * robust
        )
    say(f"Wrote {', '.join(map(str, written))}")
    if report.path:
        section = sections.of_fill(panels, next(iter(tallies.values())), result.model)
        report.write(f"The gaps filled in {output.name}", result.model, section)


def _summary(tally: "Tally", max_gap: str | None) -> str:
    if not tally.filled:
        return "There were no gaps to fill" + f" within --max-gap {max_gap}" * bool(max_gap) + "."
    text = f"Filled {tally.filled:,} of {tally.cells:,} cells; median std {tally.median_std:.3g}."
    if tally.empty:
        where = "in longer gaps or outside the domain" if max_gap else "outside the domain"
        text += f" {tally.empty:,} cells {where} stay empty."
    return text
