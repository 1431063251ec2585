"""From a fit in the kernel's units to the numbers that users get, and the bound on those."""

from dataclasses import dataclass

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._prior import transforms
from corrkernel._sparse.pursuits import Tube


@dataclass(frozen=True)
class Output:
    """Plain values, stored as JSON under these names.

    Attributes
    ----------
    transform : the model's
    lower, upper : the limits of decoded values
    dtype : the name of their type
    whole : whether they are rounded to whole numbers, as pixels are
    """

    transform: str
    lower: float
    upper: float
    dtype: str
    whole: bool

    def values(self, fit: Floats, shifts: Floats | float, epsilon: float) -> Floats:
        """What `fit` decodes to, after so many `shifts` of correction. It rises with `fit`."""
        values = self.corrected(fit, shifts, epsilon)
        with np.errstate(over="ignore"):
            return (np.rint(values) if self.whole else values).astype(self.dtype).astype(float)

    def corrected(self, fit: Floats, shifts: Floats | float, epsilon: float) -> Floats:
        """`values` before any rounding."""
        plain = np.clip(transforms.inverse(self.transform, fit), self.lower, self.upper)
        return np.asarray(np.clip(plain + shifts * self.stride(epsilon), self.lower, self.upper))

    def stride(self, epsilon: float) -> float:
        """The size of one shift: just under the width of the tube."""
        return (1 - 2**-10) * (2 * float(np.floor(epsilon)) + 1 if self.whole else 2 * epsilon)

    def holds(
        self, signal: Floats, fit: Floats, margin: Floats, shifts: Floats | float, epsilon: float
    ) -> Bools:
        """Where the bound holds even if another machine's `fit` is off by `margin`."""
        low, high = (self.values(fit + side * margin, shifts, epsilon) for side in (-1, 1))
        return np.asarray(np.maximum(np.abs(low - signal), np.abs(high - signal)) <= epsilon)

    def tube(self, signal: Floats, epsilon: float, mean: Floats, spread: float) -> Tube:
        """The fits, less `mean`, that need no correction.

        A side that the limits close anyway is put far away, in terms of the class's `spread`.
        """
        low, high = signal - epsilon, signal + epsilon
        if self.whole:
            low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
        held_below, held_above = low <= self.lower, high >= self.upper
        useful = (np.maximum(low, self.lower) < np.minimum(high, self.upper)) & (low < high)
        useful &= ~(held_below & held_above)

        def forward(values: Floats, where: Bools | bool = True) -> Floats:
            return transforms.forward(self.transform, np.where(useful & where, values, np.nan))

        # Zero has no logarithm, so the target keeps a little inside the limits.
        inset = 0.01 * (np.minimum(high, self.upper) - np.maximum(low, self.lower))
        target = forward(np.clip(signal, self.lower + inset, self.upper - inset))
        below, above = target - forward(low, ~held_below), forward(high, ~held_above) - target
        nearer = np.fmin(below, above)
        far = 10 * (np.abs(target - mean) + spread + nearer)
        usable = nearer > 1e-13 * far  # a narrower tube is lost in the solver's rounding
        below, above = (np.where(usable, np.fmin(side, far), spread) for side in (below, above))
        return Tube(np.where(usable, target - mean, np.nan), below, above)
