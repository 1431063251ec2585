"""How each kind of archive yields a spectrum, and folds that are held out from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._learn import em
from corrkernel._learn.first_fill import additive_fill, low_rank_fill
from corrkernel._learn.scales import site_scales
from corrkernel._learn.trials import (
    OWN_GAPS,
    Fold,
    Trial,
    emptied,
    hide_like_gaps,
    make_probes,
    pierced,
    synthetic_trials,
    thinned,
)
from corrkernel._learn.tuning import Effort, first_guess, tune
from corrkernel._learn.unseen import borrow
from corrkernel._prior.localised import Settings, Sites
from corrkernel._prior.spectrum import Spectrum, from_covariance, from_gram, from_signals
from corrkernel._prior.taper import distances
from corrkernel._solve.patches import FEW_SITES, Reach
from corrkernel._solve.predictor import LocalisedPredictor, Task

MOST_FOLDS = 60  # groups of signals that are each filled under a spectrum of the others
_TRIAL_FOLDS = 18  # fewer will do where only a sample of each is scored
_TRIAL_CELLS = 2**19  # but a fold's trials hold many copies of its signals
EM_SITES = 600
_REFILLS = [Reach(neighbours=count, exact=0, spread=False) for count in (40, 100)]


class Archive(ABC):
    """An archive, ready to tune on. Every one of its sites has been seen."""

    task: Task
    rank: int | None
    spectrum: Spectrum
    sites: Sites
    scales: Floats  # see `site_scales`
    settings: Settings  # the best so far
    effort: Effort
    neighbours = 160  # in each probe

    def _start(self, task: Task, positions: Floats, groups: Ints, variance: float) -> None:
        self.task = task
        self.sites = Sites(positions, groups, variance, np.zeros(len(positions)))
        self.settings = first_guess(self.sites)

    @abstractmethod
    def folds(self, reach: Reach, seed: int = 0) -> Sequence[Fold]:
        """Trials for a predictor of this reach."""

    @abstractmethod
    def finish(self) -> tuple[Spectrum, Floats | None]:
        """The spectrum of all the data, and the filled signals if it was made from them."""

    def unscored(self) -> Task:
        """The archive less the cells that its trials in time will ask for."""
        return self.task

    def tune(self) -> None:
        """Improve `settings` for lone signals."""
        self.settings = self.tuned(Reach(64, self.neighbours), self.effort, "Tuning the kernel")

    def tuned(self, reach: Reach, effort: Effort, label: str) -> Settings:
        """Better settings for a predictor of this reach."""
        predictor = LocalisedPredictor(self.sites, self.settings, reach)
        probes = make_probes(predictor, self.folds(reach), effort.probes, self.scales)
        return tune(self.settings, self.sites, probes, effort, self.task.cells, label)


def open_archive(task: Task, positions: Floats, groups: Ints, rank: int | None) -> Archive:
    """The way of learning that suits the archive's shape and gaps."""
    count, sites = task.seen.shape
    if task.seen.all():
        return CompleteArchive(task, positions, groups, rank)
    many = sites <= EM_SITES and count >= max(1.5 * sites, 30)
    return (ManySignals if many else FewSignals)(task, positions, groups, rank)


def fold_rows(count: int, most: int = MOST_FOLDS) -> list[Ints]:
    """Groups of signals to leave out in turn. They interleave, so that neighbours stay in."""
    groups = min(count, most)
    return [np.arange(first, count, groups) for first in range(groups)]


def _leave_out(spectrum: Spectrum, scores: Floats, rows: Ints, rank: int | None) -> Spectrum:
    return spectrum.without(scores[rows], len(scores)).truncated(rank)


def exact_spectrum(signals: Floats) -> Spectrum:
    """From the SVD or, if that would take long, from the Gram matrix."""
    count, sites = signals.shape
    return (from_gram if count * sites * min(count, sites) > 2e10 else from_signals)(signals)


