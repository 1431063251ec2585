"""A weighted mean of two predictors' estimates, which errs less than either where they differ."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._prior.directions import wrapped
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.predictor import Predictor, WrappingPredictor
from corrkernel._solve.task import Estimate, Task


@dataclass(frozen=True, eq=False)
class BlendedPredictor(WrappingPredictor):
    """The `gaussian` predictor, with a `share` of another's estimate."""

    other: Predictor
    share: float

    @property
    def window(self) -> int:
        return max(self.gaussian.window, self.other.window)

    @property
    def reach(self) -> int:
        return max(self.gaussian.reach, self.other.reach)

    @property
    def uses_spectrum(self) -> bool:
        return self.gaussian.uses_spectrum or self.other.uses_spectrum

    @property
    def extra_share(self) -> float:
        return (1 - self.share) * self.gaussian.extra_share + self.share * self.other.extra_share

    def causal(self) -> Self:
        return replace(self, gaussian=self.gaussian.causal(), other=self.other.causal())

    def on(self, sites: Sites) -> Self:
        return replace(self, gaussian=self.gaussian.on(sites), other=self.other.on(sites))

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        first, second = (
            each.estimate(moments, task, label) for each in (self.gaussian, self.other)
        )
        if task.circles:
            turns = task.circles.turns[cells_of(task.wanted)[1]]
            second = second._replace(mean=first.mean + wrapped(second.mean - first.mean, turns))
        return Estimate._make(a + self.share * (b - a) for a, b in zip(first, second, strict=True))

    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        """Independent draws, mixed so that their variances mix as the estimates' do."""
        first, second = (
            each.errors(spectrum, task, count, rng) for each in (self.gaussian, self.other)
        )
        return np.asarray(np.sqrt(1 - self.share) * first + np.sqrt(self.share) * second)
