"""A network of sensors whose expected error is kept current as sensors come and go.

    error(S) = Σₓ w(x) Var[f(x) | readings at S]

The covariance of the readings, K + diag(noise), is *swept* on S. It then holds the posterior
covariance among the other sites, the kriging weights from S to them, and minus the inverse
covariance within S. Adding or removing a sensor is one rank-one update.
"""

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.parallel import compiled


class Network:
    """Sensors among n sites, given their kernel (n, n), weights w and noise variances."""

    def __init__(self, kernel: Floats, weights: Floats, noise: Floats) -> None:
        """Takes over the array `kernel`. The noise must be positive."""
        kernel.flat[:: len(kernel) + 1] += noise
        self._matrix, self._weights, self._noise = kernel, weights, noise
        self._squares = np.einsum("ij,ij,j->i", kernel, kernel, weights)
        self.chosen: Bools = np.zeros(len(kernel), bool)

    def error(self) -> float:
        """The objective."""
        diagonal, noise = self._matrix.diagonal(), self._noise
        left = np.where(self.chosen, noise + noise**2 * diagonal, diagonal - noise)
        return float(self._weights @ left)

    def gains(self) -> Floats:
        """How far a sensor at each site would lower the error. It means nothing at a sensor."""
        return self._gains(self._squares, self._matrix.diagonal())

    def loss(self, sensor: int) -> float:
        """How far the error would rise without `sensor`."""
        line, noise = self._matrix[sensor], self._noise[sensor]
        own = self._weights[sensor] * (1 + noise * line[sensor]) ** 2
        return float((self._emphasis(sensor) @ line**2 + own) / -line[sensor])

    def moves(self, sensor: int) -> Floats:
        """How far the error would fall if `sensor` moved to each site that has none."""
        line = self._matrix[sensor]
        shift, weighted = line / -line[sensor], self._emphasis(sensor) * line
        squares = (
            self._squares
            - self._weights[sensor] * (self._noise[sensor] * line) ** 2
            + 2 * shift * (self._matrix @ weighted)
            + shift**2 * (weighted @ line + self._weights[sensor])
        )
        return self._gains(squares, self._matrix.diagonal() + shift * line) - self.loss(sensor)

    def toggle(self, site: int) -> None:
        """Put a sensor at `site`, or take away the one that is there."""
        self.chosen[site] ^= True
        if self.chosen[site]:  # rounding must not take a reading's variance below its noise
            self._matrix[site, site] = max(self._matrix[site, site], self._noise[site])
        sign = 1.0 if self.chosen[site] else -1.0
        _sweep(self._matrix, int(site), sign, self._emphasis(), self._squares)

    def _emphasis(self, without: int | None = None) -> Floats:
        """The weight of each squared entry in a line of the matrix.

        The signal at a sensor covaries with a new reading by its noise times the kriging weight.
        """
        emphasis = self._weights * np.where(self.chosen, self._noise**2, 1.0)
        if without is not None:
            emphasis[without] = 0.0
        return emphasis

    def _gains(self, squares: Floats, variance: Floats) -> Floats:
        # A reading's own noise is part of its variance, but not of the signal at its site.
        own = self._weights * self._noise * (2 * variance - self._noise)
        return np.asarray((squares - own) / np.maximum(variance, self._noise))


@compiled
def _sweep(matrix: Floats, site: int, sign: float, emphasis: Floats, squares: Floats) -> None:
    """Sweep on `site` (back, for a negative `sign`), and sum each line's weighted squares."""
    pivot, column = matrix[site, site], matrix[site].copy()
    column[site] = 0.0
    for i in range(len(matrix)):
        line, ratio = matrix[i], column[i] / pivot
        if i == site:
            line[:] = column * (sign / pivot)
        line[site] = -1 / pivot if i == site else sign * ratio
        total = 0.0
        for j in range(len(line)):
            line[j] -= ratio * column[j]
            total += emphasis[j] * line[j] * line[j]
        squares[i] = total
