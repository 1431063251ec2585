"""``corrkernel fit``."""

from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._base.warning import warn
from corrkernel._cli import options
from corrkernel._cli.console import progress_bars, say
from corrkernel._cli.flag_groups import Learning, Reading
from corrkernel._cli.outputs import check_outputs
from corrkernel._cli.report import Report, ReportFile


def fit(
    inputs: options.Inputs,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file, as model.nc.")
    ],
    *,
    reading: Reading,
    helper: options.Helper = None,
    learning: Learning,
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
    read_files = [*inputs, *(helper or ()), *reading.files, noise]
    check_outputs([output], force, inputs=read_files)
    report = Report(report_file, force)

    from corrkernel._cli.inputs import opened
    from corrkernel._run.checkpoints import resumable

    with (
        report.listening(),
        progress_bars(),
        resumable(output, resume),
        opened(inputs, reading, helper, noise, scheduler) as archive,
    ):
        check_outputs([output], force, inputs=archive.source.paths)  # those in a folder too
        if flag := archive.earlier_flag():
            warn(
                f"{archive.source.paths[0]} has been filled already, so its estimates count as "
                f"readings. To learn from the readings alone, pass --keep '{flag}==0'."
            )
        sites = archive.site_arguments()
        data, targets = archive.lazy_or_read(), archive.targets(sites)
        deviations = archive.noise_for(data, targets is not None)
        settings = sites | learning.given()
        model = ck.fit(data, targets=targets, noise=deviations, robust=robust, **settings)
        model.save(output)
    say(f"{model!r}\n\n{model.validation}\n\nWrote {output}")
    if report.path:
        report.write(f"The model {output.name}", model)
