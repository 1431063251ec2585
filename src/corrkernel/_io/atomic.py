"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, *, folder: bool = False) -> Path:
    """Return where an output would go, or say why it cannot go there."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {target.parent}. Create it.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: {target.parent} is read-only. Write elsewhere.")
    if target.exists() and not (target.is_dir() if folder else target.is_file()):
        wanted = "a folder" if folder else "an ordinary file"
        raise ValueError(f"Cannot write {path}: it exists and is not {wanted}. Use another name.")
    return target


@contextmanager
def atomic_output(path: PathLike, *, folder: bool = False) -> Iterator[Path]:
    """Yield a draft to write to, which replaces `path` if the block ends without an error.

    The draft has the name of `path`, so libraries that go by the ending see the right one. With
    `folder`, it is an empty folder.
    """
    target = check_destination(path, folder=folder)
    # Beside the target, because a rename is only atomic within one file system.
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    draft, previous = scratch / target.name, scratch / f"{target.name}~"
    try:
        if folder:
            draft.mkdir()
        yield draft
        if not folder:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        elif target.exists():  # a rename cannot replace a folder that holds files
            target.rename(previous)
        draft.replace(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)
