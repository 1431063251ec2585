"""``corrkernel encode``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import print_facts, progress_bars, say
from corrkernel._cli.flag_groups import Reading, given
from corrkernel._cli.outputs import check_outputs
from corrkernel._cli.report import Report, ReportFile


class EncodingMethod(StrEnum):
    reweighted = "reweighted"
    svr = "svr"
    bpdn = "bpdn"
    kmp = "kmp"
    omp = "omp"
    lp = "lp"
    compact = "compact"


def encode(
    inputs: options.Inputs,
    model_file: options.ModelFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="CODE", help="The code file, such as code.nc.")
    ],
    epsilon: Annotated[
        float | None,
        typer.Option(metavar="E", help="The largest error allowed in any cell, in data units."),
    ] = None,
    max_support: Annotated[
        int | None,
        typer.Option(metavar="N", help="Instead of --epsilon: the most support points per signal."),
    ] = None,
    method: Annotated[
        EncodingMethod | None,
        typer.Option(
            help="Default: reweighted, or with several scales kmp. For fewest bytes: compact."
        ),
    ] = None,
    scales: Annotated[
        list[float] | None,
        typer.Option(
            "--scale", metavar="D", help="Use the kernel R_d with this power d. May be repeated."
        ),
    ] = None,
    *,
    reading: Reading,
    transform: options.Transform = None,
    scheduler: options.Scheduler = None,
    report_file: ReportFile = None,
    force: options.Force = False,
) -> None:
    """Store signals as a few kernels each, or in few bytes, within a maximum error."""
    if (epsilon is None) == (max_support is None):
        raise ValueError("Give either --epsilon or --max-support, and not both.")
    check_outputs([output], force, model=model_file, inputs=[*inputs, *reading.files])
    report = Report(report_file, force)

    from corrkernel._api.model import parts_of
    from corrkernel._cli.inputs import check_settled, opened

    model = ck.load(model_file)
    check_settled(model, given(transform=transform), reading)
    name = parts_of(model).grid.name
    coding = given(epsilon=epsilon, max_support=max_support, method=method, scales=scales)
    with (
        report.listening(),
        progress_bars(),
        opened(inputs, reading, scheduler=scheduler, likely_var=name, add_rows=False) as signals,
    ):
        check_outputs([output], force, inputs=signals.source.paths)  # those in a folder too
        signals.check_one_variable("`encode`")
        code = model.encode(signals.lazy_or_read(), dim=signals.source.dim, **coding)
    code.save(output)
    print_facts(code_facts(code))
    say(f"Wrote {output} ({output.expanduser().stat().st_size:,} bytes)")
    if report.path:
        from corrkernel._cli import sections

        report.write(f"The codes in {output.name}", model, sections.of_code(code, model))


def code_facts(code: "ck.Code") -> list[tuple[str, str]]:
    """What a code holds, as pairs of a heading and a text."""
    from corrkernel._api.code import encoded_of
    from corrkernel._store.code_file import SparseSignals

    encoded = encoded_of(code)
    counts, grid, scales = code.n_support, encoded.layout.grid, encoded.recipe.scales
    support = f"{counts.mean():,.1f} points per signal, from {counts.min():,} to {counts.max():,}"
    if isinstance(encoded.signals, SparseSignals):
        corrections = counts.sum() - sum(len(signal.atoms) for signal in encoded.signals.codes)
        support += f"; {corrections / max(1, counts.sum()):.0%} are corrections"
    powers = f", on R_d with d = {', '.join(f'{d:g}' for d in scales)}" if scales else ""
    return [
        ("Signals", f"{len(code):,} on {encoded.inside.sum():,} sites of {grid.summary()}"),
        ("Method", code.method + powers),
        ("Support", support),
        ("Largest error", f"{code.error.max():.6g} {grid.units or ''}".strip()),
        ("Size", f"{code.nbytes / len(code):,.0f} bytes per signal, beside the header and model"),
        ("Model", encoded.fingerprint[:12]),
    ]
