"""The results of finished tasks, kept in a folder so that a run that was cut short can resume.

A result is filed under a hash of all that its task was given. So a run with other data or other
settings finds nothing, and no list of what matters has to be kept up to date.
"""

import hashlib
import pickle
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from corrkernel._io.atomic import atomic_output, replacing

_DIGEST_BYTES = 32
_OURS = re.compile(r"[0-9a-f]{64}\.part|\.partial-.*")


@dataclass(frozen=True)
class Checkpoints:
    """A folder of results. It is made when the first is kept."""

    folder: Path
    resume: bool  # whether those of an earlier run may be used

    def path(self, task: Any) -> Path:
        """Where the result of a `task` belongs. Its pickle is hashed, and never loaded."""
        digest = hashlib.sha256(pickle.dumps((version("corrkernel"), task), protocol=5))
        return self.folder / f"{digest.hexdigest()}.part"

    def recall(self, path: Path) -> bytes | None:
        """The result, if it is there and intact."""
        if not (self.resume and path.is_file()):
            return None
        stored = path.read_bytes()
        result = stored[_DIGEST_BYTES:]
        return result if hashlib.sha256(result).digest() == stored[:_DIGEST_BYTES] else None

    def keep(self, path: Path, result: bytes) -> None:
        """Store a result, whole or not at all."""
        self.folder.mkdir(exist_ok=True)
        with replacing(True), atomic_output(path) as draft:
            draft.write_bytes(hashlib.sha256(result).digest() + result)

    def clear(self) -> None:
        """Remove all results, and the folder unless it holds something else."""
        with suppress(OSError):
            for entry in list(self.folder.iterdir()):
                if _OURS.fullmatch(entry.name):
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            self.folder.rmdir()


current: ContextVar[Checkpoints | None] = ContextVar("checkpoints", default=None)


@contextmanager
def resumable(output: Path, resume: bool) -> Iterator[None]:
    """Keep finished tasks beside the `output`, until the block ends without an error."""
    target = output.expanduser().resolve()
    checkpoints = Checkpoints(target.with_name(f"{target.name}.resume"), resume)
    token = current.set(checkpoints)
    try:
        yield
    finally:
        current.reset(token)
    checkpoints.clear()
