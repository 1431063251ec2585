"""Kernels given as a function of two points, such as the Gaussian (section 2.2)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.kernel import Kernel


@dataclass(frozen=True, eq=False, repr=False)
class PairwiseKernel(Kernel):
    """A kernel function on the rows of an array."""

    function: Callable[[Floats, Floats], Floats]
    points: Floats

    @property
    def size(self) -> int:
        return len(self.points)

    def diagonal(self) -> Floats:
        groups = np.array_split(np.arange(self.size), 1 + self.size // 256)
        return np.concatenate([self.block(group, group).diagonal() for group in groups])

    def block(self, rows: Ints, columns: Ints) -> Floats:
        if not len(rows) or not len(columns):
            return np.empty((len(rows), len(columns)))
        block = np.asarray(self.function(self.points[rows], self.points[columns]), float, order="C")
        if block.shape != (len(rows), len(columns)):
            raise ValueError("A callable kernel must map two arrays of rows to their matrix.")
        return block


def gaussian(left: Floats, right: Floats, gamma: float, origin: Floats) -> Floats:
    """exp(−γ |x − y|²) by one product, about an origin near the data lest the squares cancel."""
    left, right = left - origin, right - origin
    exponent = (
        np.c_[2 * gamma * left, -gamma * (left**2).sum(axis=1), np.full(len(left), -gamma)]
        @ np.c_[right, np.ones(len(right)), (right**2).sum(axis=1)].T
    )
    return np.asarray(np.exp(exponent, out=exponent))
