"""Cross-validation of a ridge regression, for many ridges at the cost of one."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats


class RidgeFold:
    """Some of the signals, and the ridge regressions on all the others that predict them."""

    def __init__(self, design: Floats, members: Bools, gram: Floats) -> None:
        self.members, self.design = members, design[members]
        own = self.design.T @ self.design
        self._values, self._vectors = np.linalg.eigh(gram - own)
        self._gram = self._vectors.T @ own @ self._vectors

    def gains(self, own: Floats, whole: Floats, ridges: Floats) -> Floats:
        """The squares that each ridge saves, (ridges, rank), given Xᵀy here and on all signals."""
        others, own = self._vectors.T @ (whole - own), self._vectors.T @ own
        solutions = (others / (self._values + ridge)[:, None] for ridge in ridges)
        return np.array([(each * (2 * own - self._gram @ each)).sum(axis=0) for each in solutions])

    def weights(self, others: Floats, ridges: Floats) -> Floats:
        """The solution for Xᵀy of the `others`, with one of the `ridges` for each component."""
        along = self._vectors.T @ others
        return np.asarray(self._vectors @ (along / (self._values[:, None] + ridges)))
