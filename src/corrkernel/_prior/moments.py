"""The mean and the spectrum of an archive, and how both change when signals are left out."""

from dataclasses import dataclass, replace

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.mean import Mean
from corrkernel._prior.spectrum import EPSILON, Spectrum, signs_of

_SITES = 4096  # that are centred at once, so that a wide archive is never copied whole


@dataclass(frozen=True, eq=False)
class Moments:
    """A class of signals. Eigenvalues are those of the covariance with divisor Q, their number."""

    mean: Mean
    spectrum: Spectrum

    @classmethod
    def by_svd(cls, signals: Floats) -> "Moments":
        """Of complete signals, up to the numerical rank."""
        level = signals.mean(axis=0)
        # Centring rounds relative to the values, so an offset raises the floor of the spectrum.
        floor = 4 * EPSILON * float(np.linalg.norm(level))
        factor = (signals - level).T / np.sqrt(len(signals))
        return cls(Mean(level), Spectrum.from_factor(factor, floor, len(signals) - 1))

    @classmethod
    def by_gram(cls, signals: Floats, rank: int | None = None) -> "Moments":
        """As `by_svd` up to `rank`, far sooner, but less eigenvalues near 1e-13 of the largest."""
        level = signals.mean(axis=0)
        floor = (4 * EPSILON) ** 2 * float(level @ level)

        def anomalies(sites: slice) -> Floats:
            found = signals[:, sites] - level[sites]
            found /= np.sqrt(len(signals))  # in place, since fresh memory costs more than the sums
            return np.asarray(found)

        if len(signals) > len(level):
            whole = anomalies(slice(None))
            spectrum = Spectrum.from_covariance(whole.T @ whole, floor)
            return cls(Mean(level), spectrum.truncated(rank))
        parts = [slice(start, start + _SITES) for start in range(0, len(level), _SITES)]
        gram = np.zeros((len(signals),) * 2)
        for part in map(anomalies, parts):
            gram += part @ part.T
        dual = Spectrum.from_covariance(gram, floor).truncated(rank)
        weights, basis = dual.basis / np.sqrt(dual.eigenvalues), np.empty((len(level), dual.rank))
        for sites in parts:
            np.matmul(anomalies(sites).T, weights, out=basis[sites])
        basis *= signs_of(basis)
        return cls(Mean(level), Spectrum(dual.eigenvalues, basis))

    def truncated(self, rank: int | None) -> "Moments":
        """With the leading `rank` components alone."""
        return Moments(self.mean, self.spectrum.truncated(rank))

    def at(self, sites: Ints) -> "Moments":
        """The same class on some sites alone."""
        return Moments(self.mean.at(sites), self.spectrum.at(sites))

    def scores(self, signals: Floats) -> Floats:
        """The coefficients b of eq. 11 for complete signals."""
        return signals @ self.spectrum.basis - self.mean.level @ self.spectrum.basis

    def downdate(self, scores: Floats, count: int, rank: int | None = None) -> "Moments":
        """Of the scores of an archive's `count` signals less these `scores`, up to `rank`.

        They are small however many the sites, and `expanded` takes them back to the sites. The
        downdate is exact when the spectrum has the archive's full rank.
        """
        eigenvalues, rest = self.spectrum.eigenvalues, count - len(scores)
        shift = -scores.sum(axis=0) / rest
        moment = (count * np.diag(eigenvalues) - scores.T @ scores) / rest
        floor = count * len(eigenvalues) * EPSILON * eigenvalues.max(initial=0)
        rotated = Spectrum.from_covariance(moment - np.outer(shift, shift), floor).truncated(rank)
        return Moments(Mean(shift), rotated)

    def expanded(self, of_scores: "Moments") -> "Moments":
        """The moments of signals whose scores in this basis have the moments `of_scores`."""
        basis, rotated = self.spectrum.basis, of_scores.spectrum
        mean = replace(self.mean, level=self.mean.level + basis @ of_scores.mean.level)
        return Moments(mean, Spectrum(rotated.eigenvalues, basis @ rotated.basis))
