"""From the user's sites and signals to those that are learned from, and from those to a model."""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Self

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive, final_moments
from corrkernel._learn.cycles import Clock, with_parts
from corrkernel._learn.drift import learn_drift
from corrkernel._learn.dynamics import finished
from corrkernel._learn.series import SeriesMethods
from corrkernel._learn.unseen import extended
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites, rounded
from corrkernel._prior.variables import Variables
from corrkernel._solve.correction import CorrectedPredictor
from corrkernel._solve.drift import Drift
from corrkernel._solve.fitted import Calibrated, Fitted, GapScore, Timing
from corrkernel._solve.members import Folds, fingerprints, repeats


@dataclass(frozen=True, eq=False)
class Selection:
    """The user's archive, with its sites in an order that the input's cannot move.

    Every random draw and every tie is settled in this canonical order.
    """

    values: Floats  # as given
    rows: Ints  # the signals to learn from
    times: Floats | None  # of those
    order: Ints  # the user's number of each site
    sites: Sites
    variables: Variables
    counts: Ints  # observations at each site

    @classmethod
    def of(
        cls,
        values: Floats,
        times: Floats | None,
        positions: Floats,
        groups: Ints,
        variables: Variables,
    ) -> Self:
        if len(values) == 1:
            positions, groups = _with_diagonals(positions, groups)
        positions = rounded(positions)
        order = canonical_order(positions, variables, np.fmax.reduce(values))
        seen = np.isfinite(values)
        # A copy would give its twin's answers away. An empty step tells only of the gaps' shapes.
        useful = np.count_nonzero(seen, axis=1) > 0
        if times is not None:
            useful = np.logical_or.accumulate(useful) & np.logical_or.accumulate(useful[::-1])[::-1]
        rows = np.flatnonzero(~repeats(values) & useful)
        sites = Sites.in_order(positions[order], groups)
        sites = replace(sites, variables=variables.of_site[order])
        counts = seen.sum(axis=0)[order]
        return cls(
            values,
            rows,
            None if times is None else times[rows],
            order,
            sites,
            variables.at(order),
            counts,
        )

    @property
    def known(self) -> Ints:
        """The sites that are learned from: those ever seen, or all of a lone signal's."""
        return np.flatnonzero(self.counts + (len(self.rows) == 1))

    def cells(self, matrix: Floats, rows: Ints | None = None) -> Floats:
        """The values or the noise at those sites, in the signals to learn from or other `rows`."""
        return matrix[np.ix_(self.rows if rows is None else rows, self.order[self.known])]


def canonical_order(positions: Floats, variables: Variables, *ties: Floats) -> Ints:
    """The sites by their `rounded` position, then by their variable's name, then by `ties`."""
    names = np.array([variable.name for variable in variables.each]).argsort().argsort()
    return np.lexsort([*ties, names[variables.of_site], *positions.T[::-1]])


def assemble(
    chosen: Selection,
    archive: Archive,
    moments: Moments,
    parameters: KernelParameters,
    alone: Calibrated,
    scores: list[GapScore],
    clock: Clock | None,
    series: SeriesMethods | None,
) -> Fitted:
    """The model of a finished archive, on all the user's sites and in the user's order."""
    count, filled = len(archive.rows), archive.filled
    members = _members(archive, moments.spectrum.rank)
    groups = policy.folds(archive.rows, filled.shape[1])
    given = np.flatnonzero(np.isfinite(chosen.values).any(axis=1))
    if len(given) > count and not archive.gaps.any():  # the spectrum is of the copies too
        everything = archive.variables.forward(chosen.cells(chosen.values, given))
        moments, count = final_moments(everything, archive.rank), len(given)
    sites, back = replace(chosen.sites, variance=archive.sites.variance), chosen.order.argsort()
    if count > 1:
        moments, sites, filled = extended(
            moments, sites, parameters, chosen.counts, filled, archive.observed[archive.rows]
        )
    coefficients = moments.scores(filled)
    folds = Folds(moments.at(back), count, coefficients[members], groups[members])
    sites, variables = sites.at(back), _everywhere(archive.variables, chosen).at(back)

    timing = None
    if series and clock and archive.task.times is not None:
        seasonal, times = folds, archive.task.times[archive.rows]
        if archive.parts:
            moments, coefficients = with_parts(moments, coefficients, times, archive.parts)
            seasonal = replace(folds, moments=moments.at(back), scores=coefficients[members])
        even, corrected = series.even, series.corrected
        if even:
            even = even._replace(predictor=finished(even.predictor, moments, archive.task))
            if corrected and isinstance(trees := corrected.predictor, CorrectedPredictor):
                corrected = corrected._replace(predictor=replace(trees, gaussian=even.predictor))
        methods = (
            series.layered.on(sites),
            even and even.on(sites),
            corrected and corrected.on(sites),
        )
        drift = _drift(archive, chosen, times)
        timing = Timing(clock.step, clock.origin, seasonal, *methods, series.helps, drift)
        scores = scores + series.scores
    marks = fingerprints(variables.forward(chosen.values[chosen.rows[archive.rows[members]]]))
    return Fitted(folds, marks, sites, variables, alone.on(sites), timing, scores)


def _drift(archive: Archive, chosen: Selection, times: Floats) -> Drift | None:
    """On all the user's sites. Those never seen have a variance of their own instead."""
    drift = learn_drift(archive.filled, archive.observed[archive.rows], times, archive.variables)
    if drift is None:
        return None
    shares = np.zeros((len(drift.times), len(chosen.order)), np.float32)
    shares[:, chosen.order[chosen.known]] = drift.shares
    return drift._replace(shares=shares)


def _everywhere(learned: Variables, chosen: Selection) -> Variables:
    """The variables on the sites never seen too, which take their variable's own bearing."""
    of_site, bearings = chosen.variables.of_site, None
    if learned.bearings is not None:
        bearings = np.array([variable.bearing for variable in learned.each])[of_site]
        bearings[chosen.known] = learned.bearings
    return Variables(learned.each, of_site, bearings)


def _with_diagonals(positions: Floats, groups: Ints) -> tuple[Floats, Ints]:
    """Add the diagonals between the first axes, so that tuning can turn the tapers' ellipse.

    A lone signal has no R to tell it of streaks that run aslant.
    """
    first, spreads = positions[:, :3], positions[:, :3].std(axis=0)
    even = first * spreads[0] / np.where(spreads > 0, spreads, np.inf)
    pairs = product(combinations(even.T, 2), (1, -1))
    diagonals = [(one + sign * other) / 2 for (one, other), sign in pairs]
    added = groups.max() + 1 + np.arange(len(diagonals))
    return np.column_stack([positions, *diagonals]), np.append(groups, added)


def _members(archive: Archive, rank: int) -> Ints:
    """The signals that the model must know again, to leave them out when it fills them.

    Those with gaps are. Where they are the rule the clear ones are too, as users try gaps on them.
    """
    gappy = np.count_nonzero(archive.gaps, axis=1) > 0
    forgets = policy.forgets_members(len(gappy), rank)
    return np.flatnonzero((gappy | (gappy.mean() > 0.5)) & (len(gappy) > 1 and not forgets))
