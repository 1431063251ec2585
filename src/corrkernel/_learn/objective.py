"""The loss that tunes the localised kernel, and its gradient, on one patch of held-out cells.

With errors e and predicted variances v at the patch's targets, the loss is

    log mean(e²) + LIKELIHOOD · (log mean(e² / v) + mean(log v))

The first term is what users see; its logarithm keeps a few hard patches from deciding all. The
second is the Gaussian likelihood at its best scale, which keeps the shape of the error bars true.
Neither depends on the overall scale of the kernel. A patch with few targets counts for less, as
the logarithm of a few errors is mostly noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import solve_triangular
from corrkernel._base.parallel import compiled
from corrkernel._prior.localised import LAYERS, Settings, Sites, fading, knot_weights
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.taper import distances, taper_gradient, tapered
from corrkernel._solve.systems import Layers, condition, factorise, gather, gather_series, whiten

LIKELIHOOD = 0.3
_FULL_WEIGHT = 32  # targets, over all of a probe's signals


@dataclass(frozen=True, eq=False)
class Probe:
    """A patch with known answers, and a spectrum that was learned without them."""

    spectrum: Spectrum  # at the patch's own sites alone
    sites: Sites  # likewise
    cells: Ints  # the site of each cell; the first `observed` are given, the rest predicted
    observed: int
    values: Floats  # (cells, signals): anomalies
    times: Floats | None  # of each cell, in steps; None if the cells are the sites, in order
    units: Floats | float = 1.0  # of each predicted cell's error, in the loss's first term


class Score(NamedTuple):
    """How a kernel did on a probe."""

    misfit: float  # mean(e² / v)
    loss: float
    gradient: Floats  # laid out as `Settings.vector`


def score(settings: Settings, probe: Probe) -> Score:
    """The loss and its gradient."""
    observed, local = probe.observed, probe.cells
    kernel = _Differentiable(settings, probe.sites, probe.spectrum)
    if probe.times is None:
        inner, cross, prior = gather(kernel.summed(), local, observed)
    else:
        times, steps = np.unique(probe.times, return_inverse=True)
        fades, mixtures = fading(times), settings.mixtures()
        lags = np.tensordot(mixtures, fades, 1)
        inner, cross, prior = gather_series(kernel.layers, lags, steps, local, observed)
    nugget = kernel.nugget[local]
    upper = factorise(inner, nugget[:observed])
    white = whiten(upper, probe.values[:observed])
    mean, variance = condition(upper, white, cross, prior + nugget[observed:])

    error = probe.values[observed:] - mean
    squares = (error**2).mean(axis=1) + 1e-24 * probe.sites.variance
    worth = probe.units**-2.0
    square_error, misfit = (worth * squares).mean(), (squares / variance).mean()
    loss = np.log(square_error) + LIKELIHOOD * (np.log(misfit) + np.log(variance).mean())
    in_squares = worth / square_error + LIKELIHOOD / misfit / variance
    in_error = error * 2 / error.size * in_squares[:, None]
    in_variance = LIKELIHOOD / len(variance) * (1 - squares / variance / misfit) / variance

    # With B = [−A, I] for kriging weights A, and α = K⁻¹y: de = −B dK α and dv = diag(B dK Bᵀ).
    solve_triangular(upper, cross, False)
    solve_triangular(upper, white, False)
    residual = np.vstack([-cross, np.eye(len(variance))])
    alpha = np.vstack([white, np.zeros_like(error)])
    pull = residual @ (-in_error / 2)
    slope = np.hstack([residual * in_variance, pull, alpha]) @ np.hstack([residual, alpha, pull]).T

    in_nugget = np.bincount(local, slope.diagonal(), len(kernel.nugget)).astype(float)
    in_memory = np.zeros_like(settings.memory)
    if probe.times is None:
        in_layers: Layers = (slope, slope, slope, in_nugget)
    else:
        in_layers, in_lags = _unmix(slope, kernel.layers, lags, steps, local)
        in_mixtures = np.tensordot(in_lags, fades, ((1, 2), (1, 2)))
        in_memory = mixtures * (in_mixtures - (mixtures * in_mixtures).sum(axis=1, keepdims=True))
    gradient = kernel.gradient(in_layers, in_nugget, in_memory)
    weight = min(1.0, error.size / _FULL_WEIGHT)
    return Score(float(misfit), weight * float(loss), weight * gradient.vector())


class _Differentiable:
    """`LocalisedKernel` on a few sites, keeping what the chain rule needs."""

    def __init__(self, settings: Settings, sites: Sites, spectrum: Spectrum) -> None:
        self.settings, self.groups = settings, sites.groups
        self.basis = basis = spectrum.basis
        self.weights = weights = settings.weights(spectrum.eigenvalues)
        self.floors = np.exp(settings.floors) * sites.variance
        self.offset = np.exp(settings.offset) * sites.variance
        self.shares = np.exp(settings.shares)
        self.power = basis**2 @ weights[2] + self.floors[0]
        self.amplitude = np.sqrt(self.power)
        self.nugget = self.shares[1] * self.power + self.floors[1]
        points = sites.stretched(settings)
        self.points = points - points[0]
        self.distance = distances(self.points)
        self.tapers = settings.taper(0), settings.taper(1)
        wide, local = (factor @ factor.T for factor in basis * np.sqrt(weights[:2, None]))
        self.grams = local, np.outer(self.amplitude, self.amplitude)
        local, stationary = map(tapered, self.grams, [self.distance] * 2, self.tapers)
        own = self.shares[0] * self.power + sites.extra
        self.layers: Layers = (wide + self.offset, local, stationary, own)

    def summed(self) -> Floats:
        total = self.layers[0] + self.layers[1] + self.layers[2]
        total[np.diag_indices_from(total)] += self.layers[3]
        return total

    def gradient(self, in_layers: Layers, in_nugget: Floats, in_memory: Floats) -> Settings:
        """The gradient in the settings, from the symmetric gradient in each layer."""
        basis, points = self.basis, self.points
        in_grams, in_tapers, in_axes = [in_layers[0]], np.empty((2, 3)), np.zeros(len(points.T))
        for which, taper in enumerate(self.tapers):
            _, a, b = taper
            in_gram, in_distance, (in_length, in_a, in_b) = taper_gradient(
                in_layers[which + 1], self.grams[which], self.distance, taper
            )
            in_grams.append(in_gram)
            in_tapers[which] = in_length, (in_a * a + in_b * b) * (1 - a), in_b * b * (1 - b / a)
            spread = in_distance.sum(axis=1)[:, None] * points - in_distance @ points
            in_axes += 2 * (points * spread).sum(axis=0)
        in_diagonals = np.array([in_layers[3], in_nugget])
        in_power = in_grams[2] @ self.amplitude / self.amplitude + self.shares @ in_diagonals
        in_weights = [np.einsum("ik,ik->k", slope @ basis, basis) for slope in in_grams[:2]]
        in_logs = self.weights * [*in_weights, in_power @ basis**2]
        return Settings(
            offset=self.offset * in_layers[0].sum(),
            levels=in_logs.sum(axis=1),
            tilts=in_logs @ knot_weights(basis.shape[1]).T,
            floors=self.floors * [in_power.sum(), in_nugget.sum()],
            shares=self.shares * (in_diagonals @ self.power),
            tapers=in_tapers,
            stretch=np.bincount(self.groups, in_axes, len(self.settings.stretch)).astype(float),
            memory=in_memory,
        )


@compiled
def _unmix(
    slope: Floats, layers: Layers, lags: Floats, steps: Ints, sites: Ints
) -> tuple[Layers, Floats]:
    """Carry a gradient in the matrix of `gather_series` back to its layers and lags."""
    wide, local, stationary, own = layers
    in_wide, in_local, in_stationary = np.zeros_like(wide), np.zeros_like(wide), np.zeros_like(wide)
    in_own, in_lags = np.zeros_like(own), np.zeros((LAYERS, *lags.shape[1:]))
    for i in range(len(sites)):
        x, t, start = sites[i], steps[i], 0
        while start < len(sites):
            step, j = steps[start], start
            a, b, c, d = lags[0, t, step], lags[1, t, step], lags[2, t, step], lags[3, t, step]
            in_a = in_b = in_c = 0.0
            while j < len(sites) and steps[j] == step:
                y, pull = np.uintp(sites[j]), slope[i, j]
                in_wide[x, y] += pull * a
                in_local[x, y] += pull * b
                in_stationary[x, y] += pull * c
                in_a += pull * wide[x, y]
                in_b += pull * local[x, y]
                in_c += pull * stationary[x, y]
                if x == sites[j]:
                    in_own[x] += pull * d
                    in_lags[3, t, step] += pull * own[x]
                j += 1
            in_lags[0, t, step] += in_a
            in_lags[1, t, step] += in_b
            in_lags[2, t, step] += in_c
            start = j
    return (in_wide, in_local, in_stationary, in_own), in_lags
