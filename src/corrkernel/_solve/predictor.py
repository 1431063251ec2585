"""From a spectrum and tuned settings to estimates of signals, in the units of the archive."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._prior.kernel import FactorKernel, Kernel
from corrkernel._prior.localised import LocalisedKernel, Settings, Sites
from corrkernel._prior.prior_draws import localised_draws
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.low_rank import solve_factor
from corrkernel._solve.patches import Reach
from corrkernel._solve.posterior import Posterior, Problem, solve_alone, solve_series
from corrkernel._solve.tiling import Tiling


@dataclass(frozen=True, eq=False)
class Task:
    """Signals to estimate, in time order. Arrays are (signals, sites)."""

    values: Floats  # read where `seen`; a trial also keeps its answers here
    seen: Bools
    wanted: Bools
    times: Floats | None = None  # in steps
    noise: Floats | None = None  # variance of each observation, beyond the kernel's own

    @property
    def cells(self) -> int:
        """How many cells are observed."""
        return int(np.count_nonzero(self.seen))

    @property
    def shares_pattern(self) -> bool:
        """Whether every signal has the same cells seen and wanted."""
        return bool((self.seen == self.seen[0]).all() and (self.wanted == self.wanted[0]).all())

    def rows(self, signals: Ints) -> Self:
        """The task for some of the signals."""
        parts = (self.values, self.seen, self.wanted, self.times, self.noise)
        return type(self)(*(None if part is None else part[signals] for part in parts))  # type: ignore[arg-type]

    def focused(self, signals: Ints, reach: Reach) -> tuple[Self, Ints]:
        """The task of estimating `signals` alone, and the rows that this takes."""
        informative = np.flatnonzero(self.seen.any(axis=1))
        rows = signals
        if reach.window:
            first, last = np.searchsorted(informative, [signals, signals + 1])
            spans = zip(np.maximum(0, first - reach.window), last + reach.window, strict=True)
            rows = np.unique(np.concatenate([signals, *(informative[a:b] for a, b in spans)]))
        part = self if len(rows) == len(self.seen) else self.rows(rows)
        return replace(part, wanted=part.wanted & np.isin(rows, signals)[:, None]), rows


class Estimate(NamedTuple):
    """The posterior at a task's wanted cells, as flat arrays in C order."""

    mean: Floats
    variance: Floats  # at an unseen cell it includes the noise γ that a reading there would have
    prior: Floats  # the variance with no observations
    misfit: Floats

    def at(self, cells: Bools) -> "Estimate":
        """Some of the estimates."""
        return Estimate(*(part[cells] for part in self))


class Predictor(ABC):
    """A way to turn any spectrum of the archive into a kernel, and to solve with it."""

    reach: Reach

    @abstractmethod
    def kernel(self, spectrum: Spectrum) -> Kernel:
        """The kernel as users see it."""

    @abstractmethod
    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        """The kernel of the signal, and the noise variance γ at each site."""

    @abstractmethod
    def solve(
        self, kernel: Kernel, problem: Problem, times: Floats | None, label: str
    ) -> Posterior:
        """The posterior under the signal's kernel."""

    @abstractmethod
    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        """One draw of all the task's signals from the prior, without noise."""

    def estimate(self, spectrum: Spectrum, task: Task, label: str = "") -> Estimate:
        """The posterior at the wanted cells."""
        kernel, nugget = self.split(spectrum)
        problem = _problem(task, (task.values - spectrum.mean)[None], nugget)
        posterior = self.solve(kernel, problem, task.times, label)
        wanted = task.wanted
        site = np.nonzero(wanted)[1]
        return Estimate(
            posterior.mean[0][wanted] + spectrum.mean[site],
            posterior.variance[wanted] + nugget[site] * ~task.seen[wanted],
            (kernel.diagonal() + nugget)[site],
            posterior.misfit[wanted],
        )

    def errors(
        self, spectrum: Spectrum, task: Task, count: int, rng: np.random.Generator
    ) -> Floats:
        """Draws of the estimate's error, (count, wanted cells), by Matheron's rule.

        The error of estimating a draw from the prior, seen through the task's own gaps and
        noise, is a draw of the error of estimating the signal.
        """
        kernel, nugget = self.split(spectrum)
        truth = np.stack([self.draw(kernel, task, rng) for _ in range(count)])
        problem = _problem(task, truth, nugget)
        noise = rng.standard_normal(truth.shape) * np.sqrt(
            np.where(task.seen, problem.noise, nugget)
        )
        posterior = self.solve(kernel, replace(problem, values=truth + noise), task.times, "")
        return np.asarray((truth + noise * ~task.seen - posterior.mean)[:, task.wanted])


