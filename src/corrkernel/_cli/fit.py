"""``corrkernel fit``."""

from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import progress_bars, say
from corrkernel._cli.outputs import check_outputs
from corrkernel._cli.report import Report, ReportFile


def fit(
    inputs: options.Inputs,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file, as model.nc.")
    ],
    var: options.Var = None,
    helper: options.Helper = None,
    site: options.Site = None,
    time: options.Time = None,
    dim: options.Dim = None,
    keep: options.Keep = None,
    mask: options.Mask = None,
    coords: options.Coords = None,
    missing: options.Missing = None,
    gaps: options.Gaps = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    transform: options.Transform = None,
    bounds: options.Bounds = None,
    window: options.Window = None,
    cycles: options.Cycles = None,
    correction: options.Correction = None,
    kernel: options.Kernel = None,
    d: options.Exponent = None,
    rank: options.Rank = None,
    gamma: options.Gamma = None,
    noise: options.Noise = None,
    robust: options.Robust = False,
    scheduler: options.Scheduler = None,
    resume: options.Resume = False,
    report_file: ReportFile = None,
    force: options.Force = False,
) -> None:
    """Learn a model from an archive of signals.

    Prints its error on held-out signals beside simple baselines.
    """
    read_files = [*inputs, *(helper or ()), mask, coords, gaps, noise]
    check_outputs([output], force, inputs=read_files)
    report = Report(report_file, force)

    from corrkernel._cli.inputs import given, opened
    from corrkernel._run.checkpoints import resumable

    reading = given(var=var, dim=dim, missing=missing, decimal=decimal, date_order=date_order)
    reading |= given(helpers=helper, site=site, time=time, keep=keep)
    reading["scheduler"] = scheduler
    learning = given(transform=transform, bounds=bounds, window=window, kernel=kernel)
    learning |= given(d=d, rank=rank, gamma=gamma, correction=correction, robust=robust)
    learning |= given(cycles=",".join(cycles).split(",") if cycles else None)
    with (
        report.listening(),
        progress_bars(),
        resumable(output, resume),
        opened(inputs, mask=mask, gaps=gaps, noise=noise, **reading) as archive,
    ):
        check_outputs([output], force, inputs=archive.source.paths)  # those in a folder too
        sites = archive.site_arguments(mask, coords)
        data, targets = archive.lazy_or_read(), archive.targets(sites)
        deviations = archive.noise_for(data, targets is not None)
        model = ck.fit(data, targets=targets, noise=deviations, **sites, **learning)
        model.save(output)
    say(f"{model!r}\n\n{model.validation}\n\nWrote {output}")
    if report.path:
        report.write(f"The model {output.name}", model)
