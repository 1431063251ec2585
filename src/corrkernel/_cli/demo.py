"""``corrkernel demo``."""

from pathlib import Path
from typing import Annotated

import typer

from corrkernel._cli import options
from corrkernel._cli.console import progress_bars, say
from corrkernel._cli.outputs import check_outputs
from corrkernel._cli.report import Report

_FILES = "cloudy.nc", "model.nc", "filled.png"


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the results go.")
    ] = Path("corrkernel-demo"),
    force: options.Force = False,
) -> None:
    """Try all four jobs on real sea temperatures, and write a report."""
    from corrkernel._cli import tour

    archive, truth = tour.sea_temperatures()
    check_outputs([output], force=True, folders=True)
    output = output.expanduser()
    output.mkdir(exist_ok=True)
    cloudy, model_file, picture = paths = [output / name for name in _FILES]
    check_outputs(paths, force)
    report = Report(output / "report.html", force)
    with report.listening(), progress_bars():
        model = tour.learn(archive, model_file)
        sections = [
            tour.fill(model, truth, cloudy, picture),
            tour.encode(model, truth),
            tour.place(model, truth),
            tour.extract(model),
        ]
    say(tour.INTRODUCTION)
    for section in sections:
        say(f"\n{section.title}")
        for name, value in section.facts.items():
            say(f"  {name:<42}{value}")
    say(f"\nWrote {', '.join(map(str, paths))}")
    report.write("corrkernel on the equatorial Pacific", model, *sections)
