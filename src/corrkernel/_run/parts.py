"""What a model consists of, for the code beneath the public `Model`."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import listing
from corrkernel._base.arrays import Bools, Floats
from corrkernel._solve.fitted import Fitted


class ModelParts(NamedTuple):
    """The statistics of the domain's sites, and where those sites lie."""

    fitted: Fitted
    catalogue: Catalogue
    inside: Bools  # (catalogue.width,): true on the domain
    bounds: tuple[tuple[float, float], ...]  # the user's for each variable; they may be infinite

    @property
    def grid(self) -> Grid:
        """That of the first variable."""
        return self.catalogue.grids[0]

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds of the first variable."""
        return self.bounds[0]

    def transform_of(self, name: Hashable) -> str:
        """The transform of one variable."""
        return self.fitted.variables.each[self.catalogue.names.index(name)].transform

    def on_grid(self, values: Floats) -> Floats:
        """(..., sites of the domain) as (..., catalogue.width), with NaN outside the domain."""
        out = np.full((*values.shape[:-1], len(self.inside)), np.nan)
        out[..., self.inside] = values
        return out

    def check_one_variable(self, job: str) -> None:
        """Refuse a `job` that a model of several variables cannot do."""
        if len(names := self.catalogue.names) > 1:
            raise ValueError(
                f"{job} needs a model of one variable, but this one has {listing(names)}. Fit a "
                f"model on one of them alone, as in fit(data[{names[0]!r}]) or with one --var."
            )
