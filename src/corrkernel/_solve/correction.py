"""A learned correction on top of the Gaussian estimate.

A Gaussian is linear in its observations and the same at every level. Trees, which see the
estimate and its surroundings, add what is neither: a response to drivers that saturates, or a
station that has drifted from its peers. Other trees tell how hard each cell is to estimate: a flux
scatters more at noon than at night, and one sensor more than the next.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites
from corrkernel._solve.forest import Forest, predict
from corrkernel._solve.predictor import WrappingPredictor
from corrkernel._solve.surroundings import Surroundings, features
from corrkernel._solve.task import Estimate, Task


class Inputs(NamedTuple):
    """The wanted cells of a task, as the forests take them."""

    found: Estimate  # the Gaussian one
    rows: Floats  # of features
    unit: Floats  # in which the forest gives the error
    remoteness: Floats  # rises to one as the time to the site's own readings nears the reach


@dataclass(frozen=True, eq=False)
class CorrectedPredictor(WrappingPredictor):
    """A predictor of series, plus what a forest expects its error to be."""

    around: Surroundings
    traits: Floats  # (sites, traits): features that belong to a site
    forest: Forest
    hardness: Forest  # of the logarithm of the size of the error that is left, about its mean
    remote_trust: float  # how far both count at remote cells. Few examples may have been such
    extra: Floats  # (sites,): the variance that seldom seen sites were given after it had learned

    @property
    def window(self) -> int:
        return max(self.gaussian.window, self.around.reach)

    def on(self, sites: Sites) -> Self:
        """The same predictor on its sites in another order. Its own is the canonical one."""
        old, order, moved = self.around, sites.ranks, np.append(sites.ranks.argsort(), -1)
        around = old._replace(
            spread=old.spread[order],
            peers=moved[old.peers[order]],
            correlations=old.correlations[order],
            weights=old.weights[order],
            companions=moved[old.companions[order]],
        )
        traits = self.traits[sites.ranks]
        gaussian = self.gaussian.on(sites)
        return replace(self, gaussian=gaussian, around=around, traits=traits, extra=sites.extra)

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        return self.before_and_after(moments, task, label)[1]

    def before_and_after(
        self, moments: Moments, task: Task, label: str = ""
    ) -> tuple[Estimate, Estimate]:
        """The Gaussian estimate and the corrected one, for the work of the latter alone."""
        found, rows, unit, remoteness = self.inputs(moments, task, label)
        trust = (1 - remoteness * (1 - self.remote_trust)) * ~task.seen[task.wanted]
        mean = found.mean + trust * unit * predict(self.forest, rows)
        hardness = found.hardness * np.exp(trust * predict(self.hardness, rows))
        return found, found._replace(mean=mean, hardness=hardness)

    def inputs(self, moments: Moments, task: Task, label: str = "") -> Inputs:
        """What the forests need to know of the wanted cells."""
        near, _ = task.focused(np.flatnonzero(task.wanted.any(axis=1)), self.gaussian.reach)
        found, spread = self.gaussian.estimate(moments, near, label), self.around.spread
        assert task.times is not None
        steps, sites = cells_of(task.wanted)
        values, mean = np.where(task.precise(spread), task.values, np.nan), moments.mean(task.times)
        rows, lag = features(self.around, values, mean, task.times, (steps, sites), found.mean)
        # Near its readings less than all of a site's extra variance is left. Taking all of it off
        # then weakens the correction, which is safer than to magnify it.
        std = np.sqrt(np.maximum(found.variance - self.extra_share * self.extra[sites], 0))
        rows = np.column_stack([rows, std / spread[sites], found.misfit, self.traits[sites]])
        remoteness = np.interp(lag / self.around.reach, [0.75, 1], [0, 1])
        return Inputs(found, rows, std * found.misfit**0.3, remoteness)
