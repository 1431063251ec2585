"""Turn a kernel's own variances into error bars that hold on held-out cells.

The kernel's variance v is right in shape but not in size. The standard deviation is

    σ = √v · exp(w · features)

where the features say how well the cell is observed (v against the prior variance), how much its
site varies, and how far the observations around it stray from the class. Errors are seldom
Gaussian, so intervals come from the measured quantiles of |error| / σ.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from corrkernel._base.arrays import Floats
from corrkernel._solve.task import Estimate

# The coverages at which quantiles are kept, as half-widths of a standard normal.
NORMAL_WIDTHS = np.array([0, 0.25, 0.5, 0.75, 1, 1.3, 1.645, 1.96, 2.3, 2.6, 3])
_PRIOR_WEIGHTS = np.array([0, 0, 0, 0.35])
_PRIOR_CELLS = 100  # held-out cells that the defaults are worth


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from a posterior to standard deviations and intervals."""

    weights: Floats  # (features + 1,), the constant last
    limits: Floats  # (2, features): features are clipped to the range that was tried
    widths: Floats  # half-widths, in σ, of the intervals that `NORMAL_WIDTHS` stand for
    unit: float  # the variance by which the features are made unitless
    high_misfit: float = np.inf  # one that 99% of the held-out cells stayed below

    @classmethod
    def learn(cls, estimate: Estimate, errors: Floats, unit: float) -> Self:
        """Fit to the errors that `estimate` made."""
        if not len(errors):
            return cls(np.append(_PRIOR_WEIGHTS, 0), np.zeros((2, 4)), NORMAL_WIDTHS, unit)
        features = _features(estimate, unit)
        limits = np.quantile(features, [0.001, 0.999], axis=0)
        limits[1, -1] = np.inf  # a signal stranger than any tried deserves wider bars still
        features = np.clip(features, *limits)
        centre = features.mean(axis=0)
        sizes = np.abs(errors) / np.sqrt(_floored(estimate.variance, unit)) + 1e-12
        design = np.column_stack([features - centre, np.ones(len(sizes))])
        # Gamma regression of |error|, by Fisher scoring: squares would follow a few outliers.
        prior = np.append(_PRIOR_WEIGHTS, np.log(sizes.mean()))
        penalty = np.diag([*[_PRIOR_CELLS + 0.01 * len(sizes)] * 4, 0])
        weights, information = prior.copy(), design.T @ design + penalty
        for _ in range(25):
            excess = np.minimum(sizes * np.exp(-design @ weights), 20) - 1
            weights += 0.7 * np.linalg.solve(
                information, design.T @ excess + penalty @ (prior - weights)
            )
        scaled = sizes * np.exp(-design @ weights)
        spread = np.sqrt(np.mean(np.minimum(scaled, 20) ** 2))
        weights[-1] += np.log(spread) - centre @ weights[:-1]
        # A scale that few cells tell is uncertain, and bars too narrow cost more than too wide.
        weights[-1] += 1 / np.sqrt(len(sizes) + 10)
        measured = np.quantile(scaled / spread, 2 * ndtr(NORMAL_WIDTHS) - 1)
        trust = len(sizes) / (len(sizes) + _PRIOR_CELLS)
        widths = trust * measured + (1 - trust) * NORMAL_WIDTHS
        return cls(weights, limits, widths, unit, float(np.quantile(estimate.misfit, 0.99)) / trust)

    def std(self, estimate: Estimate) -> Floats:
        """The calibrated standard deviation of each estimate."""
        features = np.clip(_features(estimate, self.unit), *self.limits)
        scale = np.exp(features @ self.weights[:-1] + self.weights[-1])
        return np.asarray(np.sqrt(_floored(estimate.variance, self.unit)) * scale)

    def width(self, level: float) -> float:
        """How many standard deviations on either side cover `level` of the errors."""
        normal = float(ndtri((1 + level) / 2))
        beyond = max(1.0, normal / NORMAL_WIDTHS[-1])
        return float(np.interp(normal, NORMAL_WIDTHS, self.widths) * beyond)


def _floored(variance: Floats, unit: float) -> Floats:
    return np.maximum(variance, 1e-16 * unit)


def _features(estimate: Estimate, unit: float) -> Floats:
    prior = _floored(estimate.prior, unit)
    left = _floored(estimate.variance, unit) / prior
    return np.column_stack(
        [np.log(left), np.sqrt(left), np.log(prior / unit), np.log(estimate.misfit)]
    )
