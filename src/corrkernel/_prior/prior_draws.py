"""Draws from the localised kernel's prior, in time and memory linear in the sites.

A taper is the mean of cos(ω · (x − y)) over its spectral density, so a tapered layer is a sum of
random waves, each with a fresh draw of the untapered layer as its amplitude. The covariance of
such a sum is exactly the layer's.
"""

import numpy as np
from scipy.special import gammaln

from corrkernel._base.arrays import Floats
from corrkernel._prior.localised import MEMORIES, LocalisedKernel
from corrkernel._prior.taper import Taper

_WAVES = 384
_CHUNK = 4096  # sites at a time


def localised_draws(
    kernel: LocalisedKernel, signals: int, times: Floats | None, rng: np.random.Generator
) -> Floats:
    """One draw of (signals, sites), without the noise γ; independent signals if no `times`."""

    def series(layer: int, width: int) -> Floats:
        if times is None:
            return rng.standard_normal((signals, width))
        return _correlated(times, kernel.mixtures[layer], width, rng)

    rank = kernel.basis.shape[1]
    out = (series(0, rank) * kernel.roots[0]) @ kernel.basis.T
    out += series(0, 1) * np.sqrt(kernel.offset)
    out += series(3, kernel.size) * np.sqrt(kernel.own)
    points = kernel.positions - kernel.positions.mean(axis=0)
    extent = float(np.abs(points).max())
    envelopes = kernel.roots[1][:, None] * rng.standard_normal((rank, _WAVES))
    for layer, taper in enumerate(kernel.tapers, 1):
        frequencies, strengths = _waves(taper, points.shape[1], extent, rng)
        phases = rng.uniform(0, 2 * np.pi, _WAVES)
        coefficients = series(layer, _WAVES) * strengths
        for at in range(0, kernel.size, _CHUNK):
            part = slice(at, at + _CHUNK)
            waves = np.cos((points[part] @ frequencies + phases).astype(np.float32))
            local = kernel.basis[part] @ envelopes if layer == 1 else kernel.amplitude[part, None]
            out[:, part] += coefficients @ (waves * local).T
    return np.asarray(out)


def _waves(
    taper: Taper, axes: int, extent: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Frequencies (axes, waves) and strengths whose waves have the taper as their covariance.

    A Matérn of order ν has ω = z / (length √s), with z normal and s chi-squared on 2ν degrees.
    Errors live in the rare short waves, so log s is sampled evenly and the waves are weighted.
    """
    low, high = min(-10.0, 2 * np.log((extent or taper.length) / taper.length) - 16), 3.5
    log_s = low + (np.arange(_WAVES) + rng.random(_WAVES)) * (high - low) / _WAVES
    orders = np.array([[0.5], [1.5], [2.5]])
    density = np.exp(orders * (log_s - np.log(2)) - np.exp(log_s) / 2 - gammaln(orders))
    weights = np.array([1 - taper.a, taper.a - taper.b, taper.b]) @ density
    frequencies = rng.standard_normal((axes, _WAVES)) / (taper.length * np.exp(log_s / 2))
    return frequencies, np.sqrt(2 * weights / weights.sum())


def _correlated(times: Floats, mixture: Floats, width: int, rng: np.random.Generator) -> Floats:
    """`width` series of unit variance: a mixture of Ornstein-Uhlenbeck processes at `times`."""
    out, state = np.empty((len(times), width)), np.zeros((len(MEMORIES), width))
    kept = np.exp(-np.diff(times, prepend=-np.inf)[:, None, None] / MEMORIES[:, None])
    for step, keep in enumerate(kept):
        state = keep * state + np.sqrt(1 - keep**2) * rng.standard_normal(state.shape)
        out[step] = np.sqrt(mixture) @ state
    return out