def _problem(task: Task, anomalies: Floats, nugget: Floats) -> Problem:
    noise = nugget if task.noise is None else nugget + task.noise
    return Problem(anomalies, task.seen, task.wanted, np.broadcast_to(noise, task.seen.shape))


@dataclass(frozen=True, eq=False)
class LocalisedPredictor(Predictor):
    """The default kernel. With a window in its reach it needs the signals' times."""

    sites: Sites
    settings: Settings
    reach: Reach

    @cached_property
    def tiling(self) -> Tiling:
        """Tiles that are about round in the kernel's own metric."""
        # Rounded, or the last bits of the settings would choose among equidistant neighbours.
        stretch = np.round(3 * (self.settings.stretch - self.settings.stretch[0])) / 3
        positions = self.sites.stretched(replace(self.settings, stretch=stretch))
        return Tiling.build(positions, self.reach.tile)

    def kernel(self, spectrum: Spectrum) -> LocalisedKernel:
        return LocalisedKernel.build(spectrum, self.sites, self.settings)

    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        kernel = self.kernel(spectrum)
        return kernel.noiseless(), kernel.nugget

    def solve(
        self, kernel: Kernel, problem: Problem, times: Floats | None, label: str
    ) -> Posterior:
        if not self.reach.window:
            return solve_alone(kernel, problem, self.tiling, self.reach, label)
        assert isinstance(kernel, LocalisedKernel) and times is not None
        return solve_series(kernel, problem, times, self.tiling, self.reach, label)

    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        assert isinstance(kernel, LocalisedKernel)
        return localised_draws(
            kernel, len(task.seen), task.times if self.reach.window else None, rng
        )


@dataclass(frozen=True, eq=False)
class CorrelationPredictor(Predictor):
    """The paper's R_d, with the γ of eq. 10. Its solves are always exact."""

    d: float
    gamma: float
    reach: Reach = Reach()  # noqa: RUF009  (frozen)

    def kernel(self, spectrum: Spectrum) -> Kernel:
        return spectrum.kernel(self.d)

    def split(self, spectrum: Spectrum) -> tuple[Kernel, Floats]:
        # R_d is not in the data's units, as noise and error bars are. One factor on it and on γ
        # brings it there, and changes no estimate.
        eigenvalues = spectrum.eigenvalues
        unit = eigenvalues.sum() / (eigenvalues**self.d).sum() if spectrum.rank else 1.0
        kernel = FactorKernel(spectrum.basis * np.sqrt(unit * eigenvalues**self.d))
        return kernel, np.full(len(spectrum.mean), unit * self.gamma)

    def solve(
        self, kernel: Kernel, problem: Problem, times: Floats | None, label: str
    ) -> Posterior:
        assert isinstance(kernel, FactorKernel)
        return solve_factor(kernel.factor, problem, label)

    def draw(self, kernel: Kernel, task: Task, rng: np.random.Generator) -> Floats:
        assert isinstance(kernel, FactorKernel)
        return rng.standard_normal((len(task.seen), kernel.factor.shape[1])) @ kernel.factor.T
