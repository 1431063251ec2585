"""``corrkernel decode``."""

from pathlib import Path
from typing import Annotated

import typer

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import progress_bars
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
    force: options.Force = False,
) -> None:
    """Turn a code back into signals."""
    import numpy as np

    from corrkernel._api.code import encoded_of
    from corrkernel._io.formats import plan_output

    code, model = ck.load_code(code_file), ck.load(model_file)
    labels = encoded_of(code).layout.labels
    planned = plan_output(output, labels.attach(np.broadcast_to(np.float32(0), labels.shape)), [""])
    check_outputs(planned.paths, force, folders=planned.is_folder, model=model_file)
    with progress_bars():
        planned.write({"": model.decode(code)})
    signals = f"{len(code):,} signal{'s' * (len(code) != 1)}"
    typer.echo(f"Decoded {signals}, with errors of at most {code.error.max():.6g}.")
    typer.echo(f"Wrote {', '.join(map(str, planned.paths))}")
