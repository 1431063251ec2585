"""The solver's view of a kernel: blocks and products, from a matrix or from cached columns."""

import threading

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._prior.kernel import DenseKernel, FactorKernel, Kernel
from corrkernel._sparse.rows import subtract_rows

_GROUP_ENTRIES = 2**21


class Columns:
    """A kernel whose columns are computed in groups, and kept for all threads within `memory`.

    A stored column is never overwritten, so readers need no lock: a full store is replaced by a
    new one. Columns that do not fit even then are left to the kernel's own product. A kernel
    that fits whole is formed once half its entries have been asked for, when going on piecemeal
    would soon cost more.
    """

    def __init__(self, kernel: Kernel | Array, memory: int) -> None:
        self._kernel = kernel if isinstance(kernel, Kernel) else DenseKernel(kernel)
        self.diagonal = np.array(self._kernel.diagonal(), float)
        size = len(self.diagonal)
        self._sites = np.arange(size)
        self.matrix: Floats | None = None
        if isinstance(self._kernel, DenseKernel):
            matrix = self._kernel.matrix
            matrix = matrix.T if matrix.flags.f_contiguous else matrix
            self.matrix = _frozen(np.ascontiguousarray(matrix, float))
            return
        self._lock = threading.Lock()
        self._capacity = min(size, memory // (8 * max(size, 1)))
        self._cache = np.empty((self._capacity, size)), np.full(size, -1)
        self._used = self._asked = 0

    def block(self, points: Ints) -> tuple[Floats, Ints]:
        """A read-only matrix, and the places in it of the rows and columns of `points`."""
        if self.matrix is None:
            self._asked += len(points) ** 2
            if self._capacity == len(self._sites) and 2 * self._asked > self._capacity**2:
                self.matrix = _frozen(self._fetch(self._sites)[0])
        if self.matrix is not None:
            return self.matrix, points
        block = np.ascontiguousarray(self._kernel.block(points, points), float)
        return _frozen(block), self._sites[: len(points)]

    def subtract(self, target: Floats, points: Ints, weights: Floats) -> None:
        """``target -= K[:, points] @ weights``, for a kernel that was not given as a matrix."""
        # A factor's own product reads no more than as many columns as its rank.
        store, slots = (
            self._cache if isinstance(self._kernel, FactorKernel) else self._fetch(points)
        )
        slots = slots[points]
        held = slots >= 0
        subtract_rows(target, _frozen(store), slots[held], weights[held])
        if not held.all():
            target -= self._kernel.matvec(weights[~held], points[~held])

    def _fetch(self, points: Ints) -> tuple[Floats, Ints]:
        """Store as many of `points` as fit; return the store, and each site's row in it or -1."""
        store, slots = self._cache
        if (slots[points] >= 0).all():
            return store, slots
        size = len(self._sites)
        with self._lock:
            missing = points[self._cache[1][points] < 0]
            if self._used + len(missing) > self._capacity >= 2 * len(points):
                self._keep_only(points)
            store, slots = self._cache
            missing = missing[: self._capacity - self._used]
            step = max(32, _GROUP_ENTRIES // size)
            for at in range(0, len(missing), step):
                group = missing[at : at + step]
                # With room for all, each column sits in its own row: the store becomes K.
                rows = group if self._capacity == size else self._used + np.arange(len(group))
                store[rows] = self._kernel.block(group, self._sites)
                slots[group] = rows
                self._used += len(group)
            self._asked += len(missing) * size
        return store, slots

    def _keep_only(self, points: Ints) -> None:
        old_store, old_slots = self._cache
        kept = points[old_slots[points] >= 0]
        store, slots = np.empty_like(old_store), np.full_like(old_slots, -1)
        for row, point in enumerate(kept):
            store[row], slots[point] = old_store[old_slots[point]], row
        self._cache, self._used = (store, slots), len(kept)


def _frozen(matrix: Floats) -> Floats:
    """A read-only view. Numba compiles anew for those, so the loops are given nothing else."""
    view = matrix.view()
    view.flags.writeable = False
    return view
