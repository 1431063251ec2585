"""Turn a kernel's own variances into error bars that hold on held-out cells.

The kernel's variance v is right in shape but not in size. The standard deviation is

    σ = √v · hardness · exp(w · features)

where the hardness is one unless a correction has learned it. The features say how well the cell is
observed (v against the prior variance), how much its site varies, how far the observations around
it stray from the class, how high the estimate is, whether its step is empty, and how much of it is
observed. A last one lets the misfit count for less the further its observations are. Each variable
has weights of its own. Errors are seldom Gaussian, so intervals come from the measured quantiles of
|error| / σ.

An intermittent variable is censored at zero, which biases a linear estimate, so its centre moves.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._solve.task import Estimate, emptiness

# The coverages at which quantiles are kept, as half-widths of a standard normal.
NORMAL_WIDTHS = np.array([0, 0.25, 0.5, 0.75, 1, 1.3, 1.645, 1.96, 2.3, 2.6, 3])
FEATURES = LEFT, ROOT_LEFT, PRIOR, MISFIT, LEVEL, EMPTINESS, OBSERVED, FAR_MISFIT = range(8)
_SLACK = 0.2  # by which a feature may pass those that were tried, and still count as like them


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from a posterior to standard deviations and intervals.

    Its methods take the number of each cell's `variable`.
    """

    weights: Floats  # (variables, features + 1), the constant last
    limits: Floats  # (variables, 2, features): features are clipped to the range that was tried
    shifts: Floats  # (variables, 3): the centre moves by these times the estimate, √v and one
    widths: Floats  # half-widths, in σ, of the intervals that `NORMAL_WIDTHS` stand for
    unit: float  # the variance by which the features are made unitless
    high_misfit: float = np.inf  # one that 99% of the held-out cells stayed below
    # The usual level, and the distance from it at which its feature bends into a logarithm.
    bend: tuple[float, float] | None = None

    def centre(self, estimate: Estimate, variable: Ints | int = 0) -> Floats:
        """The median of each cell."""
        if not self.shifts.any():
            return estimate.mean
        terms = shift_terms(estimate, self.unit) * self.shifts[variable]
        return np.asarray(estimate.mean + terms.sum(axis=1))

    def std(self, estimate: Estimate, variable: Ints | int = 0) -> Floats:
        """The calibrated standard deviation of each estimate."""
        logarithm = self.weights[variable, -1]
        for number, feature in enumerate(features(estimate, self.unit, self.bend)):
            low, high = self.limits[:, :, number].T[:, variable]
            logarithm = logarithm + np.clip(feature, low, high) * self.weights[variable, number]
        return np.asarray(raw_std(estimate, self.unit) * np.exp(logarithm))

    def interval(self, estimate: Estimate, variable: int) -> tuple[Floats, Floats]:
        """The centre and the half-width of the 95% interval that validation reports."""
        return self.centre(estimate, variable), self.width(0.95) * self.std(estimate, variable)

    def untried(self, estimate: Estimate, variable: Ints | int = 0) -> Bools:
        """The cells that are worse observed than any that was held out."""
        found, most = features(estimate, self.unit, self.bend), self.limits[:, 1] + _SLACK
        return np.asarray(
            (found[LEFT] > most[variable, LEFT]) | (found[EMPTINESS] > most[variable, EMPTINESS])
        )

    def width(self, level: float) -> float:
        """How many standard deviations on either side cover `level` of the errors."""
        normal = float(ndtri((1 + level) / 2))
        beyond = max(1.0, normal / NORMAL_WIDTHS[-1])
        return float(np.interp(normal, NORMAL_WIDTHS, self.widths) * beyond)


def floored(variance: Floats, unit: float) -> Floats:
    """A variance that has a logarithm."""
    return np.maximum(variance, 1e-16 * unit)


def raw_std(estimate: Estimate, unit: float) -> Floats:
    """The standard deviation before it is calibrated."""
    return np.asarray(np.sqrt(floored(estimate.variance, unit)) * estimate.hardness)


def features(estimate: Estimate, unit: float, bend: tuple[float, float] | None) -> list[Floats]:
    """What the size of an error depends on, beside the kernel's variance."""
    prior = floored(estimate.prior, unit)
    left, level = floored(estimate.variance, unit) / prior, estimate.mean / np.sqrt(unit)
    if bend:  # errors grow as a power of a high level, and an exponential would run away
        level = np.arcsinh((level - bend[0]) / bend[1])
    root, misfit = np.sqrt(left), np.log(estimate.misfit)
    empty = estimate.emptiness + np.zeros_like(left)
    # A cell that is badly observed in a step that is well observed lies deep in a cloud.
    observed = -np.log(np.maximum(empty, emptiness(np.ones(1)))) / 2
    far_misfit = 3 * root * misfit  # the factor gives it about the spread of the others
    return [np.log(left), root, np.log(prior / unit), misfit, level, empty, observed, far_misfit]


def shift_terms(estimate: Estimate, unit: float) -> Floats:
    """What the shift of a centre depends on: (cells, 3)."""
    root = np.sqrt(floored(estimate.variance, unit))
    return np.column_stack([estimate.mean, root, np.full(len(root), np.sqrt(unit))])
