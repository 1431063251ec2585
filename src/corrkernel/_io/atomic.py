"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

PathLike = str | os.PathLike[str]

_MAY_REPLACE = ContextVar("may_replace", default=True)
_DRAFTS: dict[Path, Path] = {}  # the target of each scratch folder that is in use


@contextmanager
def replacing(allowed: bool) -> Iterator[None]:
    """Say whether outputs may replace what exists, even if it appears while they are written."""
    token = _MAY_REPLACE.set(allowed)
    try:
        yield
    finally:
        _MAY_REPLACE.reset(token)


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
    _DRAFTS[scratch] = target
    try:
        if folder:
            draft.mkdir()
        yield draft
        if not folder:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        if not _MAY_REPLACE.get():
            _create(draft, target)
            return
        if folder and target.exists():  # a rename cannot replace a folder that holds files
            target.rename(previous)
        try:
            draft.replace(target)
        except PermissionError as error:
            raise ValueError(
                f"Cannot replace {path}. If another program has it open, close it there."
            ) from error
    finally:
        _discard(scratch)


def discard_drafts() -> None:
    """Clear away all that is half written, for a process that is about to end by force."""
    for scratch in list(_DRAFTS):
        _discard(scratch)


def _discard(scratch: Path) -> None:
    if target := _DRAFTS.get(scratch):
        previous = scratch / f"{target.name}~"
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)
        _DRAFTS.pop(scratch, None)


def _create(draft: Path, target: Path) -> None:
    """Move a draft to a name that is free, in a step that only one of several runs can take."""
    try:
        if draft.is_dir():
            draft.rename(target)  # which fails if a folder with files is there
            return
        try:
            os.link(draft, target)
        except FileExistsError:
            raise
        except OSError:  # the file system has no hard links, so an empty file claims the name
            target.touch(exist_ok=False)
            draft.replace(target)
    except OSError as error:
        if not target.exists():
            raise
        raise ValueError(
            f"{target} exists: another run has written it meanwhile. Choose another name, or pass "
            "--force to replace it."
        ) from error
