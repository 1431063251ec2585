"""The check that comes before any work: may the outputs be written?"""

from collections.abc import Sequence
from pathlib import Path

from corrkernel._io.atomic import check_destination


def check_outputs(
    paths: Sequence[Path], force: bool, *, folders: bool = False, model: Path | None = None
) -> None:
    """Refuse outputs that cannot be written, or that exist unless `force` allows it.

    Codes are lost with their model, so nothing allows writing over the `model` in use.
    """
    for path in paths:
        target = check_destination(path, folder=folders)
        if model is not None and target == model.expanduser().resolve():
            raise ValueError(f"{path} is the model in use. Choose another name for the output.")
        if target.exists() and not force:
            raise ValueError(f"{path} exists. Choose another name, or pass --force to replace it.")
