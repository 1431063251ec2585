"""Sites that the archive seldom or never saw, and what their neighbours say of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints, evenly
from corrkernel._learn.first_fill import regress_rows
from corrkernel._learn.kriging import Variogram
from corrkernel._prior.mean import Mean
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.tiling import neighbours

_NEIGHBOURS = 12
_NUGGET = 0.01  # of the variogram at a usual distance: it keeps coinciding stations apart
_EXAMPLES = 24  # of long records, that show how a site departs from its neighbours
_HALF_TRUST_SIGNALS = 5.0  # signals that it takes to half believe such a departure
_LONG = 10  # values beyond which a site's own record starts to teach how it varies


@dataclass(frozen=True, eq=False)
class Extension:
    """Ordinary kriging from the `seen` sites to all, under a linear variogram."""

    seen: Bools
    matrix: csr_array  # (unseen, seen)

    @classmethod
    def build(cls, positions: Floats, seen: Bools) -> Self:
        return cls(seen, _krige(positions[seen], positions[~seen], 0)[0])

    def __call__(self, fields: Floats) -> Floats:
        """Extend (seen sites, k) to (sites, k)."""
        out = np.empty((len(self.seen), *fields.shape[1:]))
        out[self.seen], out[~self.seen] = fields, self.matrix @ fields
        return out


def kept_apart(positions: Floats, variables: Ints) -> Floats:
    """Positions with one more axis, along which each variable lies far from all others."""
    if not variables.any():
        return positions
    return np.column_stack([positions, 1e3 * (np.ptp(positions, axis=0).sum() or 1.0) * variables])


def short_records(counts: Ints, variables: Ints) -> Bools:
    """The sites seen under half as often as that of a typical observation of their variable."""
    return np.asarray(counts < _long_enough(counts, variables))


def _long_enough(counts: Ints, variables: Ints) -> Floats:
    """At each site, the fewest readings of a record that is not short."""
    typical = np.zeros(variables.max() + 1)
    for number in np.unique(variables):
        ordered = np.sort(counts[variables == number])
        typical[number] = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    return np.maximum(typical[variables] / 2, 1)


def borrow(filled: Floats, seen: Bools, positions: Floats, variables: Ints, rank: int) -> Floats:
    """Mend a first fill in place: short records follow their neighbours, at their own level.

    How they depart from those is regressed on how long records depart from theirs.
    A few values cannot teach how a site varies, and later passes keep what the first one gave it.
    A record is trusted once it has several values for each of the fill's `rank` patterns, but
    only by half while it is far shorter than the others, as the two guesses fail in different ways.
    """
    counts = np.count_nonzero(seen, axis=0)
    if (short := short_records(counts, variables)).any():
        positions = kept_apart(positions, variables)
        kriged = (Extension.build(positions, ~short).matrix @ filled[:, ~short].T).T
        usual = _usual_departures(positions[~short], filled[:, ~short])
        design = np.column_stack([np.ones(len(usual)), usual])
        ridge = np.append(1e-9, np.full(usual.shape[1], _HALF_TRUST_SIGNALS * usual.shape[1]))
        products = ((filled[:, short] - kriged) * seen[:, short]).T @ design
        kriged += design @ regress_rows(design, products, seen[:, short].T, ridge).T
        untaught = 1 / (1 + (counts[short] / (3 * rank)) ** 2)
        even = (1 - (counts / _long_enough(counts, variables))[short] ** 2) / 2
        share = np.max([untaught, even, _lopsided(kriged, seen[:, short])], axis=0)
        filled[:, short] += share * ~seen[:, short] * (kriged - filled[:, short])
    return filled


def _usual_departures(positions: Floats, signals: Floats) -> Floats:
    """How some of the sites depart from their kriged neighbours, centred and of unit size."""
    tested = evenly(len(positions), _EXAMPLES)
    if len(positions) < 2:
        return signals[:, :0]
    departures = signals[:, tested] - (_krige(positions, positions[tested], 1)[0] @ signals.T).T
    departures -= departures.mean(axis=0)
    return np.asarray(departures / (departures.std() + 1e-9 * signals.std() + 1e-300))


def _lopsided(signals: Floats, seen: Bools) -> Floats:
    """From 0 to 1: how unlike all `signals` those are in which each site was seen.

    A station that reports in summer alone says little of winter, however long its record.
    """
    shift = (np.mean(signals, axis=0, where=seen) - signals.mean(axis=0)) ** 4
    return np.asarray(shift / (shift + (0.5 * signals.std(axis=0)) ** 4 + 1e-300))


def extended(
    moments: Moments,
    sites: Sites,
    parameters: KernelParameters,
    counts: Ints,
    signals: Floats,
    seen: Bools,
) -> tuple[Moments, Sites, Floats]:
    """Give sites never seen a mean and components, and those seldom seen more variance.

    `counts` are the observations at each site. The moments and `signals` lack those with none.
    """
    if not (short := short_records(counts, sites.variables)).any():
        return moments, sites, signals
    places = kept_apart(sites.stretched(parameters.anisotropy), sites.variables)
    fields = np.column_stack([moments.mean.level, moments.spectrum.kernel().factor])
    lopsided = np.zeros(len(counts))
    lopsided[counts > 0] = _lopsided(signals, seen)
    sites = replace(sites, extra=kriging_variance(places, counts, short, fields, lopsided))
    if counts.all():
        return moments, sites, signals
    extend = Extension.build(places, counts > 0)
    fields = extend(fields)
    moments = Moments(Mean(fields[:, 0].copy()), Spectrum.from_factor(fields[:, 1:]))
    return moments, sites, extend(signals.T).T


def kriging_variance(
    positions: Floats, counts: Ints, short: Bools, fields: Floats, lopsided: Floats
) -> Floats:
    """The variance to add at the sites with `short` records, or none.

    `fields` are the mean and the columns of the kernel's factor, at the sites ever seen.
    Held-out cells come from the sites seen most, so calibration does not cover these. A site
    never seen has its mean kriged too, and one seen takes it from values that each err.
    """
    level, swings = _kriging_error(positions, ~short, fields[~short[counts > 0]])
    seen = np.maximum(counts, 1)
    share = np.minimum(1, _LONG / seen) * np.maximum(0, 1 - seen / counts[~short].min())
    share = np.maximum(share, lopsided)
    # Seen in one season alone, a site takes that season's error for its level.
    return np.asarray(
        np.where(counts == 0, level + swings, swings * (1 + np.maximum(1 / seen, lopsided)) * share)
    )


def _kriging_error(positions: Floats, seen: Bools, fields: Floats) -> Floats:
    """At each site, the squared error to expect of `fields` kriged from the `seen` sites.

    The result has two rows: for the first field, and summed over the others.
    The variogram's slope is measured by kriging seen sites from others about as far off as the
    unseen ones are, since a smooth field is far steeper there than from cell to cell.
    """
    known, out = positions[seen], np.zeros((2, len(seen)))
    if len(known) < 2:
        out[:, ~seen] = (fields[:, 1:] ** 2).sum()
        return out
    tested: Ints = np.arange(0, len(known), 1 + len(known) // 2000)
    tree = cKDTree(known)
    reach = 0.99 * np.quantile(tree.query(positions[~seen])[0], 0.75)
    nearer = tree.query_ball_point(
        known[tested[:: 1 + len(tested) // 50]], reach, return_length=True
    )
    matrix, spread = _krige(known, known[tested], int(min(np.median(nearer), len(known) // 2)))
    errors = ((matrix @ fields - fields[tested]) ** 2).sum(axis=0)
    slopes = np.array([errors[0], errors[1:].sum()]) / spread.sum()
    out[:, ~seen] = np.outer(slopes, _krige(known, positions[~seen], 0)[1])
    return out


def _krige(known: Floats, targets: Floats, skip: int) -> tuple[csr_array, Floats]:
    """Weights and variances, from the nearest known points but the first `skip`."""
    distance, nearest = neighbours(known, targets, _NEIGHBOURS, skip)
    unit = float(distance.mean()) or 1.0
    kriged = Variogram.linear(np.zeros(known.shape[1], np.intp), unit, _NUGGET).krige(
        known, targets, nearest
    )
    return kriged.matrix(len(known)), kriged.variance * unit
