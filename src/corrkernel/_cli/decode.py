"""``corrkernel decode``."""

from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import progress_bars, say
from corrkernel._cli.outputs import check_outputs


def decode(
    code_file: Annotated[
        Path, typer.Argument(metavar="CODE", help="A file made by `encode`.", show_default=False)
    ],
    model_file: Annotated[
        Path, typer.Option("--model", metavar="MODEL", help="The model that encoded it.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="OUTPUT",
            help="A .nc, .csv, .tsv, .txt, .xlsx, .npy or .npz file, or a folder for images.",
        ),
    ],
    signals: Annotated[
        list[int] | None,
        typer.Option(
            "--signal", metavar="N", help="Decode only this signal, from 0. May be repeated."
        ),
    ] = None,
    force: options.Force = False,
) -> None:
    """Turn a code back into signals."""
    import numpy as np

    from corrkernel._api.code import encoded_of
    from corrkernel._io.formats import plan_output
    from corrkernel._run.coder import chosen_signals

    code, model = ck.load_code(code_file), ck.load(model_file)
    layout = encoded_of(code).layout
    rows = chosen_signals(layout, signals or None)
    labels = layout.part(rows).labels
    planned = plan_output(output, labels.attach(np.broadcast_to(np.float32(0), labels.shape)), [""])
    check_outputs(
        planned.paths, force, folders=planned.is_folder, model=model_file, inputs=[code_file]
    )
    with progress_bars():
        planned.write({"": model.decode(code, signals=signals or None)})
    count = f"{len(rows):,} signal{'s' * (len(rows) != 1)}"
    say(f"Decoded {count}, with errors of at most {code.error[rows].max():.6g}.")
    say(f"Wrote {', '.join(map(str, planned.paths))}")
