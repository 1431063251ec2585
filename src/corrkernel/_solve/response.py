"""The response to drivers, which is seldom a straight line: light saturates, frost stops growth.

A kernel regression gives each responding site's value from the drivers nearest to it. The Gaussian
predictor is then run on those values too, through the same gaps. What it misses of them it is
likely to miss of the readings, so that is added to its estimate, as a control variate is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, cells_of
from corrkernel._prior.directions import wrapped
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites
from corrkernel._solve.predictor import Predictor, WrappingPredictor, nested
from corrkernel._solve.task import Estimate, Task

_STEPS_AT_ONCE = 1024  # whose functions are held together


class Drivers(NamedTuple):
    """Which sites respond to which. A group is the sites that have the same drivers."""

    sites: Ints  # those that respond
    group: Ints  # of each of them
    of_group: Ints  # (groups, driving variables): the sites that drive it
    turns: Floats  # (driving variables,): a full circle, or zero for what is no direction
    periods: Floats  # whose phases count, in steps
    memory: int  # the earlier steps over which each driver's recent mean is taken

    def conditions(
        self, filler: Predictor, moments: Moments, task: Task, rows: Ints
    ) -> tuple[Floats, Floats]:
        """What the response depends on, as (groups, `rows`, conditions), and the doubt about it.

        They are the drivers, their recent means, their changes, the group's usual value, and the
        cosines and sines of the phases. The doubt, as (rows, groups), is the largest share of a
        driver's variance that the `filler` leaves unknown.
        """
        recent, steps = task.focused(rows, self.memory)
        assert recent.times is not None
        values, doubt = self._estimated(filler, moments, task, steps)
        own = steps.searchsorted(rows)
        values, circular = values[:, self.of_group], self.turns > 0
        angles = 2 * np.pi * values[..., circular] / self.turns[circular]
        values = np.dstack([values[..., ~circular], np.cos(angles), np.sin(angles)])
        # Empty steps are left out, so that it does not matter whether the task holds them.
        held, times, now = recent.seen.any(axis=1), recent.times[own], values[own]
        totals = np.insert(np.cumsum(values[held], axis=0), 0, 0, axis=0)
        earlier = recent.times[held]

        def mean_of_last(length: int) -> Floats:
            first, last = earlier.searchsorted([times - length - 0.5, times - 0.5])
            sums = totals[last] - totals[first] + now
            return np.asarray(sums / (last - first + 1)[:, None, None])

        usual = np.broadcast_to(moments.mean(times), (len(rows), task.seen.shape[1]))
        members = self.group[:, None] == np.arange(len(self.of_group))
        usual = (usual - moments.mean.level)[:, self.sites] @ members
        angles = np.repeat(2 * np.pi * times[:, None, None] / self.periods, usual.shape[1], axis=1)
        of_drivers = now, mean_of_last(self.memory), now - mean_of_last(1)
        conditions = np.dstack([*of_drivers, usual, np.cos(angles), np.sin(angles)])
        return conditions.swapaxes(0, 1), doubt[own][:, self.of_group].max(axis=2)

    def _estimated(
        self, filler: Predictor, moments: Moments, task: Task, steps: Ints
    ) -> tuple[Floats, Floats]:
        """The values at some `steps` with the drivers filled and denoised, and their doubt."""
        wanted = task.unknown & np.isin(np.arange(task.seen.shape[1]), self.of_group)
        values, cells = task.values[steps], wanted[steps]
        doubt = np.zeros(values.shape)
        if cells.any():
            asked = replace(task, wanted=wanted).focused(steps, filler.reach)[0]
            found, seen = filler.estimate(moments, asked), task.seen[steps][cells]
            # A reading counts by its precision, so that a little noise changes little.
            trust = seen * found.variance / (found.variance + task.variances[steps][cells] + 1e-300)
            turns = task.circles.turns[cells_of(cells)[1]] if task.circles else 0.0
            apart = wrapped(np.where(seen, values[cells] - found.mean, 0), turns)
            values[cells] = found.mean + trust * apart
            doubt[cells] = np.minimum((1 - trust) * found.variance / (found.prior + 1e-300), 1)
        return values, doubt


class Basis(NamedTuple):
    """Functions of the conditions: a Matérn kernel about each centre, straight lines, and one."""

    origin: Floats  # (groups, conditions)
    scale: Floats  # like that: the inverse of the kernel's length along each
    centres: Floats  # (groups, centres, conditions), already scaled

    def __call__(self, group: int, conditions: Floats) -> Floats:
        """The functions of a group at each row of its `conditions`."""
        points = (conditions - self.origin[group]) * self.scale[group]
        return np.hstack([matern(points, self.centres[group]), points, np.ones((len(points), 1))])

    def spacing(self, group: int) -> float:
        """One less the correlation with the nearest centre. Few steps of the archive exceed it."""
        centres = self.centres[group]
        nearest = (matern(centres, centres) - np.eye(len(centres))).max(axis=1)
        return float(np.quantile(1 - nearest, 0.9)) + 1e-6


def matern(points: Floats, centres: Floats) -> Floats:
    """The correlation of smoothness 3/2, as (points, centres)."""
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
    distance = np.sqrt(squares.clip(0))
    return np.asarray((1 + distance) * np.exp(-distance))


@dataclass(frozen=True, eq=False)
class RespondingPredictor(WrappingPredictor):
    """A predictor of even series, plus a share of what it would miss of the response."""

    drivers: Drivers
    basis: Basis
    weights: Floats  # (functions, responding sites)
    shares: Floats  # (responding sites,)
    left: Floats  # like those: the share of the Gaussian estimate's error that the response leaves

    @property
    def window(self) -> int:
        return self.gaussian.reach + self.drivers.memory + nested(self)[-1].reach

    def causal(self) -> Self:
        return replace(self, gaussian=self.gaussian.causal())

    def on(self, sites: Sites) -> Self:
        """The same predictor on its sites in another order. Its own is the canonical one."""
        moved, old = sites.ranks.argsort(), self.drivers
        drivers = old._replace(sites=moved[old.sites], of_group=moved[old.of_group])
        return replace(self, gaussian=self.gaussian.on(sites), drivers=drivers)

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        near, rows = task.focused(np.flatnonzero(task.wanted.any(axis=1)), self.gaussian.reach)
        assert near.times is not None
        drivers, found = self.drivers, self.gaussian.estimate(moments, near, label)
        conditions, doubt = drivers.conditions(nested(self)[-1], moments, task, rows)
        expected, shares = near.values.copy(), np.zeros(near.seen.shape)
        expected[:, drivers.sites], novelty = self._response(conditions, near.times)
        shares[:, drivers.sites] = self.shares
        linear = self.gaussian.estimate(moments, replace(near, values=expected)).mean
        shares, missed = shares[near.wanted], expected[near.wanted] - linear
        # Error bars are calibrated with the response. They widen back to those without it as far
        # as its drivers are unknown, or unlike any that it has learned from.
        growth, most = np.ones(near.seen.shape), self.left**-2
        growth[:, drivers.sites] = np.minimum(novelty + doubt[:, drivers.group] * (most - 1), most)
        mean = found.mean + shares * np.where(shares > 0, missed, 0)
        return found._replace(mean=mean, hardness=np.sqrt(growth[near.wanted]))

    def _response(self, conditions: Floats, times: Floats) -> Floats:
        """The values that the drivers give, and the factor on their variance: (2, steps, sites).

        That grows as the cube of the distance to the nearest centre, as it does under the kernel.
        """
        out, centres = np.empty((2, len(times), len(self.shares))), self.basis.centres.shape[1]
        for group, of_group in enumerate(conditions):
            own, spacing = self.drivers.group == group, self.basis.spacing(group)
            for some in np.array_split(np.arange(len(times)), 1 + len(times) // _STEPS_AT_ONCE):
                functions = self.basis(group, of_group[some])
                apart = (1 - functions[:, :centres].max(axis=1, keepdims=True)) / spacing
                out[0][np.ix_(some, own)] = self.weighted(functions, times[some], own)
                out[1][np.ix_(some, own)] = np.maximum(apart, 1) ** 1.5
        return out

    def weighted(self, functions: Floats, times: Floats, sites: Bools) -> Floats:
        """The response of some of the `sites`, from their `functions` at these `times`."""
        return np.asarray(functions @ self.weights[:, sites])
