"""Which variable each site holds, and how its values are brought to the model's common scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._prior import transforms


class Variable(NamedTuple):
    """The model sees (transform(value) − centre) / scale."""

    name: str = ""
    target: bool = True  # else it only helps
    transform: str = "none"
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Variables:
    """The variables of a model. Methods take arrays whose last axis is the sites."""

    each: tuple[Variable, ...]
    of_site: Ints

    @classmethod
    def single(cls, sites: int, transform: str = "none") -> Self:
        """One variable, which needs no common scale."""
        return cls((Variable(transform=transform),), np.zeros(sites, np.intp))

    @property
    def targets(self) -> Bools:
        """The sites whose errors count."""
        return np.array([variable.target for variable in self.each])[self.of_site]

    def at(self, sites: Ints) -> Self:
        """The variables of some sites, or of cells at those sites."""
        return replace(self, of_site=self.of_site[sites])

    def forward(self, values: Floats) -> Floats:
        """From the user's units to the model's, refusing values outside a transform's domain."""
        if len(self.each) == 1:  # which saves a copy
            return transforms.forward(self.each[0].transform, values)
        return self._apply(
            lambda v, x: (transforms.forward(v.transform, x) - v.centre) / v.scale, values
        )

    def inverse(self, values: Floats) -> Floats:
        """Back to the user's units."""
        if len(self.each) == 1:
            return transforms.inverse(self.each[0].transform, values)
        return self._apply(
            lambda v, x: transforms.inverse(v.transform, x * v.scale + v.centre), values
        )

    def spread(self, mean: Floats, std: Floats) -> Floats:
        """Half the range, in the user's units, from one deviation below a mean to one above."""
        if all(variable.transform == "none" for variable in self.each):
            return self._apply(lambda variable, part: part * variable.scale, std)
        return (self.inverse(mean + std) - self.inverse(mean - std)) / 2

    def noise_variance(self, values: Floats, noise: Floats) -> Floats:
        """The variance in the model's units of `values` with the standard deviation `noise`."""
        return self._apply(
            lambda v, x, std: transforms.noise_variance(v.transform, x, std) / v.scale**2,
            values,
            noise,
        )

    def _apply(self, function: Callable[..., Floats], *arrays: Floats) -> Floats:
        out = np.empty(arrays[0].shape)
        for number, variable in enumerate(self.each):
            sites = self.of_site == number if len(self.each) > 1 else slice(None)
            out[..., sites] = function(variable, *(array[..., sites] for array in arrays))
        return out
