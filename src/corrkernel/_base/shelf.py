"""Byte strings that are kept on disk, since together they may not fit in memory."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any


class Shelf:
    """A list of byte strings in a temporary file, which vanishes however the process ends.

    Any thread may read it, once it is written. A pickled copy carries the contents.
    """

    def __init__(self, items: Iterable[bytes] = ()) -> None:
        self._file, self._ends = tempfile.TemporaryFile(prefix="corrkernel-"), [0]  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def append(self, item: bytes) -> None:
        """Add one at the end."""
        self._ends.append(self._ends[-1] + self._file.write(item))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> bytes:
        # A map has no position that threads or forked processes could move under each other.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as view:
            return view[self._ends[number] : self._ends[number + 1]]

    def __iter__(self) -> Iterator[bytes]:
        return (self[number] for number in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (list(self),)
