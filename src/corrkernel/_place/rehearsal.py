"""Cross-validate a set of sensors from the archive's spectrum alone.

The kernel is tuned and calibrated on gaps, with at least some hundredths of the sites observed. A
few sensors on a large grid are far from that, and its variance can be several times too large.

A model keeps no signals, but a random rotation of its components gives signals with exactly the
archive's mean and covariance, and for a Gaussian class these are as good as the archive's own.
Each is rebuilt under a kernel that has not seen it.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.systems import factorise, whiten

_FOLDS = 8
_HELD_OUT = 400  # signals, beyond which further folds add little
_MANY_SENSORS = 300  # beyond this, two folds have to do


class Rehearsal:
    """Held-out errors of sensors, summed over the `scored` sites with `weights`."""

    def __init__(self, fitted: Fitted, scored: Ints, weights: Floats) -> None:
        self._fitted, self._scored, self._weights = fitted, scored, weights
        spectrum, count = fitted.spectrum, max(fitted.signals, fitted.spectrum.rank + 1)
        # What the spectrum lacks, having been cut short or made from filled gaps.
        lost = max(0.0, fitted.sites.variance / spectrum.variance.mean() - 1)
        self._remainder = lost * spectrum.variance + fitted.sites.extra
        rotation = np.random.default_rng(0).standard_normal((count, spectrum.rank))
        rotation = np.linalg.qr(rotation - rotation.mean(axis=0))[0]
        scores = rotation * np.sqrt(count * spectrum.eigenvalues)
        folds = np.array_split(scores, min(_FOLDS, count))
        folds = folds[: -(-_HELD_OUT // len(folds[0]))]
        moments = fitted.folds.moments
        self._folds = [(moments.downdate(held, count), held[:_HELD_OUT]) for held in folds]

    def squared_errors(self, sensors: Ints, noise: Floats) -> tuple[Floats, Floats]:
        """The errors with the first 0, 1, 2, ... of `sensors`, whose variances are `noise`.

        They are given twice: without the variance that the spectrum lacks, and with all of it as
        noise. The truth lies between.
        """
        fitted, predictor = self._fitted, self._fitted.lone
        sites = np.union1d(sensors, self._scored)
        at, weights = np.searchsorted(sites, sensors), np.zeros(len(sites))
        weights[np.searchsorted(sites, self._scored)] = self._weights
        predictor = predictor.on(fitted.sites.at(sites))
        moments, remainder = fitted.folds.moments.at(sites), self._remainder[sites]
        folds = self._folds[: 2 if len(sensors) > _MANY_SENSORS else None]
        least, extra = np.zeros((2, len(sensors) + 1))
        for rest, held in folds:
            truth = (held - rest.mean.level) @ moments.spectrum.basis.T / np.sqrt(len(held))
            spectrum = moments.expanded(rest).spectrum
            cross = NoisyKernel(*predictor.split(spectrum)).block(at, np.arange(len(sites)))
            upper = factorise(np.ascontiguousarray(cross[:, at]), noise)
            # Each further sensor adds its innovation times its pattern to the estimate.
            whitening = whiten(upper, np.eye(len(at)))
            patterns, innovations = whitening @ cross, whitening @ truth[:, at].T
            weighted = patterns * weights
            overlap = weighted @ patterns.T
            least += _running(
                float((truth**2 @ weights).sum()),
                (innovations * (weighted @ truth.T)).sum(axis=1),
                overlap * (innovations @ innovations.T + (whitening * noise) @ whitening.T),
            )
            echo = whitening * remainder[at]
            matched = (echo * weighted[:, at]).sum(axis=1)
            extra += _running(float(remainder @ weights), matched, overlap * (echo @ whitening.T))
        least, extra = (np.maximum(total / len(folds), 0.0) for total in (least, extra))
        return least, least + extra


def _running(square: float, matched: Floats, overlap: Floats) -> Floats:
    """|t − a₁ − ... − aₖ|² for k = 0, 1, ..., from |t|², each t·aⱼ and each aᵢ·aⱼ."""
    steps = 2 * np.tril(overlap).sum(axis=1) - overlap.diagonal() - 2 * matched
    return np.cumsum(np.append(square, steps))
