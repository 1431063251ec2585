"""From an archive's moments to estimates of signals: one protocol, and a solver for each kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._prior.draws import draw
from corrkernel._prior.kernel import FactorKernel, Kernel, NoisyKernel
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.terms import SumKernel
from corrkernel._solve.exact import solve_exactly
from corrkernel._solve.local import solve_locally
from corrkernel._solve.low_rank import solve_factor
from corrkernel._solve.patches import Neighbourhood
from corrkernel._solve.task import Estimate, Posterior, Problem, Task, emptiness
from corrkernel._solve.tiling import Tiling


class Predictor(ABC):
    """A way to estimate signals, and to draw the errors, under any moments of the archive."""

    @property
    def window(self) -> int:
        """The steps on either side that inform a step."""
        return 0

    @property
    def reach(self) -> int:
        """The steps on either side that a step's estimate can depend on."""
        return self.window

    @property
    def uses_spectrum(self) -> bool:
        """Whether a signal that the spectrum was made from would give itself away."""
        return True

    @property
    def extra_share(self) -> float:
        """How much of the extra variance of seldom seen sites its own variances include."""
        return 0.0

    def causal(self) -> "Predictor":
        """The same predictor, blind to later steps."""
        return self

    def on(self, sites: Sites) -> Self:
        """The same predictor on other sites."""
        return self

    def unexplained(self, extra: Floats, found: Estimate) -> Floats:
        """How much is left, at cells so estimated, of the `extra` variance of seldom seen sites."""
        return extra

    @abstractmethod
    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        """The posterior at the wanted cells."""

    @abstractmethod
    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        """Draws of the estimate's error: (count, wanted cells)."""


class GaussianPredictor(Predictor):
    """A predictor that turns the spectrum into a kernel, and solves with it."""

    def kernel(self, spectrum: Spectrum) -> Kernel:
        """The kernel as users see it."""
        return NoisyKernel(*self.split(spectrum))

    @abstractmethod
    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        """The kernel of the signal, and the nugget at each site."""

    @abstractmethod
    def solve(self, kernel: Kernel, problem: Problem, label: str = "") -> Posterior:
        """The posterior under the signal's kernel."""

    @abstractmethod
    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        """One draw of all the task's signals from the prior, without noise."""

    def estimate(self, moments: Moments, task: Task, label: str = "") -> Estimate:
        (kernel, nugget), wanted = self.split(moments.spectrum), task.wanted
        posterior = self.solve(kernel, _problem(task, task.anomalies(moments), nugget), label)
        step, site = cells_of(wanted)
        usual = np.broadcast_to(moments.mean(task.times), wanted.shape)[wanted]
        mean = usual + posterior.mean[0][wanted]
        variance = posterior.variance[wanted] + nugget[site] * ~task.seen[wanted]
        if task.circles:
            both, spread = posterior.mean[:, wanted], moments.spectrum.variance[site]
            mean, factor = task.circles.at(site).angles(both, usual, spread)
            variance *= factor
        empty = emptiness(task.seen.mean(axis=1))
        prior = (kernel.diagonal() + nugget)[site]
        hardness = np.broadcast_to(1.0, mean.shape)
        return Estimate(mean, variance, prior, posterior.misfit[wanted], empty[step], hardness)

    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        """By Matheron's rule.

        The error of estimating a draw from the prior, seen through the task's own gaps and
        noise, is a draw of the error of estimating the signal.
        """
        kernel, nugget = self.split(spectrum)
        truth = np.stack([self.draw(kernel, task, rng) for _ in range(count)])
        problem = _problem(task, truth, nugget)
        noise = rng.standard_normal(truth.shape) * np.sqrt(
            np.where(task.seen, problem.noise, nugget)
        )
        posterior = self.solve(kernel, replace(problem, values=truth + noise, drawn=True))
        return np.asarray((truth + noise * ~task.seen - posterior.mean)[:, task.wanted])


