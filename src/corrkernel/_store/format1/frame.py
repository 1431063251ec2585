"""A sum of atoms as whole numbers, and back.

Coefficients round badly, since those of like atoms are large and cancel. So the atoms are made
orthogonal, in their order, and the levels count steps along the results. Under the kernel's own
inner product, a level is what the value at a support point adds to the prediction from the
points before it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import cholesky, solve_triangular
from corrkernel._base.parallel import compiled

# The relative disturbance of kernel entries that `margin` allows for. It is over a hundred times
# the effect of summing in another order, and several times the error of the taper's exp.
_JITTER = 2e-13


class Frame:
    """Chosen atoms as `rows`. Given their `centres`, they are orthogonal in the kernel's sense."""

    def __init__(self, rows: Floats, centres: Ints | None) -> None:
        self._rows, self._centres = rows, centres
        if centres is None:
            frame, upper = np.linalg.qr(rows.T)
            self._factor = frame * np.where(upper.diagonal() < 0, -1.0, 1.0)
            return
        self._factor = np.ascontiguousarray(rows[:, centres])
        if not cholesky(self._factor):
            raise ValueError("The code is damaged: its kernel is not positive definite.")

    def levels(self, fit: Floats, step: float) -> Floats:
        """The whole numbers whose `field` is near `fit`, which is a sum of the atoms."""
        if self._centres is None:
            return np.asarray(np.rint(fit @ self._factor / step))
        return _round_in_turn(self._factor, fit[self._centres] / step)

    def field(self, levels: Floats, step: float) -> Floats:
        """The sum of atoms that `levels` stand for."""
        if self._centres is None:
            return np.asarray(self._factor @ levels * step)
        coef = (levels / self._factor.diagonal())[:, None].copy()
        solve_triangular(self._factor, coef, False)
        return np.asarray(coef[:, 0] @ self._rows * step)

    def margin(self, levels: Floats, step: float) -> float:
        """How far `field` moves on a machine whose rounding is far worse than any real one's."""
        (count, cells), field = self._rows.shape, self.field(levels, step)
        peaks = self._rows.max(axis=1, keepdims=True)
        # Twice, since one direction may dominate the change, and one draw may miss it.
        draws = np.random.default_rng(0).uniform(-_JITTER, _JITTER, (2, count + cells - 1))
        jittered = (self._rows + sliding_window_view(noise, cells) * peaks for noise in draws)
        others = [Frame(rows, self._centres).field(levels, step) for rows in jittered]
        return float(np.abs(others - field).max())


@compiled
def _round_in_turn(upper: Floats, values: Floats) -> Floats:
    """Round each value's surprise, given the rounded ones before it, so errors do not add up."""
    for i in range(len(values)):
        values[i] = np.rint(values[i])
        weight = values[i] / upper[i, i]
        for j in range(i + 1, len(values)):
            values[j] -= weight * upper[i, j]
    return values
