"""The RMSE to expect from a set of sensors, calibrated and in the user's units."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from corrkernel._base.arrays import Floats, Ints
from corrkernel._place.rehearsal import Rehearsal
from corrkernel._prior import transforms
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.observation import least_noise
from corrkernel._solve.systems import factorise, whiten
from corrkernel._solve.task import Estimate, emptiness
from corrkernel._solve.tiling import walk

_SCORED_SITES = 20_000  # a larger region is scored on an even sample
_REHEARSED_SITES = 3000
_OPTIMISM = 1.18  # the most by which the true RMSE is taken to exceed the rehearsal's
_BLOCK_ENTRIES = 2**19
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class ExpectedErrors:
    """Expected errors under a model, for sites with `weights` and sensors with `noise`.

    Both are of shape (sites,), and the noise is a standard deviation in the user's units.
    """

    def __init__(self, fitted: Fitted, weights: Floats, noise: Floats) -> None:
        self._fitted, self._weights = fitted, weights / weights.sum()
        # The nugget is part of what is to be predicted.
        self.kernel = NoisyKernel(*fitted.lone.split(fitted.spectrum))
        self.prior: Floats = self.kernel.diagonal()
        typical = transforms.inverse(fitted.transform, fitted.mean.level)
        self.noise: Floats = transforms.noise_variance(fitted.transform, typical, noise)
        self.noise += least_noise(self.prior)
        self._order = walk(fitted.sites.positions)
        small = np.full(len(weights), 1e-9 * fitted.sites.variance)
        # What a unit of the kernel's variance at each site adds to the user's squared error.
        self.importance: Floats = self._weights * self._squared(small, slice(None)) / small
        stake = self.importance * self.prior
        self._scored, self._chance = self.sample(stake, _SCORED_SITES)
        sites, chance = self.sample(stake, _REHEARSED_SITES)
        self._rehearsal = Rehearsal(fitted, sites, self.importance[sites] / chance)
        self._last: tuple[Ints, tuple[Floats, Floats]] | None = None  # a plan, and its `_curve`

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
        """The expected RMSE with the first 0, 1, 2, ... of `sensors`."""
        return self._curve(sensors)[0]

    def _curve(self, sensors: Ints) -> tuple[Floats, Floats]:
        """`rmse`, and the factors by which it corrects the calibrated variances."""
        if self._last is None or not np.array_equal(self._last[0], sensors):
            self._last = sensors.copy(), self._new_curve(sensors)
        return self._last[1]

    def _new_curve(self, sensors: Ints) -> tuple[Floats, Floats]:
        def explained(white: Floats) -> Floats:
            return np.cumsum(np.vstack([np.zeros(white.shape[1]), white**2]), axis=0)

        counts = np.arange(len(sensors) + 1)
        squared = self._pooled(sensors, explained, counts)
        least, most = self._rehearsal.squared_errors(sensors, self.noise[sensors])
        # The rehearsal misses what neighbours in time share, and how a class drifts, so it errs
        # low, but not by much. The calibration knows of those, but can be far out either way.
        blended = np.clip(np.sqrt(squared * np.minimum(squared, most)), least, _OPTIMISM**2 * most)
        scale = blended / np.maximum(squared, 1e-300)
        if self._fitted.transform != "none":
            blended = self._pooled(sensors, explained, counts, scale)
        # An estimate can ripple where the error itself cannot.
        return np.sqrt(np.maximum.accumulate(blended[::-1])[::-1]), scale

    def rmse_without(self, sensors: Ints) -> Floats:
        """The expected RMSE with all of `sensors` but each one."""
        inverse = scipy.linalg.solve_triangular(self._factor(sensors), np.eye(len(sensors)))
        inverse /= np.linalg.norm(inverse, axis=1, keepdims=True)

        def explained(white: Floats) -> Floats:
            return np.asarray((white**2).sum(axis=0) - (inverse @ white) ** 2)

        curve, scales = self._curve(sensors)
        # The curve holds the answer for the last sensor, and lends its correction to the others.
        scale = np.full(len(sensors), scales[-2])
        squared = self._pooled(sensors, explained, np.full(len(sensors), len(sensors) - 1), scale)
        return np.clip(np.sqrt(squared), curve[-1], curve[0])

    def _factor(self, sensors: Ints) -> Floats:
        return np.triu(factorise(self.kernel.block(sensors, sensors), self.noise[sensors]))

    def _pooled(
        self,
        sensors: Ints,
        explained: Callable[[Floats], Floats],
        counts: Ints,
        scale: Floats | None = None,
    ) -> Floats:
        """The squared error for each row of the variance `explained` by whitened covariances.

        Each row stands for its own number of sensors, in `counts`. With a `scale` for each row's
        variances it is exact in the user's units. Without, it is linear in them.
        """
        upper, parts = self._factor(sensors), []
        step = max(64, _BLOCK_ENTRIES // len(sensors))
        for at in range(0, len(self._scored), step):
            sites, chance = self._scored[at : at + step], self._chance[at : at + step]
            white = whiten(upper, self.kernel.block(sensors, sites))
            left = np.maximum(self.prior[sites] - explained(white), 0.0)
            prior, ones = np.tile(self.prior[sites], len(left)), np.ones(left.size)
            level = np.tile(self._fitted.mean.level[sites], len(left))
            empty = emptiness(np.repeat(counts, len(sites)) / len(self.prior))
            std = self._fitted.alone.calibration.std(
                Estimate(level, left.ravel(), prior, ones, empty)
            )
            variance = std.reshape(left.shape) ** 2
            if scale is None:
                parts.append(variance @ (self.importance[sites] / chance))
            else:
                squared = self._squared(variance * scale[:, None], sites)
                parts.append(squared @ (self._weights[sites] / chance))
        return np.asarray(np.sum(parts, axis=0))

    def _squared(self, variance: Floats, sites: Ints | slice) -> Floats:
        """The mean squared error in the user's units, of Gaussian errors under the transform."""
        spectrum, name = self._fitted.spectrum, self._fitted.transform
        if name == "none":
            return variance
        mean, spread = (
            self._fitted.mean.level[sites],
            np.maximum(spectrum.variance[sites] - variance, 0.0),
        )
        variable = self._fitted.variables.each[0]
        if variable.transform == "sqrt":
            return np.asarray(4 * (mean**2 + spread) * variance + 3 * variance**2)
        if variable.transform == "log":
            relative = np.expm1(2 * variance) - 2 * np.expm1(variance / 2)
            return np.asarray(np.exp(2 * (mean + spread)) * relative)
        # Without a closed form, as where estimates may be dry, the errors are averaged over them.
        std, reach = np.sqrt(variance), np.sqrt(spread)
        each = (
            weight * variable.moment(mean + node * reach, std, 2)
            for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True)
        )
        return np.asarray(sum(each))
