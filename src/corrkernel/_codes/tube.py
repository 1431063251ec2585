"""The error bound in the user's units, as the tube that a fit must stay inside."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._prior import transforms
from corrkernel._sparse.pursuits import Tube
from corrkernel._store.format1.output import OutputRule


def tube_around(
    output: OutputRule, signal: Floats, epsilon: float, mean: Floats, spread: float
) -> Tube:
    """The range of fits, less `mean` and in transformed units, that need no correction.

    Where clipping to the output's limits keeps one side of the bound anyway, that side of the tube
    is put far away. `spread` is the archive's standard deviation.
    """
    low, high = signal - epsilon, signal + epsilon
    if output.whole:
        low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
    held_below, held_above = low <= output.lower, high >= output.upper
    useful = (np.maximum(low, output.lower) < np.minimum(high, output.upper)) & (low < high)
    useful &= ~(held_below & held_above)

    def forward(values: Floats, where: Bools | bool = True) -> Floats:
        return transforms.forward(output.transform, np.where(useful & where, values, np.nan))

    # Zero has no logarithm, so the target keeps a little inside the limits.
    inset = 0.01 * (np.minimum(high, output.upper) - np.maximum(low, output.lower))
    target = forward(np.clip(signal, output.lower + inset, output.upper - inset))
    below, above = target - forward(low, ~held_below), forward(high, ~held_above) - target
    nearer = np.fmin(below, above)
    far = 10 * (np.abs(target - mean) + spread + nearer)
    usable = nearer > 1e-13 * far  # a narrower tube is lost in the solver's rounding
    below, above = (np.where(usable, np.fmin(side, far), spread) for side in (below, above))
    return Tube(np.where(usable, target - mean, np.nan), below, above)
