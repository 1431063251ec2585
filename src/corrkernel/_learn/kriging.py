"""Ordinary kriging from the nearest known points, and a variogram learned by leaving them out.

    γ(Δ) = nugget + (Σ aₘ Δₘ²)^(p/2) + Σ bₘ Δₘ²

Δₘ is the distance along the m-th group of axes. The last sum is the variogram of a linear trend
with a random slope, such as the fall of temperature with height.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, gamma, logit

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._solve.tiling import neighbours

_CHUNK = 1000  # targets at a time
_POWERS = 0.1, 1.9  # the range of p: it is a variogram only between 0 and 2
_PRIOR_SPREAD = 2.0  # of the logarithms of the variogram's numbers, about where tuning starts
_STEPS = 15  # of the optimiser, after which the error falls by under a thousandth
_TAILS = 4.0  # degrees of freedom of the errors, so that a few odd stations cannot set the shape
_SCALE_STEPS = 8  # of the fixed point for the scale of that Student-t law
_WAVES = 512


class Weights(NamedTuple):
    """How each of some targets is kriged."""

    nearest: Ints  # (targets, neighbours)
    weights: Floats  # (targets, neighbours)
    variance: Floats  # (targets,), in the units of the variogram

    def matrix(self, known: int) -> csr_array:
        """The weights as (targets, known points)."""
        count, width = self.nearest.shape
        entries = self.weights.ravel(), self.nearest.ravel(), np.arange(count + 1) * width
        return csr_array(entries, (count, known))


@dataclass(frozen=True, eq=False)
class Variogram:
    """The formula of this module."""

    groups: Ints  # (axes,)
    scales: Floats  # a: (groups,)
    trends: Floats  # b: (groups,)
    nugget: float
    power: float  # p

    @classmethod
    def linear(cls, groups: Ints, unit: float, nugget: float, trend: float = 0.0) -> Self:
        """One that rises by one over the distance `unit`, in any direction."""
        each = np.full(groups.max() + 1, unit**-2.0)
        return cls(groups, each, trend * each, nugget, 1.0)

    def separations(self, known: Floats, targets: Floats, nearest: Ints) -> Floats:
        """Δₘ² among each target and its neighbours, as (targets, 1 + k, 1 + k, groups)."""
        points = np.concatenate([targets[:, None], known[nearest]], axis=1)
        member = np.eye(len(self.scales))[self.groups]
        return np.asarray((points[:, :, None] - points[:, None]) ** 2 @ member)

    def solve(self, separations: Floats, fading: Floats | None = None) -> tuple[Floats, Floats]:
        """The weights of each target's neighbours, and the variance of its error.

        A neighbour counts as noisy by its `fading` times its variogram from the target.
        """
        count = separations.shape[1]
        apart = (separations @ self.scales) ** (self.power / 2) + separations @ self.trends
        apart += self.nugget * (1 - np.eye(count))
        if fading is not None:
            apart[:, 1:, 1:] -= (fading * apart[:, 0, 1:])[:, None] * np.eye(count - 1)
        # The target's row and column become those of the constraint that the weights sum to one.
        right = apart[:, 0].copy()
        apart[:, 0] = apart[:, :, 0] = right[:, 0] = 1.0
        apart[:, 0, 0] = 0.0
        solution = np.linalg.solve(apart, right[..., None])[..., 0]
        return np.asarray(solution[:, 1:], float), (solution * right).sum(axis=1)

    def krige(
        self, known: Floats, targets: Floats, nearest: Ints, fading: Floats | None = None
    ) -> Weights:
        """From these neighbours of each target."""
        weights, variance = np.empty(nearest.shape), np.empty(len(targets))
        for at in range(0, len(targets), _CHUNK):
            part = slice(at, at + _CHUNK)
            separations = self.separations(known, targets[part], nearest[part])
            weights[part], variance[part] = self.solve(
                separations, None if fading is None else fading[part]
            )
        return Weights(nearest, weights, variance)

    def tuned(self, separations: Floats, products: Floats, evidence: Floats) -> "Variogram":
        """The variogram near this one that makes the errors at some left-out points most likely.

        `products` are the mean products of the values at each point and its neighbours, as
        (points, 1 + k, 1 + k). `evidence` is how many independent errors each point is worth.
        """
        share = np.interp(self.power, _POWERS, [0, 1])
        logs = np.log([*self.scales[1:], *self.trends, self.nugget])
        start, count = np.append(logs, logit(share)), len(self.scales) - 1

        def variogram(vector: Floats) -> "Variogram":
            scales, trends = np.exp(vector[:count]), np.exp(vector[count:-2])
            power = float(np.interp(expit(vector[-1]), [0, 1], _POWERS))
            nugget = float(np.exp(vector[-2]))
            return Variogram(self.groups, np.append(self.scales[0], scales), trends, nugget, power)

        def loss(vector: Floats) -> float:
            weights, variance = variogram(vector).solve(separations)
            ratios = squared_errors(weights, products) / variance + 1e-300
            sill = np.average(ratios, weights=evidence)
            for _ in range(_SCALE_STEPS):
                sill = np.average(
                    (_TAILS + 1) * ratios / (_TAILS + ratios / sill), weights=evidence
                )
            tails = (_TAILS + 1) * np.log1p(ratios / (_TAILS * sill))
            likelihood = evidence @ (np.log(sill * variance) + tails)
            return float(likelihood + np.sum(((vector - start) / _PRIOR_SPREAD) ** 2))

        if not products.any():
            return self
        # The floor keeps the systems regular where points coincide.
        limits = [(max(value - 8, -30), value + 8) for value in start]
        options = {"maxiter": _STEPS, "eps": 1e-5}
        return variogram(minimize(loss, start, method="L-BFGS-B", bounds=limits, options=options).x)

    def errors(
        self, known: Floats, targets: Floats, kriged: Weights, count: int, rng: np.random.Generator
    ) -> Floats:
        """Draws (count, targets) of the kriging error, each of variance one.

        The power law is a mixture of Gaussian variograms over all scales, and each of those is the
        mean of 1 − cos(ω · Δ) over normal ω. So the field is a sum of random waves.
        """
        logs, width = np.linspace(-8, 8, _WAVES, retstep=True)
        total = 2 ** (-self.power / 2) * gamma(1 - self.power / 2) / self.power
        strengths = np.sqrt(2 * np.exp(-self.power * logs) * width / total)
        directions = rng.standard_normal((len(self.groups), _WAVES))
        frequencies = directions * np.exp(logs) * np.sqrt(self.scales)[self.groups, None]
        phases, slopes = rng.uniform(0, 2 * np.pi, _WAVES), np.sqrt(2 * self.trends)[self.groups]

        def basis(points: Floats) -> Floats:
            return np.hstack([strengths * np.cos(points @ frequencies + phases), slopes * points])

        matrix, at_known = kriged.matrix(len(known)), basis(known)
        scores = rng.standard_normal((count, at_known.shape[1]))
        white = rng.standard_normal((count, len(targets)))
        out = np.sqrt(self.nugget) * (white - rng.standard_normal((count, len(known))) @ matrix.T)
        variance = self.nugget * (1 + (kriged.weights**2).sum(axis=1))
        for at in range(0, len(targets), _CHUNK):
            part = slice(at, at + _CHUNK)
            missed = basis(targets[part]) - matrix[part] @ at_known
            out[:, part] += scores @ missed.T
            variance[part] += (missed**2).sum(axis=1)
        return np.asarray(out / np.sqrt(variance))


def others_nearest(known: Floats, most: int) -> tuple[Floats, Ints]:
    """The `neighbours` of each known point, less itself, which a twin may come before."""
    distance, nearest = neighbours(known, known, most + 1)
    own: Bools = nearest == np.arange(len(known))[:, None]
    own[:, -1] |= ~own.any(axis=1)
    return distance[~own].reshape(len(known), -1), nearest[~own].reshape(len(known), -1)


def squared_errors(weights: Floats, products: Floats) -> Floats:
    """The mean squared error at each point, from the `products` that `Variogram.tuned` takes."""
    signed = np.column_stack([-np.ones(len(weights)), weights])
    return np.asarray(np.maximum(np.einsum("pi,pij,pj->p", signed, products, signed), 0.0))
