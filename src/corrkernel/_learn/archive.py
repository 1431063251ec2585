"""An archive while it is learned: its gaps filled so far, and its moments.

There is one way for every archive. A complete one has nothing to refill and hides no cells; the
more gaps it has, the more it does of both.
"""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, cells_of
from corrkernel._base.parallel import thread_map
from corrkernel._base.progress import track
from corrkernel._learn import policy
from corrkernel._learn.cycles import Clock, choose_parts, with_parts
from corrkernel._learn.first_fill import first_fill
from corrkernel._learn.refills import noisiness, stand_ins
from corrkernel._learn.scales import pooled_variance, site_scales
from corrkernel._learn.splits import Split
from corrkernel._learn.unseen import borrow
from corrkernel._prior.mean import Mean, Part
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites, untuned_places
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.variables import Variables
from corrkernel._solve.members import Folds, RememberingFolds
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.task import Task

_WAVES = 4  # of a refill


class Archive:
    """Signals in time order and in the model's units, on sites in the canonical order.

    Attributes
    ----------
    task : the values, with the cells that learning may see, and as `wanted` those hidden from it
    precise : the readings that are fit to score an estimate
    rows : the signals with anything seen. `filled` and the moments have these alone
    folds : the moments about a constant mean, which serve signals that come without times
    seasonal : the moments about the mean with its trend and cycles; the same if it has none
    """

    filled: Floats
    folds: Folds
    seasonal: Folds

    def __init__(self, given: Task, sites: Sites, variables: Variables, rank: int | None) -> None:
        values, self.observed = given.values, given.seen
        self.variables, self.rank = variables, rank
        self.places = untuned_places(sites)
        self.precise = _precise(given, variables)
        self._noisy = noisiness(given)
        self.split = Split.of(self.observed, self.places, variables, self.precise)
        hidden = self.split.hidden > 0
        self.task = replace(given, seen=self.observed & ~hidden, wanted=hidden)
        self.scales, self.sites = site_scales(values, self.task.seen), sites
        self._working_rank = policy.working_rank(rank, self.own_share(False))
        self.parts: tuple[Part, ...] = ()
        self._start()
        # A first fill can be flat where the data are not.
        floor = 1e-8 * pooled_variance(values, self.observed, self.scales)
        variance = float(np.mean(self.folds.moments.spectrum.variance / self.scales**2))
        self.sites = replace(sites, variance=max(variance, floor))
        self.guess = KernelParameters.first_guess(self.sites, policy.trust(len(self.rows)))

    @property
    def gaps(self) -> Bools:
        """The cells of `filled` that are estimates."""
        return self.task.unknown[self.rows]

    def own_share(self, in_time: bool) -> float:
        """How much of the trials copy the archive's own gaps. Empty steps count in time alone."""
        seen = self.observed[:, self.variables.targets]
        return policy.own_gap_share(seen if in_time else seen[self.observed.any(axis=1)])

    def find_cycles(self, clock: Clock) -> None:
        """Give the mean the trend and the cycles that the filled signals show."""
        if self.task.times is not None:
            self.parts = choose_parts(self.folds.scores, self.task.times[self.rows], clock)
            self._take(self.folds.moments)

    def refill(self, predictor: LocalisedPredictor, share: float = 1.0, last: bool = False) -> None:
        """Fill the gaps of a `share` of the signals again, each under the kernel of the others.

        A signal inside its own kernel would only confirm its first guess. The signals go in waves,
        each of which learns from those before it. After the `last` refill no moments are taken.
        """
        gaps, fold_of = self.gaps, self.folds.fold
        # As in EM, a pass leaves up to the missing share of an error, so it is over-relaxed.
        stride = 1 + gaps.mean() / 2

        def refill(fold: int) -> None:
            own = np.flatnonzero(fold_of == fold)
            task = replace(self.task.rows(self.rows[own]), wanted=gaps[own])
            row, site = cells_of(task.wanted)
            change = self._estimates(predictor, task, fold) - self.filled[own[row], site]
            self.filled[own[row], site] += stride * change

        gappy = np.unique(fold_of[gaps.any(axis=1)]).tolist() if len(self.rows) > 1 else []
        gappy = gappy[: round(share * len(gappy))]
        waves = min(_WAVES, -(-len(gappy) // 2))
        for wave in track(range(waves), "Learning from gaps", waves):
            list(thread_map(refill, gappy[wave::waves]))
            if wave + 1 < waves or not last:
                self._take()

    def finish(self, predictor: LocalisedPredictor | None) -> Moments:
        """Give the hidden cells back, refill the gaps, and trade the folds for final moments.

        Without a `predictor` the gaps keep their fill, which will do where hidden cells are a
        small share.
        """
        self.task = replace(self.task, seen=self.observed)
        if len(self.rows) == 1:
            self._start()
        elif self.task.wanted.any():
            self._give_back(np.flatnonzero(self.observed.any(axis=1)) if predictor else self.rows)
        if predictor and self.gaps.any() and len(self.rows) > 1:
            self._take()
            self.refill(replace(predictor, neighbourhood=policy.ROUGH_REFILL))
            self.refill(replace(predictor, neighbourhood=policy.REFILL), last=True)
        if len(self.rows) == 1:
            return self.folds.moments
        untouched = not (self.task.wanted.any() or self.gaps.any())
        if untouched and not policy.takes_svd(*self.filled.shape):
            return self.folds.moments.truncated(self.rank)
        del self.folds, self.seasonal  # they are as large as the archive
        return final_moments(self.filled, self.rank)

    def _estimates(self, predictor: LocalisedPredictor, task: Task, fold: int) -> Floats:
        """The wanted cells of one fold's signals, about the cycles as far as each follows them.

        On a holiday the cycle misleads, and the usual anomalies do not tell how. Such a step is
        more like the archive's other signals than like its own hour of the week.
        """
        if not self.parts:
            return stand_ins(predictor, self.folds.without(fold, self.rank), task, self._noisy)
        unusual = policy.unusual_share(*_departures(task, self.seasonal.moments))
        row = cells_of(task.wanted)[0]
        out = np.zeros(len(row))
        for folds, share in (self.seasonal, 1 - unusual), (self.folds, unusual):
            if (cells := share[row] > 0).any():
                part = replace(task, wanted=task.wanted & (share > 0)[:, None])
                found = stand_ins(predictor, folds.without(fold, self.rank), part, self._noisy)
                out[cells] += share[row[cells]] * found
        return out

    def _start(self) -> None:
        """Take the first fill and its moments."""
        self.rows: Ints = np.flatnonzero(self.task.seen.any(axis=1))
        whole = len(self.rows) == len(self.observed) and self.task.noise is None
        self.filled = self.task.values if whole else self.task.values[self.rows]
        seen = self.task.seen[self.rows]
        # Poor readings would leave their noise in the components, so they count as gaps here.
        good = seen & self.precise[self.rows]
        seen = good | (seen & ~(good.any(axis=0) & good.any(axis=1, keepdims=True)))
        if len(self.rows) == 1:
            moments = _of_one_signal(self.filled[0], seen[0], self.places)
            self.filled = np.where(seen, self.filled, moments.mean.level)
            return self._take(moments)
        if not seen.all():
            rank = policy.first_rank(len(seen), len(self.places), int(seen.sum()))
            first = first_fill(self.filled / self.scales, seen, rank)
            self.filled = borrow(first, seen, self.places, self.sites.variables, rank) * self.scales
        return self._take()

    def _give_back(self, rows: Ints) -> None:
        """Put the hidden readings into these signals. One hidden whole starts from the mean."""
        task = self.task.rows(rows)
        filled = np.full(task.seen.shape, self.seasonal.moments.mean(task.times))
        filled[rows.searchsorted(self.rows)] = self.filled
        self.rows, self.filled = rows, filled
        np.copyto(filled, task.values, where=~self.gaps)

    def _take(self, moments: Moments | None = None) -> None:
        """Make the folds of these `moments`, or else of those of the signals as now filled."""
        moments = moments or Moments.by_gram(self.filled, self._working_rank)
        count, sites = self.filled.shape
        groups = policy.folds(self.rows, sites)
        self.folds = RememberingFolds(moments, count, moments.scores(self.filled), groups)
        self.seasonal = self.folds
        if self.parts and self.task.times is not None:
            times = self.task.times[self.rows]
            about_cycles, scores = with_parts(moments, self.folds.scores, times, self.parts)
            self.seasonal = replace(self.folds, moments=about_cycles, scores=scores)


def final_moments(signals: Floats, rank: int | None) -> Moments:
    """The moments of complete signals up to `rank`, as precisely as their size affords."""
    if policy.takes_svd(*signals.shape):
        return Moments.by_svd(signals).truncated(rank)
    return Moments.by_gram(signals, rank)


def _departures(task: Task, moments: Moments) -> tuple[Floats, Ints]:
    """Each signal's sum of squared anomalies over their variances, and its number of readings."""
    variance = moments.spectrum.variance
    usual = variance + 1e-3 * variance.mean() + 1e-300 + task.variances
    squares = np.sum(task.anomalies(moments)[0] ** 2 / usual, axis=1, where=task.seen)
    return squares, np.count_nonzero(task.seen, axis=1)


def _precise(given: Task, variables: Variables) -> Bools:
    """The readings whose stated noise is neither far above the usual nor large in itself."""
    precise = given.seen.copy()
    for number in np.unique(variables.of_site) if given.noise is not None else ():
        own = given.seen & (variables.of_site == number)
        noise = given.variances[own]
        precise[own] = noise <= 2 * np.quantile(noise, 0.3) + 0.02 * given.values[own].var()
    return precise


def _of_one_signal(values: Floats, seen: Bools, places: Floats) -> Moments:
    """One signal has no R. A constant and a slope along each axis stand in for its components.

    The global term is then a trend in space, and the local one a second stationary term.
    """
    centred = places - places.mean(axis=0)
    slopes = centred / (2 * np.sqrt(centred.var(axis=0).sum()) or 1.0)
    factor = np.column_stack([np.ones(len(values)), slopes]) * values[seen].std()
    return Moments(Mean(np.full(len(values), values[seen].mean())), Spectrum.from_factor(factor))
