"""How a network of stations speaks for places between them, learned by leaving stations out.

A station's record is its level plus an anomaly. The two are kriged apart, each under a variogram
of its own: a level follows the ground, and an anomaly follows the weather.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints, evenly
from corrkernel._learn.kriging import (
    Variogram,
    Weights,
    others_nearest,
    squared_errors,
)
from corrkernel._solve.tiling import neighbours

_FEWEST_STATIONS = 4  # one to leave out, and enough others to show a variogram
_NEIGHBOURS = 20  # of a station that is left out
# A place has more, and the outer ones fade with distance, so that a map shows no seams.
_PLACE_NEIGHBOURS, _FADING_FROM = 32, 0.75  # as a share of the last one's distance
_TESTED = 300  # stations; a larger network is tested on an even sample
_START = {"nugget": 0.1, "trend": 0.03}  # at the usual distance of a neighbour, where γ is one
_HALF_RECORD = 10  # readings that make a station count half
_ANOMALY_WORTH = 4.0  # independent errors in a long record: stations differ, so length adds little
_SAME_PLACE = 1e-4  # of the usual distance of a neighbour


class Kriged(NamedTuple):
    """The weights of some places for both parts, with variances in the units of the values."""

    level: Weights
    anomaly: Weights

    @property
    def variance(self) -> Floats:
        return self.level.variance + self.anomaly.variance


@dataclass(frozen=True, eq=False)
class Stations:
    """Where the stations are, and who their neighbours are."""

    positions: Floats
    start: Variogram  # from which tuning starts
    distance: Floats  # (stations, neighbours)
    nearest: Ints
    tested: Ints  # the stations that are left out, one at a time

    @classmethod
    def at(cls, positions: Floats, groups: Ints, usable: Bools) -> Self:
        """Stations in their canonical order, of which the `usable` have a record to be tested."""
        if (count := len(np.unique(positions[usable], axis=0))) < _FEWEST_STATIONS:
            raise ValueError(
                f"Estimates at new places need at least {_FEWEST_STATIONS} stations with data, in "
                f"different places, but there are {count}."
            )
        distance, nearest = others_nearest(positions, _NEIGHBOURS)
        tested = np.flatnonzero(usable)
        tested = tested[evenly(len(tested), _TESTED)]
        start = Variogram.linear(groups, float(distance.mean()) or 1.0, **_START)
        return cls(positions, start, distance, nearest, tested)

    @property
    def circles(self) -> Ints:
        """Each tested station, followed by its neighbours."""
        return np.column_stack([self.tested, self.nearest[self.tested]])


class Evidence(NamedTuple):
    """What the tested stations and their neighbours hold, as `Variogram.tuned` takes it."""

    separations: Floats
    levels: Floats
    anomalies: Floats
    worth: Floats  # of each station, from 0 to 1

    @classmethod
    def of(cls, stations: Stations, level: Floats, anomalies: Floats, counts: Ints) -> Self:
        """`anomalies` are (tested, 1 + neighbours, k), with the mean products as their sums."""
        circles, positions = stations.circles, stations.positions
        separations = stations.start.separations(
            positions, positions[circles[:, 0]], circles[:, 1:]
        )
        # Weights sum to one, so the station's own value can be taken off all, which saves digits.
        levels, anomalies = level[circles] - level[circles[:, :1]], anomalies - anomalies[:, :1]
        products = levels[:, :, None] * levels[:, None], anomalies @ anomalies.transpose(0, 2, 1)
        return cls(separations, *products, counts / (counts + _HALF_RECORD))

    def at(self, tested: Bools) -> "Evidence":
        """That of some of the tested stations."""
        return Evidence(*(part[tested] for part in self))


@dataclass(frozen=True, eq=False)
class Interpolator:
    """The two variograms of a network, and the variances that their units stand for."""

    stations: Stations
    variograms: tuple[Variogram, Variogram]  # of the level and of the anomaly
    sills: tuple[float, float]

    @classmethod
    def learn(cls, stations: Stations, evidence: Evidence) -> Self:
        separations, levels, anomalies, worth = evidence
        anomaly = stations.start.tuned(separations, anomalies, _ANOMALY_WORTH * worth)
        # There is one level to a station, so its variogram leans on that of the anomalies.
        level = anomaly.tuned(separations, levels, worth)

        def sill(variogram: Variogram, products: Floats) -> float:
            weights, variance = variogram.solve(separations)
            return float(np.average(squared_errors(weights, products) / variance, weights=worth))

        return cls(stations, (level, anomaly), (sill(level, levels), sill(anomaly, anomalies)))

    def left_out(self, which: Ints) -> Kriged:
        """Some stations, each from the others."""
        return self._kriged(self.stations.positions[which], self.stations.nearest[which])

    def at(self, places: Floats) -> Kriged:
        """Any places. One that is a station's own takes that station's value."""
        distance, nearest = neighbours(self.stations.positions, places, _PLACE_NEIGHBOURS)
        # The last neighbour must weigh next to nothing, or the map jumps where another takes its
        # place. The reach is only so much longer as keeps its noise finite.
        reach = 1.0001 * distance[:, -1:] + 1e-300
        edge = np.interp(distance / reach, [_FADING_FROM, 1], [0, 1])
        fading = (edge / (1 - edge)) ** 2 * (len(self.stations.positions) > _PLACE_NEIGHBOURS)
        kriged = self._kriged(places, nearest, fading)
        same = distance <= _SAME_PLACE * self.stations.distance.mean()
        same &= same.sum(axis=1, keepdims=True) == 1  # twins disagree, so they are kriged
        for part in kriged:
            part.weights[same[:, 0]], part.variance[same[:, 0]] = same[same[:, 0]], 0.0
        return kriged

    def errors(
        self, places: Floats, kriged: Kriged, count: int, steps: int, rng: np.random.Generator
    ) -> Floats:
        """Draws (count, steps, places) of the errors. That of the level lasts through all steps."""
        out = np.zeros((count, steps, len(places)))
        for variogram, part, length in zip(self.variograms, kriged, (1, steps), strict=True):
            draws = variogram.errors(self.stations.positions, places, part, count * length, rng)
            out += draws.reshape(count, length, -1) * np.sqrt(part.variance)
        return out

    def _kriged(self, places: Floats, nearest: Ints, fading: Floats | None = None) -> Kriged:
        each = (v.krige(self.stations.positions, places, nearest, fading) for v in self.variograms)
        return Kriged(
            *(
                part._replace(variance=sill * part.variance)
                for part, sill in zip(each, self.sills, strict=True)
            )
        )
