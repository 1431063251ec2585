"""One model of a whole domain, put together from those of its regions.

Regions fill gaps. Components, codes, sensors and readings anywhere need one kernel for all sites,
with the correlations between far regions. It comes from the principal components of the signals
as the regions have them, and takes its tuned numbers from one region.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn import policy
from corrkernel._learn.assembly import canonical_order
from corrkernel._learn.cycles import with_parts
from corrkernel._prior.directions import wrapped
from corrkernel._prior.mean import Mean
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import Sites, rounded
from corrkernel._prior.spectrum import Spectrum, signs_of
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve.fitted import Fitted, Timing
from corrkernel._solve.members import Folds, fingerprints
from corrkernel._solve.regions import Region

_CHUNK = 2**14  # sites whose components are turned at a time
_CYCLE_RANK = 16  # leading components, in which the cycles of the mean are kept

# Goes through the regions again at each call, with the model and the `signal_scores` of each.
RegionModels = Callable[[], Iterable[tuple[Region, Fitted, Floats]]]


def signal_scores(fitted: Fitted, values: Floats) -> Floats:
    """The coefficients of the signals that a model learned from, with their gaps filled."""
    task = fitted.task(values, None)
    marks = fingerprints(task.values)
    # The model holds the coefficients of its members. The others with any data are filled here.
    others = ~np.isin(marks, fitted.fingerprints) & task.seen.any(axis=1)
    gaps = ~task.seen & others[:, None]
    signals = np.where(task.seen, task.values, fitted.mean.level)
    if gaps.any():
        signals[gaps] = fitted.fill(replace(task, wanted=gaps)).mean[gaps]
    scores = fitted.folds.moments.scores(signals)
    members = dict(zip(fitted.fingerprints.tolist(), fitted.folds.scores, strict=True))
    for row, mark in enumerate(marks.tolist()):
        scores[row] = members.get(mark, scores[row])
    return np.asarray(scores)


def common_variables(models: RegionModels, stated: Variables) -> Variables:
    """Units for the whole domain. The regions share their transforms, but not their scales."""
    found: list[list[Variable]] = [[] for _ in stated.each]
    bearings = np.zeros(len(stated.of_site))
    for region, fitted, _ in models():
        for number in np.unique(fitted.variables.of_site):
            found[number].append(fitted.variables.each[number])
        if fitted.variables.bearings is not None:
            bearings[region.sites] = fitted.variables.bearings
    each = [
        own[0]._replace(
            centre=float(np.mean([v.centre for v in own])),
            scale=float(np.mean([v.scale for v in own])),
            least=min(v.least for v in own),
            most=max(v.most for v in own),
            dry=min(v.dry for v in own),
        )
        if own
        else variable
        for variable, own in zip(stated.each, found, strict=True)
    ]
    return Variables(tuple(each), stated.of_site, bearings if any(v.turn for v in each) else None)


def conversion(own: Variables, common: Variables) -> tuple[Floats, Floats]:
    """The factor and the offset at each of a region's sites, from its units to the common ones."""
    pairs = zip(own.each, common.each, strict=True)
    each = [(a.scale / b.scale, (a.centre - b.centre) / b.scale) for a, b in pairs]
    factor, offset = np.array(each)[own.of_site].T
    return factor, offset


def overview(
    models: RegionModels,
    example: Fitted,
    variables: Variables,
    positions: Floats,
    rows: Ints,
    marks: NDArray[np.uint64],
    times: Floats | None,
    rank: int,
) -> Fitted:
    """From the `rows` of the sample that have data, whose fingerprints are `marks`.

    The tuned numbers are those of the region `example`. The result has no scores of its own.
    """
    level, extra, variance, gram = _merged(models, variables, rows)
    patterns = Spectrum.from_covariance(gram).truncated(rank).basis
    spectrum, scores = _components(models, variables, rows, patterns)
    ranks = canonical_order(rounded(positions), variables).argsort()
    sites = Sites(positions, example.sites.groups, variance, extra, ranks, variables.of_site)
    moments = Moments(Mean(level), spectrum)
    folds = Folds(moments, len(rows), scores, policy.folds(np.arange(len(rows)), len(level)))

    if timing := example.timing:
        seasonal = folds
        if (parts := timing.folds.moments.mean.parts) and times is not None:
            steps = timing.counted(times[rows])
            leading = moments.truncated(_CYCLE_RANK), scores[:, :_CYCLE_RANK]
            about_cycles, anomalies = with_parts(*leading, steps, parts)
            seasonal = replace(folds, moments=about_cycles, scores=anomalies)
        layered = timing.layered.on(sites)
        timing = Timing(timing.step, timing.origin, seasonal, layered, None, None, timing.helps)
    return Fitted(folds, marks, sites, variables, example.alone.on(sites), timing, [])


def _merged(
    models: RegionModels, variables: Variables, rows: Ints
) -> tuple[Floats, Floats, float, Floats]:
    """The level, the extra variance, the mean variance, and about the signals' Gram matrix."""
    level, extra, anchor = np.zeros((3, len(variables.of_site)))
    turns = np.zeros(len(level))
    if (circles := variables.circles) and variables.bearings is not None:
        turns = circles.turns
        # Other variables have no bearing, and one is a value that every transform can take.
        anchor = variables.forward(np.where(turns, variables.bearings, 1.0)[None])[0]
        anchor = np.where(turns, anchor, 0.0)
    variance, gram = 0.0, np.zeros((len(rows), len(rows)))
    for (sites, weights), fitted, scores in models():
        factor, offset = conversion(fitted.variables, variables)
        own = fitted.mean.level * factor + offset
        level[sites] += weights * wrapped(own - anchor[sites], turns[sites])
        extra[sites] += weights * factor**2 * fitted.sites.extra
        variance += fitted.sites.variance * float(weights @ factor**2) / len(level)
        basis, scores = fitted.spectrum.basis * factor[:, None], _centred(scores[rows])
        gram += scores @ ((basis.T * weights) @ basis) @ scores.T
    return level + anchor, extra, variance, gram


def _components(
    models: RegionModels, variables: Variables, rows: Ints, patterns: Floats
) -> tuple[Spectrum, Floats]:
    """The spectrum and the scores of the blended signals, within some `patterns` in time."""
    basis = np.zeros((len(variables.of_site), patterns.shape[1]))
    for (sites, weights), fitted, scores in models():
        own = (
            fitted.spectrum.basis * (weights * conversion(fitted.variables, variables)[0])[:, None]
        )
        basis[sites] += own @ (_centred(scores[rows]).T @ patterns)
    small = Spectrum.from_covariance(basis.T @ basis)
    sizes = np.sqrt(small.eigenvalues)
    for at in range(0, len(basis), _CHUNK):  # in place, since this is the largest array of all
        basis[at : at + _CHUNK, : small.rank] = basis[at : at + _CHUNK] @ (small.basis / sizes)
    basis = np.ascontiguousarray(basis[:, : small.rank])
    signs = signs_of(basis)
    basis *= signs
    return Spectrum(small.eigenvalues / len(rows), basis), patterns @ small.basis * (sizes * signs)


def _centred(scores: Floats) -> Floats:
    return np.asarray(scores - scores.mean(axis=0))
