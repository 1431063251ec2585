"""Sites that the archive seldom or never saw, and what their neighbours say of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._prior.mean import Mean
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum

_NEIGHBOURS = 12
_CHUNK = 20_000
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
    typical = np.zeros(variables.max() + 1)
    for number in np.unique(variables):
        ordered = np.sort(counts[variables == number])
        typical[number] = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    return np.asarray(counts < np.maximum(typical[variables] / 2, 1))


def borrow(filled: Floats, seen: Bools, positions: Floats, variables: Ints, rank: int) -> Floats:
    """Mend a first fill in place: short records follow their neighbours, at their own level.

    A few values cannot teach how a site varies, and later passes keep what the first one gave it.
    A record is trusted by itself once it has several values for each of the fill's `rank` patterns.
    """
    counts = np.count_nonzero(seen, axis=0)
    if (short := short_records(counts, variables)).any():
        positions = kept_apart(positions, variables)
        kriged = (Extension.build(positions, ~short).matrix @ filled[:, ~short].T).T
        kriged += np.mean(filled[:, short] - kriged, axis=0, where=seen[:, short])
        share = np.maximum(
            1 / (1 + (counts[short] / (3 * rank)) ** 2), _lopsided(kriged, seen[:, short])
        )
        filled[:, short] += share * ~seen[:, short] * (kriged - filled[:, short])
    return filled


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
    positions: Floats, counts: Ints, short: Bools, fields: Floats, lopsided: Floats | float = 0.0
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
    return np.asarray(np.where(counts == 0, level + swings, swings * (1 + 1 / seen) * share))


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
    count = min(_NEIGHBOURS, len(known) - skip)
    distance, nearest = cKDTree(known).query(targets, np.arange(count) + 1 + skip)
    unit = distance.mean() or 1.0
    # A small nugget keeps the system regular when stations coincide.
    right = np.column_stack([distance / unit + 0.01, np.ones(len(targets))])
    solution = np.empty_like(right)
    for at in range(0, len(targets), _CHUNK):
        points = known[nearest[at : at + _CHUNK]] / unit
        apart = np.linalg.norm(points[:, :, None] - points[:, None], axis=3)
        system = np.pad(
            apart + 0.01 * (1 - np.eye(count)), ((0, 0), (0, 1), (0, 1)), constant_values=1
        )
        system[:, -1, -1] = 0
        solution[at : at + _CHUNK] = np.linalg.solve(system, right[at : at + _CHUNK, :, None])[
            ..., 0
        ]
    starts = np.arange(len(targets) + 1) * count
    matrix = csr_array(
        (solution[:, :-1].ravel(), nearest.ravel(), starts), (len(targets), len(known))
    )
    return matrix, (solution * right).sum(axis=1) * unit
