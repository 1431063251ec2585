"""An archive while it is learned: its gaps filled so far, its moments, and its trials.

There is one way for every archive. A complete one has nothing to refill, and its trials are all
synthetic; the more gaps it has, the more of them copy those gaps.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._base.progress import track
from corrkernel._learn import policy
from corrkernel._learn.first_fill import first_fill
from corrkernel._learn.scales import site_scales
from corrkernel._learn.splits import Split
from corrkernel._learn.trials import OWN_GAPS, Trial, TrialSet, own_gap_trials, synthetic_trials
from corrkernel._learn.unseen import borrow
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._solve.members import Folds
from corrkernel._solve.predictor import LocalisedPredictor, Predictor
from corrkernel._solve.task import Task

_WAVES = 4  # of a refill


class Archive:
    """Signals in time order, on sites in the canonical order that have all been seen."""

    def __init__(
        self,
        values: Floats,
        times: Floats | None,
        positions: Floats,
        groups: Ints,
        rank: int | None,
    ) -> None:
        self.observed = observed = np.isfinite(values)
        self.rank, self.own_share = rank, policy.own_gap_share(1 - float(observed.mean()))
        sites = Sites.in_order(positions, groups, 1.0)
        self.places = sites.stretched(KernelParameters.first_guess(sites).anisotropy)
        cells = self.own_share * policy.hidden_cells(
            len(values), len(positions), int(observed.sum())
        )
        self.split = Split.of(observed, self.places, cells)
        hidden = self.split.hidden > 0
        self.task = Task(values, observed & ~hidden, hidden, times)
        self.scales = scales = site_scales(values, self.task.seen)
        self.filled = values if observed.all() else self._first_fill()
        self.folds = self._folds(Moments.by_gram(self.filled))
        # A first fill can be flat where the data are not.
        floor = 1e-8 * float(np.var(values / scales, where=observed))
        variance = float(np.mean(self.folds.moments.spectrum.variance / scales**2))
        self.sites = replace(sites, variance=max(variance, floor))
        self.guess = KernelParameters.first_guess(self.sites, policy.trust(len(values)))

    def _first_fill(self) -> Floats:
        values, seen = self.task.values / self.scales, self.task.seen
        rank = policy.first_rank(len(seen), len(self.places), int(seen.sum()))
        return borrow(first_fill(values, seen, rank), seen, self.places, rank) * self.scales

    def _folds(self, moments: Moments) -> Folds:
        count, sites = self.filled.shape
        return Folds(moments, count, moments.scores(self.filled), policy.folds(count, sites))

    def refill(self, predictor: Predictor) -> None:
        """Fill each signal's gaps again under the kernel of the others.

        A signal inside its own kernel would only confirm its first guess. The signals go in waves,
        each of which learns from those before it.
        """
        gaps = replace(self.task, wanted=~self.task.seen)

        def refill(fold: int) -> None:
            part, rows = gaps.focused(np.flatnonzero(self.folds.fold == fold), predictor.window)
            row, site = np.nonzero(part.wanted)
            self.filled[rows[row], site] = predictor.estimate(
                self.folds.without(fold, self.rank), part
            ).mean

        gappy = np.unique(self.folds.fold[gaps.wanted.any(axis=1)]).tolist()
        waves = min(_WAVES, -(-len(gappy) // 2))
        for wave in track(range(waves), "Learning from gaps", waves):
            list(thread_map(refill, gappy[wave::waves]))
            self.folds = self._folds(Moments.by_gram(self.filled))

    def trials(self, window: int = 0, leave_out: bool = True) -> list[TrialSet]:
        """The trials for a predictor with this window.

        One that does not use the spectrum has no need to `leave_out` signals from it.
        """
        own = self._own_gap_sets(window, leave_out)
        share = self.own_share if own else 0.0
        synthetic = self._synthetic_sets(window) if share < 1 else []
        return [
            TrialSet(moments, trials, weight / len(kind))
            for kind, weight in ((synthetic, 1 - share), (own, share))
            for moments, trials, _ in kind
        ]

    def _own_gap_sets(self, window: int, leave_out: bool) -> list[TrialSet]:
        tested = self.task.wanted.any(axis=1)
        groups = self.folds.fold % policy.trial_folds(self.filled.size) * leave_out
        folds = replace(self.folds, fold=groups)

        def trials(fold: int) -> list[Trial]:
            task, rows = self.task.focused(np.flatnonzero(tested & (folds.fold == fold)), window)
            task = replace(task, times=task.times if window else None)
            own = Trial(task, self.split.hidden[rows], OWN_GAPS)
            return own_gap_trials(own, policy.generator(2, fold))

        return [
            TrialSet(partial(folds.without, fold, self.rank), partial(trials, fold), 1.0)
            for fold in np.unique(folds.fold[tested]).tolist()
        ]

    def _synthetic_sets(self, window: int) -> list[TrialSet]:
        folds = replace(self.folds, fold=policy.stretches(len(self.filled)))

        def trials(stretch: int) -> list[Trial]:
            rows = self._tried_rows(np.flatnonzero(folds.fold == stretch), window > 0)
            task = replace(self.task, values=self.filled).rows(rows)
            roles = self.split.roles_in(stretch) * task.seen
            task = replace(task, times=task.times if window else None)
            return synthetic_trials(task, roles, self.places, policy.generator(3, stretch))

        return [
            TrialSet(partial(folds.without, stretch, self.rank), partial(trials, stretch), 1.0)
            for stretch in range(folds.fold[-1] + 1)
        ]

    def _tried_rows(self, stretch: Ints, in_time: bool) -> Ints:
        """The signals of a stretch that synthetic trials ask about."""
        count = policy.trial_signals(len(stretch), self.filled.shape[1], in_time)
        return stretch[:count] if in_time else stretch[np.arange(count) * len(stretch) // count]

    def unscored(self) -> Ints:
        """The signals about which no synthetic trial in time will ask."""
        stretches, kept = policy.stretches(len(self.filled)), np.ones(len(self.filled), bool)
        if self.own_share < 1:
            for stretch in range(stretches[-1] + 1):
                kept[self._tried_rows(np.flatnonzero(stretches == stretch), True)] = False
        return np.flatnonzero(kept)

    def finish(self, predictor: LocalisedPredictor) -> None:
        """Give the hidden cells back, fill the gaps afresh, and take the final moments.

        So the choice of hidden cells reaches the model through the tuned numbers alone.
        """
        self.task = replace(self.task, seen=self.observed)
        if not self.observed.all():
            self.filled = self._first_fill()
            self.folds = self._folds(Moments.by_gram(self.filled))
            for neighbourhood in policy.ROUGH_REFILL, policy.REFILL:
                self.refill(replace(predictor, neighbourhood=neighbourhood))
        del self.folds  # as large as the archive, and about to be replaced
        self.folds = self._folds(final_moments(self.filled).truncated(self.rank))


def final_moments(signals: Floats) -> Moments:
    """The moments of complete signals, as precisely as their size affords."""
    return (Moments.by_svd if policy.takes_svd(*signals.shape) else Moments.by_gram)(signals)