@dataclass(frozen=True, eq=False)
class WrappingPredictor(Predictor):
    """A predictor that changes the estimates of another, and has that one's errors."""

    gaussian: Predictor

    @property
    def reach(self) -> int:
        return max(self.window, self.gaussian.reach)

    @property
    def uses_spectrum(self) -> bool:
        return self.gaussian.uses_spectrum

    @property
    def extra_share(self) -> float:
        return self.gaussian.extra_share

    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        return self.gaussian.errors(spectrum, task, count, rng)


def nested(predictor: Predictor) -> list[Predictor]:
    """A predictor and those that it wraps, from the outermost in."""
    inner = nested(predictor.gaussian) if isinstance(predictor, WrappingPredictor) else []
    return [predictor, *inner]


def _problem(task: Task, anomalies: Floats, nugget: Floats) -> Problem:
    noise = np.broadcast_to(nugget if task.noise is None else nugget + task.noise, task.seen.shape)
    return Problem(anomalies, task.seen, task.wanted, noise, task.times, steps=task.steps)


@dataclass(frozen=True, eq=False)
class LocalisedPredictor(GaussianPredictor):
    """The default kernel. With a window in its neighbourhood it needs the signals' times."""

    sites: Sites
    parameters: KernelParameters
    neighbourhood: Neighbourhood

    @cached_property
    def tiling(self) -> Tiling:
        """Tiles that are about round in the kernel's own metric."""
        # Rounded, or the last bits of the parameters would choose among equidistant neighbours.
        anisotropy = self.parameters.anisotropy
        positions = self.sites.stretched(np.round(3 * (anisotropy - anisotropy[0])) / 3)
        return Tiling.build(self.sites, positions, self.neighbourhood.tile)

    @property
    def window(self) -> int:
        return self.neighbourhood.window

    @property
    def reach(self) -> int:
        """The window lies around the whole run of steps that a patch fills."""
        return self.window + self.neighbourhood.run - 1

    @property
    def extra_share(self) -> float:
        return 1.0

    def causal(self) -> Self:
        return replace(self, neighbourhood=replace(self.neighbourhood, causal=True, run=1))

    def on(self, sites: Sites) -> Self:
        return replace(self, sites=sites)

    def split(self, spectrum: Spectrum) -> tuple[SumKernel, Floats]:
        return self.parameters.kernel(spectrum, self.sites)

    def solve(self, kernel: Kernel, problem: Problem, label: str = "") -> Posterior:
        """Lone signals with few observations are solved exactly, and all others by patches."""
        assert isinstance(kernel, SumKernel)
        out, counts = Posterior.zeros(*problem.values.shape), problem.seen.sum(axis=1)
        groups = list(np.arange(len(counts))[:, None])
        if not self.window:
            groups, most = problem.patterns(), self.neighbourhood.exact
            solve_exactly(kernel, problem, [g for g in groups if counts[g[0]] <= most], out, label)
            groups = [rows for rows in groups if counts[rows[0]] > most]
        if groups:
            solve_locally(kernel, problem, groups, self.tiling, self.neighbourhood, out, label)
        return out

    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        assert isinstance(kernel, SumKernel)
        return draw(kernel, len(task.seen), task.times if self.window else None, rng)


@dataclass(frozen=True, eq=False)
class CorrelationPredictor(GaussianPredictor):
    """The paper's R_d, with the γ of eq. 10. Its solves are always exact."""

    d: float
    gamma: float

    def kernel(self, spectrum: Spectrum) -> Kernel:
        return spectrum.kernel(self.d)

    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        # R_d is not in the data's units, as noise and error bars are. One factor on it and on γ
        # brings it there, and changes no estimate.
        eigenvalues = spectrum.eigenvalues
        unit = eigenvalues.sum() / (eigenvalues**self.d).sum() if spectrum.rank else 1.0
        kernel = FactorKernel(spectrum.basis * np.sqrt(unit * eigenvalues**self.d))
        return kernel, np.full(kernel.size, unit * self.gamma)

    def solve(self, kernel: Kernel, problem: Problem, label: str = "") -> Posterior:
        assert isinstance(kernel, FactorKernel)
        return solve_factor(kernel, problem, label)

    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        assert isinstance(kernel, FactorKernel)
        return rng.standard_normal((len(task.seen), kernel.factor.shape[1])) @ kernel.factor.T
