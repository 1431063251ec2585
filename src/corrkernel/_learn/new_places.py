"""The last stage of a fill at new places: from the filled stations to places with no record.

The model fills the stations first, so every neighbour speaks at every step, at its own level. An
error at a place is that of the kriging, plus what the neighbours' own estimates carry over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.progress import track
from corrkernel._learn import policy
from corrkernel._learn.baselines import MEAN
from corrkernel._learn.calibrating import calibrate
from corrkernel._learn.distances import gap_score, rms
from corrkernel._learn.network import Evidence, Interpolator, Kriged, Stations
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.fitted import ErrorDraws, Filled, Fitted, GapScore
from corrkernel._solve.task import Estimate, Task, misfit

LEFT_OUT = "whole stations left out"
INVERSE_DISTANCE = "inverse distance"
_FOLDS = 3  # of stations: each is scored under variograms and error bars made from the others
_TRIED_CELLS, _FEWEST_STEPS = 2**17, 30  # the sample of the archive on which stations are left out
_TINY = 1e-300


class Records(NamedTuple):
    """Filled signals in the model's units, as (signals, sites of the domain)."""

    readings: Floats  # NaN in the gaps
    filled: Floats
    std: Floats  # zero where the value is a reading

    def at(self, sites: Ints) -> "Records":
        return Records(*(part[:, sites] for part in self))


class Geometry(NamedTuple):
    """The sites of one variable in their canonical order, and the places, in one space."""

    sites: Ints  # among those of the domain
    positions: Floats
    places: Floats
    groups: Ints


class _LeftOutReadings(NamedTuple):
    """Readings of stations that were left out, and their estimates. Each has an entry for all."""

    fold: Ints
    site: Ints
    apart: Floats  # from the next station, in usual spacings
    truth: Floats
    mean: Floats
    variance: Floats
    misfit: Floats
    inverse_distance: Floats  # in the user's units

    @property
    def estimate(self) -> Estimate:
        return _estimate(self.mean, self.variance, self.misfit)

    def at(self, cells: Bools) -> "_LeftOutReadings":
        return _LeftOutReadings._make(part[cells] for part in self)


def _estimate(mean: Floats, variance: Floats, misfits: Floats) -> Estimate:
    """As a calibration takes it. A variogram has no prior variance beside that of the kriging."""
    return Estimate(mean, variance, variance, misfits, np.zeros(len(mean)))


