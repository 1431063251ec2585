"""Draws from a sum of terms, in time and memory linear in the sites.

A taper is the mean of cos(ω · (x − y)) over its spectral density, so a tapered term is a sum of
random waves, each with a fresh draw of the untapered term as its amplitude. The covariance of
such a sum is exactly the term's.
"""

import numpy as np
from scipy.special import gammaln

from corrkernel._base.arrays import Floats
from corrkernel._prior.memory import draw_series
from corrkernel._prior.taper import EVERYWHERE, SAME_SITE, Taper
from corrkernel._prior.terms import SumKernel

_WAVES = 384
_CHUNK = 4096  # sites at a time


def draw(kernel: SumKernel, signals: int, times: Floats | None, rng: np.random.Generator) -> Floats:
    """One draw of shape (signals, sites). The signals are independent if there are no `times`."""

    def series(mixture: Floats, count: int) -> Floats:
        if times is None:
            return rng.standard_normal((signals, count))
        return draw_series(kernel.periods, mixture, times, count, rng)

    out, points = np.zeros((signals, kernel.size)), kernel.positions - kernel.positions.mean(axis=0)
    for (basis, weights, taper, constant), mixture in zip(
        kernel.terms, kernel.mixtures, strict=True
    ):
        roots = np.sqrt(np.append(weights, constant))
        if taper == SAME_SITE:
            out += series(mixture, kernel.size) * np.sqrt(basis**2 @ weights + constant)
        elif taper == EVERYWHERE:
            scores = series(mixture, len(roots)) * roots
            out += scores[:, :-1] @ basis.T + scores[:, -1:]
        else:
            # Amplitudes of one size keep the variance of a term of one column steady.
            envelopes = roots[:, None] * rng.choice([-1.0, 1.0], (len(roots), _WAVES))
            frequencies, strengths = _waves(taper, points.shape[1], np.abs(points).max(), rng)
            phases, scores = rng.uniform(0, 2 * np.pi, _WAVES), series(mixture, _WAVES) * strengths
            for at in range(0, kernel.size, _CHUNK):
                part = slice(at, at + _CHUNK)
                waves = np.cos((points[part] @ frequencies + phases).astype(np.float32))
                out[:, part] += scores @ (waves * (basis[part] @ envelopes[:-1] + envelopes[-1])).T
    return out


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
