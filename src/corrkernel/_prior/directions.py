"""Directions are solved as two components, so that 359 degrees is next to 1.

A direction is a point on a circle. Its sine and its cosine share one kernel, and so one
factorisation, and the estimate is the angle of the two estimated components.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints

_SHORTEST = 0.3  # resultant by which a variance is divided; an angle's error has a limit


def wrapped(angles: Floats, turn: Floats | float) -> Floats:
    """The same angles within half a `turn` of zero. Where the turn is zero they are no angles."""
    return np.asarray(angles - turn * np.round(angles / np.where(turn, turn, np.inf)))


def prevailing(angles: Floats, turn: float) -> tuple[float, Floats]:
    """The mean direction of (signals, sites), and that of each site, drawn towards it."""
    points = np.exp(2j * np.pi / turn * angles)
    each = np.nansum(points, axis=0) / np.maximum(1, np.isfinite(points).sum(axis=0))
    common = np.angle(each.sum())
    # A site whose winds come from all sides has no direction of its own.
    own = np.angle(each * np.abs(each) * np.exp(-1j * common) + 0.1)
    return float(common * turn / (2 * np.pi)), (common + own) * turn / (2 * np.pi)


class Circles(NamedTuple):
    """Which sites hold directions, in the model's units."""

    turns: Floats  # (sites,): a full circle, and zero at a site that holds no direction
    frames: Floats  # (sites,): the prevailing direction of the site's variable

    def at(self, sites: Ints) -> "Circles":
        """Of some of the sites."""
        return Circles(self.turns[sites], self.frames[sites])

    def components(self, values: Floats, mean: Floats, variance: Floats) -> Floats:
        """Anomalies across and along the prevailing direction, stacked on a new first axis.

        The first is about the plain anomaly, and is exactly that at a site of another kind.
        """
        radius, usual = self._radius, self._usual(mean, variance)
        points = radius * (np.exp(1j * (values - self.frames) / radius) - usual)
        plain = self.turns == 0
        return np.stack([np.where(plain, values - mean, points.imag), points.real * ~plain])

    def angles(self, components: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The values with these `components`, and the factor on the variance of their errors."""
        (across, along), radius, plain = components, self._radius, self.turns == 0
        points = (along + 1j * across) / radius + self._usual(mean, variance)
        turned = wrapped(self.frames + radius * np.angle(points) - mean, self.turns)
        factor = np.clip(np.abs(points), _SHORTEST, 1) ** -2.0
        return mean + np.where(plain, across, turned), np.where(plain, 1.0, factor)

    @property
    def _radius(self) -> Floats:
        return np.where(self.turns, self.turns / (2 * np.pi), 1.0)

    def _usual(self, mean: Floats, variance: Floats) -> Floats:
        """The mean point of a wrapped normal distribution, which lies inside the unit circle."""
        radius = self._radius
        return np.asarray(np.exp(1j * (mean - self.frames) / radius - variance / radius**2 / 2))
