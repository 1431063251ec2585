"""A learned correction on top of the Gaussian estimate.

A Gaussian is linear in its observations and the same at every level. Trees, which see the
estimate and its surroundings, add what is neither: a response to drivers that saturates, or a
station that has drifted from its peers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites
from corrkernel._solve.forest import Forest, predict
from corrkernel._solve.predictor import WrappingPredictor
from corrkernel._solve.surroundings import Surroundings, features
from corrkernel._solve.task import Estimate, Task


@dataclass(frozen=True, eq=False)
class CorrectedPredictor(WrappingPredictor):
    """A predictor of series, plus what a forest expects its error to be."""

    around: Surroundings
    traits: Floats  # (sites, traits): features that belong to a site
    forest: Forest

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
        return type(self)(self.gaussian.on(sites), around, self.traits[sites.ranks], self.forest)

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        return self.before_and_after(moments, task, label)[1]

    def before_and_after(
        self, moments: Moments, task: Task, label: str = ""
    ) -> tuple[Estimate, Estimate]:
        """The Gaussian estimate and the corrected one, for the work of the latter alone."""
        found, rows, scale = self.inputs(moments, task, label)
        change = scale * predict(self.forest, rows) * ~task.seen[task.wanted]
        return found, found._replace(mean=found.mean + change)

    def inputs(
        self, moments: Moments, task: Task, label: str = ""
    ) -> tuple[Estimate, Floats, Floats]:
        """The Gaussian estimate, the forest's features, and the unit in which it gives errors."""
        near, _ = task.focused(np.flatnonzero(task.wanted.any(axis=1)), self.gaussian.reach)
        found, spread = self.gaussian.estimate(moments, near, label), self.around.spread
        assert task.times is not None
        steps, sites = cells_of(task.wanted)
        values, mean = np.where(task.precise(spread), task.values, np.nan), moments.mean(task.times)
        seen_around = features(self.around, values, mean, task.times, (steps, sites), found.mean)
        std = np.sqrt(found.variance)
        rows = np.column_stack([seen_around, std / spread[sites], found.misfit, self.traits[sites]])
        return found, rows, std * found.misfit**0.3