@dataclass(frozen=True, eq=False)
class _Stations:
    """One variable's stations, what they have taught, and how well that did."""

    geometry: Geometry
    records: Records
    interpolator: Interpolator
    trial: _LeftOutReadings

    @classmethod
    def learn(cls, fitted: Fitted, everything: Records, geometry: Geometry) -> Self:
        records = everything.at(geometry.sites)
        seen, level = np.isfinite(records.readings), records.filled.mean(axis=0)
        most = max(_FEWEST_STEPS, _TRIED_CELLS // len(level))
        rng = policy.generator(policy.Stream.LEFT_OUT_STEPS)
        rows = np.sort(rng.permutation(np.flatnonzero(seen.any(axis=1)))[:most])
        stations = Stations.at(geometry.positions, geometry.groups, seen[rows].any(axis=0))
        circles, fold = stations.circles, np.arange(len(stations.tested)) % _FOLDS
        # (tested, 1 + neighbours, steps): what is known around each, had it never reported.
        around, std = np.empty((2, *circles.shape, len(rows)))
        blind = []
        for k in track(range(_FOLDS), "Leaving stations out", _FOLDS):
            blind.append(_without(fitted, everything, rows, geometry.sites, circles[fold == k]))
            around[fold == k] = (blind[k].filled - level).T[circles[fold == k]]
            std[fold == k] = blind[k].std.T[circles[fold == k]]
        known = seen[rows].T[stations.tested]
        counts = known.sum(axis=1)
        shares = np.sqrt(known / counts[:, None])[:, None]
        evidence = Evidence.of(stations, level, around * shares, counts)
        variables = fitted.variables.at(geometry.sites)
        given = variables.inverse(records.readings[rows])
        simple, trials = _inverse_distance(stations, given), []
        for k in track(range(_FOLDS), "Learning the variograms", _FOLDS):
            own, rest = fold == k, Interpolator.learn(stations, evidence.at(fold != k))
            tested = stations.tested[own]
            kriged = rest.left_out(tested)
            mean = np.einsum("pk,pkt->pt", kriged.anomaly.weights, around[own, 1:])
            mean += (kriged.level.matrix(len(level)) @ level)[:, None]
            carried = np.einsum("pk,pkt->pt", kriged.anomaly.weights, std[own, 1:])
            fields = (
                k,
                geometry.sites[tested, None],
                stations.distance[tested, :1] / (np.median(stations.distance[:, 0]) + _TINY),
                records.readings[rows].T[tested],
                mean,
                kriged.variance[:, None] + carried**2,
                _misfits(rest, blind[k].filled - level, seen[rows], tested).T,
                simple[own],
            )
            trials.append([field[known[own]] for field in np.broadcast_arrays(*fields)])
        trial = _LeftOutReadings(*map(np.concatenate, zip(*trials, strict=True)))
        return cls(geometry, records, Interpolator.learn(stations, evidence), trial)

    def estimate(
        self, calibration: Calibration, number: int
    ) -> tuple[Floats, Floats, Floats, Kriged]:
        """The mean and std at the places, the calibration's factor in that std, and the weights."""
        readings, filled, std = self.records
        kriged, level = self.interpolator.at(self.geometry.places), filled.mean(axis=0)
        of_level, of_anomaly = (part.matrix(len(level)) for part in kriged)
        mean = of_level @ level + (filled - level) @ of_anomaly.T
        variance = kriged.variance + (std @ of_anomaly.T) ** 2
        misfits = _misfits(self.interpolator, filled - level, np.isfinite(readings))
        found = _estimate(*(part.ravel() for part in np.broadcast_arrays(mean, variance, misfits)))
        # A place that is a station's own keeps the estimate and the error bar of that station.
        new, plain = kriged.variance > 0, np.sqrt(variance)
        mean = np.where(new, calibration.centre(found, number).reshape(mean.shape), mean)
        std = np.where(new, calibration.std(found, number).reshape(mean.shape), plain)
        return mean, std, std / (plain + _TINY), kriged


def check_kriged(variables: Sequence[Variable]) -> None:
    """Refuse a variable whose values cannot be weighted and added."""
    if any(variable.turn for variable in variables):
        raise ValueError(
            "Directions cannot be estimated at new places. Use their sine and cosine, or the two "
            "components of the vector, instead."
        )


def at_places(
    fitted: Fitted, records: Records, errors: ErrorDraws, geometries: Sequence[Geometry]
) -> tuple[Filled, list[GapScore]]:
    """Estimates at the places of each variable, side by side, and their held-out scores."""
    networks = [_Stations.learn(fitted, records, geometry) for geometry in geometries]
    pooled = _LeftOutReadings(*map(np.concatenate, zip(*(n.trial for n in networks), strict=True)))
    stations = min(len(network.interpolator.stations.tested) for network in networks)
    calibrated = partial(_calibrated, variables=fitted.variables, stations=stations)
    calibration = calibrated(pooled)
    others = [calibrated(pooled.at(pooled.fold != k)) for k in range(_FOLDS)]
    each = (network.estimate(calibration, number) for number, network in enumerate(networks))
    means, stds, factors, kriged = zip(*each, strict=True)
    rows = np.arange(len(records.filled))
    draws = partial(_errors, errors, networks, kriged, np.hstack(factors))
    filled = Filled(
        np.hstack(means), np.hstack(stds), [(rows, calibration)], np.full(len(rows), np.nan), draws
    )
    return filled, [_score(network.trial, fitted.variables, others) for network in networks]


def _without(fitted: Fitted, records: Records, rows: Ints, sites: Ints, circles: Ints) -> Records:
    """Some `rows` at the `sites`, with the gaps around some stations filled without those stations.

    Otherwise a station would reach its own estimate through the gaps of its neighbours.
    """
    readings, filled, std = (part[rows] for part in records)
    seen, wanted = np.isfinite(readings), np.zeros(readings.shape, bool)
    wanted[:, sites[circles]] = ~seen[:, sites[circles]]
    seen[:, sites[circles[:, 0]]] = False
    found = fitted.fill(Task(readings, seen, wanted))
    filled, std = np.where(wanted, found.mean, filled), np.where(wanted, found.std, std)
    # Their own readings are the answers, and still serve one another as neighbours.
    filled[:, sites[circles[:, 0]]] = np.where(wanted, filled, readings)[:, sites[circles[:, 0]]]
    return Records(readings, filled, std).at(sites)


def _misfits(
    interpolator: Interpolator, anomalies: Floats, seen: Bools, without: Ints | None = None
) -> Floats:
    """How badly the stations predict each other at each step, where one is usual: (steps, 1).

    Or a column for each station in `without`, in which its own estimate stands in for it.
    """
    kriged = interpolator.left_out(np.arange(anomalies.shape[1])).anomaly
    matrix, precision = kriged.matrix(anomalies.shape[1]), seen / (kriged.variance + _TINY)
    errors = anomalies - anomalies @ matrix.T
    squares, count = (precision * errors**2).sum(axis=1, keepdims=True), seen.sum(axis=1)[:, None]
    if without is not None:
        # Its error e leaves the sum, and that of a neighbour which gives it the weight w gains w e.
        weights, own = matrix[:, without], errors[:, without]
        squares = squares + 2 * own * ((precision * errors) @ weights)
        squares += own**2 * (precision @ weights**2 - precision[:, without])
        count = count - seen[:, without]
    return misfit(np.maximum(squares, 0.0), count)


def _inverse_distance(stations: Stations, readings: Floats) -> Floats:
    """The baseline at the tested stations, from those of their neighbours that have a reading."""
    around = readings.T[stations.nearest[stations.tested]]
    distance = stations.distance[stations.tested] / stations.distance.mean()
    weights = np.isfinite(around) / (distance[..., None] + 1e-9) ** 2
    total, weight = (weights * np.nan_to_num(around)).sum(axis=1), weights.sum(axis=1)
    return np.where(weight > 0, total / (weight + _TINY), np.nanmean(readings))


def _calibrated(trial: _LeftOutReadings, variables: Variables, stations: int) -> Calibration:
    calibration = calibrate(
        trial.estimate, trial.truth, variables.at(trial.site), float(trial.variance.mean()) or 1.0
    )
    # A station errs alike all through its record, so the scale rests on few independent errors.
    weights = calibration.weights.copy()
    weights[:, -1] += np.log(stdtrit(stations - 1, 0.975) / ndtri(0.975))
    return replace(calibration, weights=weights)


def _score(
    trial: _LeftOutReadings, variables: Variables, calibrations: Sequence[Calibration]
) -> GapScore:
    variables, number = variables.at(trial.site), int(variables.of_site[trial.site[0]])
    centre, reach = np.empty((2, len(trial.truth)))
    for k, calibration in enumerate(calibrations):
        own = trial.fold == k
        centre[own], reach[own] = calibration.interval(trial.at(own).estimate, number)
    truth, errors = variables.inverse(trial.truth), variables.errors(trial.truth, centre)
    covered = np.abs(variables.miss(trial.truth, centre)) <= reach
    others = {MEAN: float(truth.std()), INVERSE_DISTANCE: rms(trial.inverse_distance - truth)}
    apart = np.array([trial.apart, np.full(len(truth), np.inf)])
    return gap_score(LEFT_OUT, variables.each[number].name, errors, covered, apart, others)


def _errors(
    at_stations: ErrorDraws,
    networks: Sequence[_Stations],
    kriged: Sequence[Kriged],
    factor: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    carried, parts = at_stations(count, rng), []
    for network, weights in zip(networks, kriged, strict=True):
        sites, _, places, _ = network.geometry
        own = network.interpolator.errors(places, weights, count, len(factor), rng)
        spread = carried[..., sites].reshape(-1, len(sites)) @ weights.anomaly.matrix(len(sites)).T
        parts.append(own + spread.reshape(own.shape))
    return np.asarray(factor * np.concatenate(parts, axis=2))
