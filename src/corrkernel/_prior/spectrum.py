"""The principal components of an archive (eq. 9, 13-16 and appendix C)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.kernel import FactorKernel

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The correlation function R = Φ Λ Φᵀ of a class of signals."""

    eigenvalues: Floats  # (rank,), decreasing
    basis: Floats  # Φ: (sites, rank), orthonormal columns

    @classmethod
    def from_factor(cls, factor: Floats, floor: float = 0.0, most: int | None = None) -> "Spectrum":
        """The spectrum of R = F Fᵀ, less singular values up to `floor`. Overwrites `factor`."""
        basis, singular, _ = scipy.linalg.svd(
            factor, full_matrices=False, overwrite_a=True, check_finite=False
        )
        floor = max(floor, max(factor.shape) * EPSILON * singular.max(initial=0))
        rank = int((singular[:most] > floor).sum())
        return cls(singular[:rank] ** 2, basis[:, :rank]).signed()

    @classmethod
    def from_covariance(cls, covariance: Floats, floor: float = 0.0) -> "Spectrum":
        """The spectrum of a matrix, less eigenvalues up to `floor` or 1e-13 of the largest."""
        eigenvalues, vectors = np.linalg.eigh(covariance)
        keep = np.flatnonzero(eigenvalues > max(floor, 1e-13 * eigenvalues.max(initial=0)))[::-1]
        return cls(eigenvalues[keep], vectors[:, keep]).signed()

    @property
    def rank(self) -> int:
        return len(self.eigenvalues)

    @cached_property
    def variance(self) -> Floats:
        """R(x, x) at every site."""
        return np.asarray(np.einsum("ik,ik,k->i", self.basis, self.basis, self.eigenvalues))

    def kernel(self, d: float = 1.0) -> FactorKernel:
        """The generalised correlation kernel R_d = Φ Λ^d Φᵀ of eq. 16."""
        return FactorKernel(self.basis * self.eigenvalues ** (d / 2))

    def truncated(self, rank: int | None) -> "Spectrum":
        """The leading `rank` components alone."""
        return Spectrum(self.eigenvalues[:rank], np.ascontiguousarray(self.basis[:, :rank]))

    def at(self, sites: Ints) -> "Spectrum":
        """The same class on some sites alone. Its basis is no longer orthonormal."""
        return Spectrum(self.eigenvalues, self.basis[sites])

    def signed(self) -> "Spectrum":
        """With the components' signs set by `signs_of`."""
        return Spectrum(self.eigenvalues, np.multiply(self.basis, signs_of(self.basis), order="C"))


def signs_of(basis: Floats) -> Floats:
    """Those that make each column's largest entry positive, whatever LAPACK chose."""
    return np.asarray(np.sign(basis.max(axis=0, initial=0) + basis.min(axis=0, initial=0) + 1e-12))


def relative_powers(eigenvalues: Floats, d: float) -> tuple[Floats, float]:
    """λ^d over its largest value, which cannot overflow, and the logarithm of that value."""
    logs = d * np.log(eigenvalues)
    return np.exp(logs - logs.max()), float(logs.max())