class CompleteArchive(Archive):
    """No gaps: whole stretches of signals are held out, under gaps of many kinds."""

    def __init__(self, task: Task, positions: Floats, groups: Ints, rank: int | None) -> None:
        self.rank, self.spectrum = rank, exact_spectrum(task.values)
        self.scales = scales = site_scales(task.values, task.seen)
        self._start(task, positions, groups, _variance(self.spectrum.variance, scales, task))
        count = len(task.values)
        self._stretches = np.array_split(np.arange(count), min(count, 5 if count > 100 else 8))
        scores = self.spectrum.scores(task.values)
        self._spectra = [
            partial(_leave_out, self.spectrum, scores, r, rank) for r in self._stretches
        ]
        self._length = int(np.clip(2**21 // len(positions), 4, 40))  # signals in one trial
        self.effort = Effort(300, 140) if len(positions) > 300 else Effort(900, 400)

    def folds(self, reach: Reach, seed: int = 0) -> list[Fold]:
        sites, task = len(self.sites.positions), self.task
        length = self._length

        def trials(rows: Ints) -> list[Trial]:
            if reach.window:
                rows = rows[: length if sites <= FEW_SITES else min(length, 10)]
            else:
                rows = rows[np.linspace(0, len(rows) - 1, min(length, len(rows))).astype(int)]
            times = task.times[rows] if reach.window and task.times is not None else None
            repeats = 1 if reach.window else int(np.clip(3000 // sites, 1, 12))
            rng = np.random.default_rng([seed, rows[0]])
            found = synthetic_trials(task.values[rows], self.sites.positions, times, repeats, rng)
            return [*found, emptied(found[-1])] if reach.window else found

        pairs = zip(self._spectra, self._stretches, strict=True)
        return [Fold(spectrum, partial(trials, rows)) for spectrum, rows in pairs]

    def unscored(self) -> Task:
        kept = [rows[self._length :] for rows in self._stretches]
        return self.task.rows(np.concatenate(kept))

    def finish(self) -> tuple[Spectrum, None]:
        return self.spectrum, None


class GappyArchive(Archive):
    """Cells in the shapes of the real gaps are hidden from all learning until `finish`."""

    def _hide(self, task: Task, positions: Floats) -> Task:
        self.seen = task.seen
        hidden, self._gaps = hide_like_gaps(task.seen, positions)
        return replace(task, seen=task.seen & ~hidden, wanted=hidden)

    def _trials(self, task: Task, reach: Reach) -> list[Trial]:
        own = Trial(task, OWN_GAPS)
        more = [emptied(own)] if reach.window else [thinned(own, 0.2), thinned(own, 0.03)]
        return [own, pierced(own, 0.1), *more]


class FewSignals(GappyArchive):
    """Each signal is refilled under the kernel of the others.

    A signal inside its own kernel would only confirm its first guess.
    """

    neighbours = 120

    def __init__(self, task: Task, positions: Floats, groups: Ints, rank: int | None) -> None:
        task = self._hide(task, positions)
        # A few signals cannot pin down every setting, and free ones drift after the first fill.
        pull = 1.5 / len(task.seen) ** 2
        self.rank, self.effort = rank, Effort(144, 24, pull=pull)
        self.scales = scales = site_scales(task.values, task.seen)
        first = low_rank_fill(task.values / scales, task.seen, task.wanted)
        self._set(borrow(first, task.seen, _places(positions, groups)) * scales)
        del first
        self._start(task, positions, groups, _variance(self.spectrum.variance, scales, task))
        gaps = replace(task, wanted=~task.seen)
        for reach in _REFILLS:
            self.tune()
            predictor = LocalisedPredictor(self.sites, self.settings, reach)
            refill = partial(self._refill, predictor, gaps)
            for _ in thread_map(refill, fold_rows(len(task.seen)), "Learning from gaps"):
                pass
            self._set(self.filled)
        self.effort = Effort(240, 40, 0.12, pull)

    def _set(self, filled: Floats) -> None:
        self.filled, self.spectrum = filled, from_gram(filled)
        self._without = partial(
            _leave_out, self.spectrum, self.spectrum.scores(filled), rank=self.rank
        )

    def _refill(self, predictor: LocalisedPredictor, gaps: Task, rows: Ints) -> None:
        part = gaps.rows(rows)
        if part.wanted.any():
            row, site = np.nonzero(part.wanted)
            self.filled[rows[row], site] = predictor.estimate(self._without(rows), part).mean

    def folds(self, reach: Reach, seed: int = 0) -> list[Fold]:
        def trials(rows: Ints) -> list[Trial]:
            task, taken = self.task.focused(rows, reach)
            seen = task.seen & ~(self._gaps[taken] & np.isin(taken, rows)[:, None])
            times = task.times if reach.window else None
            return self._trials(replace(task, seen=seen, times=times), reach)

        tested = np.count_nonzero(self.task.wanted, axis=1) > 0
        most = int(np.clip(self.task.seen.size // _TRIAL_CELLS, _TRIAL_FOLDS, MOST_FOLDS))
        return [
            Fold(partial(self._without, rows), partial(trials, rows[tested[rows]]))
            for rows in fold_rows(len(tested), most)
            if tested[rows].any()
        ]

    def finish(self) -> tuple[Spectrum, Floats]:
        del self.spectrum, self._without  # as large as the archive, and about to be replaced
        np.copyto(self.filled, self.task.values, where=self.seen)
        return exact_spectrum(self.filled), self.filled


class ManySignals(GappyArchive):
    """EM for the mean and covariance, in which no one signal has much weight."""

    def __init__(self, task: Task, positions: Floats, groups: Ints, rank: int | None) -> None:
        task = self._hide(task, positions)
        self.rank, self.effort = rank, Effort(900, 100)
        self.scales = site_scales(task.values, task.seen)
        self._values = values = task.values / self.scales  # EM has one ridge for all sites
        filled = borrow(additive_fill(values, task.seen), task.seen, _places(positions, groups))
        mean, covariance = filled.mean(axis=0), np.atleast_2d(np.cov(filled.T))
        variance = _variance(covariance.diagonal() * self.scales**2, self.scales, task)
        self._start(task, positions, groups, variance)
        errors = (filled - values)[task.wanted]
        unexplained = max(float(np.sum(errors**2)) / max(1, len(errors)), 1e-6 * variance)
        # Pairs of sites never seen together keep what they start with: correlation by distance.
        apart = distances(self.sites.stretched(self.settings))
        covariance += unexplained / 2 * np.exp(-apart / (np.median(apart) or 1.0))
        self._moments = mean, covariance
        # The ridge follows the held-out error down, so that clean data are fitted closely.
        for _ in range(4):
            self._ridge = 0.2 * unexplained
            self._moments = em.iterate(values, task.seen, *self._moments, self._ridge, 6)
            unexplained = max(min(unexplained, self._held_out_error()), 1e-8 * variance)
        self.spectrum = self._spectrum(*self._moments).truncated(rank)

    def _spectrum(self, mean: Floats, covariance: Floats) -> Spectrum:
        scales = self.scales
        return from_covariance(mean * scales, covariance * np.outer(scales, scales))

    def _held_out_error(self) -> float:
        mean, covariance = self._moments
        task, errors = self.task, [np.zeros(1)]
        rows = np.flatnonzero(task.wanted.any(axis=1))
        for row in rows[:: 1 + len(rows) // 100]:
            seen, wanted, anomaly = task.seen[row], task.wanted[row], self._values[row] - mean
            inner = covariance[np.ix_(seen, seen)] + self._ridge * np.eye(seen.sum())
            guess = covariance[np.ix_(wanted, seen)] @ np.linalg.solve(inner, anomaly[seen])
            errors.append(guess - anomaly[wanted])
        return float(np.mean(np.concatenate(errors) ** 2))

    def folds(self, reach: Reach, seed: int = 0) -> list[Fold]:
        return [Fold(lambda: self.spectrum, partial(self._trials, self.task, reach))]

    def finish(self) -> tuple[Spectrum, None]:
        moments = em.iterate(self._values, self.seen, *self._moments, self._ridge, 6)
        return self._spectrum(*moments), None


def _places(positions: Floats, groups: Ints) -> Floats:
    """Positions in the metric that tuning starts from."""
    sites = Sites(positions, groups, 1.0, np.zeros(len(positions)))
    return sites.stretched(first_guess(sites))


def _variance(variances: Floats, scales: Floats, task: Task) -> float:
    """The mean variance of the usual sites. A first fill can be flat where the data are not."""
    usual = task.values[task.seen & (scales == 1)]
    return max(
        float(np.mean(variances / scales**2)), 1e-8 * float(usual.var() if usual.size else 0)
    )
