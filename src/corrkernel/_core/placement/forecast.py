"""The RMSE to expect from a set of sensors, calibrated and in the user's units."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Floats, Ints
from corrkernel._core import transforms
from corrkernel._core.fitted import Fitted
from corrkernel._core.predictor import Estimate
from corrkernel._core.systems import factorise

_SCORED_SITES = 20_000  # a larger region is scored on an even sample
_BLOCK_ENTRIES = 2**19
_LEAST_NOISE = 1e-10  # of the variance: lets sensors beyond the kernel's rank be told apart


class Forecast:
    """Expected errors under a model, for sites with `weights` and sensors with `noise`.

    Both are of shape (sites,), and the noise is a standard deviation in the user's units.
    """

    def __init__(self, fitted: Fitted, weights: Floats, noise: Floats) -> None:
        self._fitted, self._weights = fitted, weights / weights.sum()
        self._kernel, self._nugget = fitted.alone.predictor.split(fitted.spectrum)
        self.prior: Floats = self._kernel.diagonal() + self._nugget
        typical = transforms.inverse(fitted.transform, fitted.spectrum.mean)
        self.noise: Floats = transforms.noise_variance(fitted.transform, typical, noise)
        self.noise += _LEAST_NOISE * (self.prior + 1e-6 * self.prior.mean())
        self._order = cKDTree(fitted.sites.positions, leafsize=2).indices
        small = np.full(len(weights), 1e-9 * fitted.sites.variance)
        # What a unit of the kernel's variance at each site adds to the user's squared error.
        self.importance: Floats = self._weights * self._squared(small, slice(None)) / small
        self._scored, share = self.sample(self.importance * self.prior, _SCORED_SITES)
        self._shares = self._weights[self._scored] / share

    def covariance(self, rows: Ints, columns: Ints) -> Floats:
        """A block of the kernel with its noise γ, which is part of what is to be predicted."""
        block = self._kernel.block(rows, columns)
        both, row, column = np.intersect1d(rows, columns, True, return_indices=True)
        block[row, column] += self._nugget[both]
        return block

    def sample(self, mass: Floats, count: int) -> tuple[Ints, Floats]:
        """About `count` sites, spread evenly in proportion to `mass`, and their chances."""
        chance = (mass > 0).astype(np.float64)
        if chance.sum() > count:
            chance = mass * (count / mass.sum())
            for _ in range(20):  # what the certain sites cannot use goes to the others
                chance = np.minimum(1.0, chance * (count / chance.sum()))
        taken = np.diff(np.floor(np.cumsum(chance[self._order]) + 0.5), prepend=0.0) > 0
        sites = np.sort(self._order[taken])
        return sites, chance[sites]

    def rmse(self, sensors: Ints) -> Floats:
        """The expected RMSE with the first 1, 2, ... of `sensors`."""

        def explained(white: Floats) -> Floats:
            return np.cumsum(white**2, axis=0)

        # Calibration is a regression, and can ripple where the kernel's own error cannot.
        return np.minimum.accumulate(self._pooled(sensors, explained))

    def rmse_without(self, sensors: Ints) -> Floats:
        """The expected RMSE with all of `sensors` but each one."""
        inverse = scipy.linalg.solve_triangular(self._factor(sensors), np.eye(len(sensors)))
        inverse /= np.linalg.norm(inverse, axis=1, keepdims=True)

        def explained(white: Floats) -> Floats:
            return np.asarray((white**2).sum(axis=0) - (inverse @ white) ** 2)

        return self._pooled(sensors, explained)

    def rmse_unobserved(self) -> float:
        """The expected RMSE with no sensor."""
        sites = self._scored
        return float(np.sqrt(self._calibrated(self.prior[None, sites], sites) @ self._shares)[0])

    def _factor(self, sensors: Ints) -> Floats:
        return np.triu(factorise(self.covariance(sensors, sensors), self.noise[sensors]))

    def _pooled(self, sensors: Ints, explained: Callable[[Floats], Floats]) -> Floats:
        """The RMSE for each row of the variance that is `explained` by whitened covariances."""
        upper, total = self._factor(sensors), np.zeros(len(sensors))
        step = max(64, _BLOCK_ENTRIES // len(sensors))
        for at in range(0, len(self._scored), step):
            sites = self._scored[at : at + step]
            white = scipy.linalg.solve_triangular(upper, self.covariance(sensors, sites), "T")
            left = np.maximum(self.prior[sites] - explained(white), 0.0)
            total += self._calibrated(left, sites) @ self._shares[at : at + step]
        return np.sqrt(total)

    def _calibrated(self, left: Floats, sites: Ints) -> Floats:
        """The squared error to expect where the kernel has the variances `left`: (k, sites)."""
        prior, ones = np.tile(self.prior[sites], len(left)), np.ones(left.size)
        std = self._fitted.alone.calibration.std(Estimate(ones, left.ravel(), prior, ones))
        return self._squared(std.reshape(left.shape) ** 2, sites)

    def _squared(self, variance: Floats, sites: Ints | slice) -> Floats:
        """The mean squared error in the user's units, of Gaussian errors under the transform."""
        spectrum, name = self._fitted.spectrum, self._fitted.transform
        if name == "none":
            return variance
        mean, spread = spectrum.mean[sites], np.maximum(spectrum.variance[sites] - variance, 0.0)
        if name == "sqrt":
            return np.asarray(4 * (mean**2 + spread) * variance + 3 * variance**2)
        relative = np.expm1(2 * variance) - 2 * np.expm1(variance / 2)
        return np.asarray(np.exp(2 * (mean + spread)) * relative)
