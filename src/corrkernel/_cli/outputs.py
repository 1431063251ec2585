"""The check that comes before any work: may the outputs be written?"""

from collections.abc import Sequence
from pathlib import Path

from corrkernel._data.atomic import check_destination


def check_outputs(paths: Sequence[Path], force: bool, *, folders: bool = False) -> None:
    """Refuse outputs that cannot be written, or that exist unless `force` allows it."""
    for path in paths:
        if check_destination(path, folder=folders).exists() and not force:
            raise ValueError(f"{path} exists. Choose another name, or pass --force to replace it.")
