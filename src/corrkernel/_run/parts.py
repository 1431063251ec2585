"""What a model consists of, for the code beneath the public `Model`."""

from typing import NamedTuple

import numpy as np

from corrkernel._archive.grid import Grid
from corrkernel._base.arrays import Bools, Floats
from corrkernel._solve.fitted import Fitted


class ModelParts(NamedTuple):
    """The statistics of the domain's sites, and where those sites lie."""

    fitted: Fitted
    grid: Grid
    inside: Bools  # (grid.size,): true on the domain
    limits: tuple[float, float]  # the user's bounds, which may be infinite

    def on_grid(self, values: Floats) -> Floats:
        """(..., sites of the domain) as (..., grid.size), with NaN outside the domain."""
        out = np.full((*values.shape[:-1], self.grid.size), np.nan)
        out[..., self.inside] = values
        return out
