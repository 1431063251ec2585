"""Which variable each site holds, and how its values are brought to the model's common scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._prior import transforms
from corrkernel._prior.directions import Circles, wrapped
from corrkernel._prior.transforms import CIRCULAR, INTERMITTENT

# Quantiles of a standard normal, over which a mean is taken under a transform, and their weights.
_NODES = np.linspace(-5, 5, 41)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()

_LOW = 4.0  # standard deviations below the mean of a logarithm, which stand for a zero


class Variable(NamedTuple):
    """The model sees (transform(value) − centre) / scale."""

    name: str = ""
    target: bool = True  # else it only helps
    transform: str = "none"
    centre: float = 0.0
    scale: float = 1.0
    least: float = -np.inf  # its natural floor; of a direction, where its circle starts
    turn: float = 0.0  # of a direction: a full circle, in the user's units
    bearing: float = 0.0  # and the prevailing direction
    dry: float = 0.0  # of an intermittent one: the negative root that stands for its zeros
    most: float = np.inf  # its natural ceiling

    @property
    def base(self) -> str:
        """The formula of its transform."""
        return transforms.BASES[self.transform]

    @property
    def threshold(self) -> float:
        """The model's value at and below which an intermittent variable is zero."""
        return -self.centre / self.scale if self.transform == INTERMITTENT else -np.inf

    def forward(self, values: Floats, bearings: Floats) -> Floats:
        """To the model's units. A direction is put within half a turn of its site's bearing."""
        found = transforms.forward(self.transform, values)
        if self.transform == CIRCULAR:
            found = bearings + wrapped(found - bearings, self.turn)
        elif self.transform == INTERMITTENT:
            found = np.where(found == 0, self.dry, found)
        return found if (self.centre, self.scale) == (0, 1) else (found - self.centre) / self.scale

    def inverse(self, values: Floats) -> Floats:
        """Back to the user's units."""
        if (self.centre, self.scale) != (0, 1):
            values = values * self.scale + self.centre
        if self.transform == CIRCULAR:
            return np.asarray(self.least + (values - self.least) % self.turn)
        return transforms.inverse(self.base, values)

    def spread(self, mean: Floats, std: Floats) -> Floats:
        """Half the range, in the user's units, from one deviation below a mean to one above."""
        if self.base == "none":
            return std * self.scale
        return (self.inverse(mean + std) - self.inverse(mean - std)) / 2

    def moment(self, mean: Floats, std: Floats, power: int) -> Floats:
        """The expected `power` of a value's distance from its median, in the user's units."""
        if self.base == "none":
            return (std * self.scale) ** 2 if power == 2 else np.zeros_like(std)
        median, total = self.inverse(mean), np.zeros_like(std)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            total += weight * (self.inverse(mean + node * std) - median) ** power
        return total

    def miss(self, truth: Floats, estimate: Floats) -> Floats:
        """How far an estimate is short, in the model's units. A zero may lie anywhere below."""
        if self.transform == INTERMITTENT:
            truth = np.where(truth > self.threshold, truth, np.minimum(estimate, self.threshold))
        return wrapped(truth - estimate, self.turn / self.scale)


@dataclass(frozen=True, eq=False)
class Variables:
    """The variables of a model. Methods take arrays whose last axis is the sites."""

    each: tuple[Variable, ...]
    of_site: Ints
    bearings: Floats | None = None  # (sites,): the prevailing direction at each, if there are any

    @classmethod
    def single(cls, sites: int) -> Self:
        """One variable, which needs no common scale."""
        return cls((Variable(),), np.zeros(sites, np.intp))

    @property
    def targets(self) -> Bools:
        """The sites whose errors count."""
        return np.array([variable.target for variable in self.each])[self.of_site]

    @property
    def circles(self) -> Circles | None:
        """The sites that hold directions, if any do."""
        each = [(v.turn / v.scale, (v.bearing - v.centre) / v.scale) for v in self.each]
        return Circles(*np.array(each)[self.of_site].T) if any(v.turn for v in self.each) else None

    def at(self, sites: Ints) -> Self:
        """The variables of some sites, or of cells at those sites."""
        bearings = None if self.bearings is None else self.bearings[sites]
        return replace(self, of_site=self.of_site[sites], bearings=bearings)

    def forward(self, values: Floats) -> Floats:
        """From the user's units to the model's, refusing values outside a transform's domain."""
        bearings = np.zeros(len(self.of_site)) if self.bearings is None else self.bearings
        return self._apply(Variable.forward, values, bearings)

    def refuses(self, values: Floats) -> Bools:
        """The values that lie outside their transform's domain."""
        return self._apply(lambda v, part: transforms.outside(v.base, part), values).astype(bool)

    def with_usable_helpers(self, values: Floats) -> Floats:
        """The values, with a very low one wherever a helper's is too low for its transform."""
        if all(variable.target or variable.base == "none" for variable in self.each):
            return values
        lows = [np.exp(v.centre - _LOW * v.scale) if v.base == "log" else 0.0 for v in self.each]
        return np.where(self.refuses(values) & ~self.targets, np.array(lows)[self.of_site], values)

    def inverse(self, values: Floats) -> Floats:
        """Back to the user's units."""
        return self._apply(Variable.inverse, values)

    def spread(self, mean: Floats, std: Floats) -> Floats:
        """As `Variable.spread`."""
        return self._apply(Variable.spread, mean, std)

    def moment(self, mean: Floats, std: Floats, power: int) -> Floats:
        """As `Variable.moment`."""
        return self._apply(lambda v, m, s: v.moment(m, s, power), mean, std)

    def miss(self, truth: Floats, estimate: Floats) -> Floats:
        """As `Variable.miss`."""
        return self._apply(Variable.miss, truth, estimate)

    def errors(self, truth: Floats, estimate: Floats) -> Floats:
        """The same in the user's units; of directions, the angle between."""
        turns = np.array([variable.turn for variable in self.each])[self.of_site]
        return wrapped(self.inverse(truth) - self.inverse(estimate), turns)

    def noise_variance(self, values: Floats, noise: Floats) -> Floats:
        """The variance in the model's units of `values` with the standard deviation `noise`."""
        return self._apply(
            lambda v, x, std: transforms.noise_variance(v.base, x, std) / v.scale**2, values, noise
        )

    def _apply(self, function: Callable[..., np.ndarray], *arrays: Floats) -> Floats:
        if len(self.each) == 1:  # which saves a copy
            return function(self.each[0], *arrays)
        out = np.empty(arrays[0].shape)
        for number, variable in enumerate(self.each):
            sites = self.of_site == number
            out[..., sites] = function(variable, *(array[..., sites] for array in arrays))
        return out
