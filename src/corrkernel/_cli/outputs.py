"""The check that comes before any work: may the outputs be written?"""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from corrkernel._io.atomic import check_destination


def check_outputs(
    paths: Sequence[Path],
    force: bool,
    *,
    folders: bool = False,
    model: Path | None = None,
    inputs: Sequence[str | Path | None] = (),
) -> None:
    """Refuse outputs that cannot be written, or that exist unless `force` allows it.

    Nothing allows writing over the `inputs`, which may be given as FILE:NAME or as globs. Nor over
    the `model` in use, since codes are lost with their model.
    """
    for path in paths:
        target = check_destination(path, folder=folders)
        if not target.exists():
            continue
        if _among(target, [model]):
            raise ValueError(f"{path} is the model in use. Choose another name for the output.")
        if _among(target, inputs):
            raise ValueError(
                f"{path} is an input, which this output would destroy, even with --force. Choose "
                "another name for the output."
            )
        if not force:
            raise ValueError(f"{path} exists. Choose another name, or pass --force to replace it.")


def _among(target: Path, given: Sequence[str | Path | None]) -> bool:
    for option in map(str, filter(None, given)):
        for name in {option, option.rpartition(":")[0], option.rpartition("=")[0]} - {""}:
            path = Path(name).expanduser()
            found = [str(path), *glob.glob(str(path), recursive=True)]  # noqa: PTH207
            if any(os.path.exists(file) and target.samefile(file) for file in found):  # noqa: PTH110
                return True
    return False
