"""From a fit in the kernel's units to the numbers that users get, and the bound on those."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from corrkernel._base.arrays import Bools, Floats

_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "none": lambda fit: fit,
    "log": lambda fit: np.exp(np.minimum(fit, 700)),
    "sqrt": lambda fit: np.maximum(fit, 0) ** 2,
}


@dataclass(frozen=True)
class OutputRule:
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
        plain = np.clip(_INVERSES[self.transform](fit), self.lower, self.upper)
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
