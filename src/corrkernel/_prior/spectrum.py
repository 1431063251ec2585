"""The mean and principal components of an archive (eq. 9, 13-16 and appendix C)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.kernel import FactorKernel

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A class of signals: its mean, and its correlation function R = Φ Λ Φᵀ."""

    mean: Floats  # (sites,)
    eigenvalues: Floats  # (rank,), decreasing
    basis: Floats  # Φ: (sites, rank), orthonormal columns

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
        basis = np.ascontiguousarray(self.basis[:, :rank])
        return Spectrum(self.mean, self.eigenvalues[:rank], basis)

    def at(self, sites: Ints) -> "Spectrum":
        """The same class on some sites alone. Its basis is no longer orthonormal."""
        return Spectrum(self.mean[sites], self.eigenvalues, self.basis[sites])

    def scores(self, signals: Floats) -> Floats:
        """The coefficients b of eq. 11 for complete signals."""
        return signals @ self.basis - self.mean @ self.basis

    def without(self, scores: Floats, count: int) -> "Spectrum":
        """The spectrum of an archive of `count` signals, less those with these `scores`.

        `scores` are coefficients in `basis`, of shape (signals, rank). The result is exact when
        the spectrum has the archive's full rank.
        """
        rest = count - len(scores)
        shift = -scores.sum(axis=0) / rest
        moment = (count * np.diag(self.eigenvalues) - scores.T @ scores) / rest
        floor = count * self.rank * _EPSILON * self.eigenvalues.max(initial=0)
        eigenvalues, rotation = _eigen(moment - np.outer(shift, shift), floor)
        return Spectrum(self.mean + self.basis @ shift, eigenvalues, self.basis @ rotation)


def from_signals(signals: Floats) -> Spectrum:
    """The spectrum of complete signals, from the SVD, up to the numerical rank.

    Eigenvalues are those of the covariance with divisor Q, the number of signals.
    """
    mean = signals.mean(axis=0)
    # Centring rounds relative to the values, so an offset raises the floor of the spectrum.
    return from_factor(
        mean,
        (signals - mean).T / np.sqrt(len(signals)),
        floor=4 * _EPSILON * float(np.linalg.norm(mean)),
        most=len(signals) - 1,
    )


def from_factor(
    mean: Floats, factor: Floats, floor: float = 0.0, most: int | None = None
) -> Spectrum:
    """The spectrum of R = F Fᵀ, less singular values up to `floor`. Overwrites `factor`."""
    basis, singular, _ = scipy.linalg.svd(
        factor, full_matrices=False, overwrite_a=True, check_finite=False
    )
    floor = max(floor, max(factor.shape) * _EPSILON * singular.max(initial=0))
    rank = int((singular[:most] > floor).sum())
    return Spectrum(mean, singular[:rank] ** 2, _signed(basis[:, :rank]))


def from_gram(signals: Floats) -> Spectrum:
    """As `from_signals` at a fraction of the cost, less eigenvalues near 1e-13 of the largest."""
    mean = signals.mean(axis=0)
    anomalies = (signals - mean) / np.sqrt(len(signals))
    if len(signals) > len(mean):
        return from_covariance(mean, anomalies.T @ anomalies)
    eigenvalues, vectors = _eigen(anomalies @ anomalies.T)
    return Spectrum(mean, eigenvalues, anomalies.T @ (vectors / np.sqrt(eigenvalues)))


def from_covariance(mean: Floats, covariance: Floats) -> Spectrum:
    """The spectrum of a covariance matrix."""
    eigenvalues, basis = _eigen(covariance)
    return Spectrum(mean, eigenvalues, _signed(basis))


def _eigen(matrix: Floats, floor: float = 0.0) -> tuple[Floats, Floats]:
    eigenvalues, vectors = np.linalg.eigh(matrix)
    keep = np.flatnonzero(eigenvalues > max(floor, 1e-13 * eigenvalues.max(initial=0)))[::-1]
    return eigenvalues[keep], vectors[:, keep]


def _signed(basis: Floats) -> Floats:
    """Make each component's largest entry positive, so that signs do not depend on LAPACK."""
    signs = np.sign(basis.max(axis=0) + basis.min(axis=0) + 1e-12)
    return np.asarray(np.multiply(basis, signs, order="C"))
