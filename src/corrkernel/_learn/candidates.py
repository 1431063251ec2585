"""A model that knows some places beside its sites, so that sensors can be planned there."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn import policy
from corrkernel._learn.network import Evidence, Interpolator, Stations
from corrkernel._learn.new_places import Geometry
from corrkernel._prior.mean import Mean
from corrkernel._prior.moments import Moments
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.members import Folds

# What kriging misses at the places is drawn so often, and its leading patterns join the model's.
_DRAWS, _PATTERNS = 400, 32


def with_places(fitted: Fitted, geometry: Geometry, columns: Ints, positions: Floats) -> Fitted:
    """The model of lone signals on the places, followed by its own sites.

    The mean and the components are kriged. The places have these `columns` of the positions.
    """
    order, sites, count = geometry.sites, fitted.sites, len(geometry.places)
    level, factor = fitted.mean.level, fitted.spectrum.kernel().factor
    stations = Stations.at(geometry.positions, geometry.groups, np.ones(len(order), bool))
    records = np.full(len(stations.tested), fitted.signals)
    evidence = Evidence.of(stations, level[order], factor[order][stations.circles], records)
    interpolator = Interpolator.learn(stations, evidence)
    kriged = interpolator.at(geometry.places)
    of_level, of_anomaly = (part.matrix(len(order)) for part in kriged)

    # Neighbouring places share what kriging misses, so one sensor serves several of them.
    draws = interpolator.errors(
        geometry.places, kriged, _DRAWS, 1, policy.generator(policy.Stream.CANDIDATE_DRAWS)
    )[:, 0]
    missed = Spectrum.from_factor(draws.T / np.sqrt(_DRAWS), most=_PATTERNS)
    shared = missed.kernel().factor
    factor = np.block(
        [[of_anomaly @ factor[order], shared], [factor, np.zeros((len(factor), missed.rank))]]
    )
    moments = Moments(Mean(np.append(of_level @ level[order], level)), Spectrum.from_factor(factor))

    # A coordinate that the places lack, such as their height, is that of their neighbours.
    located = of_anomaly @ sites.positions[order]
    located[:, columns] = positions
    sites = replace(
        sites,
        positions=np.vstack([located, sites.positions]),
        extra=np.append(np.maximum(kriged.variance - missed.variance, 0.0), sites.extra),
        ranks=np.append(len(order) + np.lexsort(located.T).argsort(), sites.ranks),
        variables=np.zeros(count + len(order), np.intp),
    )
    nobody = np.empty((0, moments.spectrum.rank)), np.empty(0, np.intp)
    return replace(
        fitted,
        folds=Folds(moments, fitted.signals, *nobody),
        fingerprints=fitted.fingerprints[:0],
        sites=sites,
        variables=fitted.variables.at(np.append(np.zeros(count, np.intp), np.arange(len(order)))),
        alone=fitted.alone.on(sites),
        timing=None,
    )
