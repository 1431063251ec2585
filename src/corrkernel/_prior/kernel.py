"""The small protocol through which every algorithm sees a kernel, and its plainest forms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled

_BLOCK_ENTRIES = 2**20


@compiled
def weighted_squares(basis: Floats, weights: Floats) -> Floats:
    """The diagonal of Φ diag(w) Φᵀ, without a copy of Φ."""
    out = np.empty(len(basis))
    for i in range(len(basis)):
        total = 0.0
        for k in range(len(weights)):
            total += basis[i, k] ** 2 * weights[k]
        out[i] = total
    return out


class Kernel(ABC):
    """A symmetric positive semi-definite matrix over sites, which need never be formed."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of sites."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """K(x, x) at every site."""

    @abstractmethod
    def block(self, rows: Ints, columns: Ints) -> Floats:
        """A new C-ordered array of K(x, y) for x in `rows` and y in `columns`."""

    def matvec(self, coef: Floats, columns: Ints | None = None) -> Floats:
        """K[:, columns] @ coef, for `coef` of shape (columns,) or (columns, k)."""
        sites = np.arange(self.size)
        columns = sites if columns is None else columns
        step = max(1, _BLOCK_ENTRIES // max(1, len(columns)))
        return np.concatenate(
            [self.block(sites[at : at + step], columns) @ coef for at in range(0, self.size, step)]
        )

    def checked(self, sites: Ints) -> Ints:
        """The numbers of `sites` as NumPy reads an index. Compiled loops check no bounds."""
        return self._numbers[sites,]

    @cached_property
    def _numbers(self) -> Ints:
        return np.arange(self.size)

    def densified(self) -> "DenseKernel":
        """The whole matrix, formed once, for many lookups among few sites."""
        return DenseKernel(np.asarray(self))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix."""
        return self.size, self.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        sites = np.arange(self.size)
        return np.asarray(self.block(sites, sites), dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.size:,} sites>"


@dataclass(frozen=True, eq=False, repr=False)
class DenseKernel(Kernel):
    """A kernel held as a matrix."""

    matrix: Floats

    @property
    def size(self) -> int:
        return len(self.matrix)

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()

    def block(self, rows: Ints, columns: Ints) -> Floats:
        return self.matrix[np.ix_(rows, columns)]


@dataclass(frozen=True, eq=False, repr=False)
class FactorKernel(Kernel):
    """K = F Fᵀ for a factor F of shape (sites, rank). The paper's R_d has F = Φ Λ^(d/2)."""

    factor: Floats

    @property
    def size(self) -> int:
        return len(self.factor)

    def diagonal(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self.factor, self.factor))

    def block(self, rows: Ints, columns: Ints) -> Floats:
        return self.factor[rows] @ self.factor[columns].T

    def matvec(self, coef: Floats, columns: Ints | None = None) -> Floats:
        return self.factor @ ((self.factor if columns is None else self.factor[columns]).T @ coef)


@dataclass(frozen=True, eq=False, repr=False)
class NoisyKernel(Kernel):
    """A kernel plus a variance that no two sites share."""

    signal: Kernel
    noise: Floats  # (sites,)

    @property
    def size(self) -> int:
        return self.signal.size

    def diagonal(self) -> Floats:
        return self.signal.diagonal() + self.noise

    def block(self, rows: Ints, columns: Ints) -> Floats:
        block = self.signal.block(rows, columns)
        rows, columns = self.checked(rows), self.checked(columns)
        row, column = np.divmod(np.flatnonzero(np.equal.outer(rows, columns)), len(columns) or 1)
        block[row, column] += self.noise[rows[row]]
        return block
