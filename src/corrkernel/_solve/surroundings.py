"""What a correction sees around a cell, beside its Gaussian estimate.

Everything is an anomaly from the mean, in units of the site's own spread, and is taken from
observed cells alone. A site's *peers* are those that correlate with it most. Its *departure* is
its anomaly less what its peers suggest: what lasts of that is what the estimate tends to miss.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled

_MEMORIES = (3.0, 24.0, 150.0)  # steps over which departures are averaged
_LIKENESS = (0.15, 0.5)  # widths, in spreads, within which two steps count as analogues


class Surroundings(NamedTuple):
    """Where to look, for each site."""

    spread: Floats  # (sites,)
    peers: Ints  # (sites, peers), the best first; −1 for none
    slopes: Floats  # (sites, peers): the correlation with each
    companions: Ints  # (sites, variables): the other variables at the same place; −1 for none
    periods: Floats  # in steps; the first is that at which earlier and later turns are looked up
    reach: int  # steps with observations that are looked at on either side


def features(
    around: Surroundings,
    values: Floats,
    mean: Floats,
    times: Floats,
    steps: Ints,
    sites: Ints,
    estimate: Floats,
) -> Floats:
    """A row of features for each cell. `values` are (signals, sites), with NaN where not seen."""
    informative = np.flatnonzero(np.isfinite(values).any(axis=1))
    scaled = np.ascontiguousarray((values[informative] / around.spread).T)
    anomalies = np.ascontiguousarray(((values - mean)[informative] / around.spread).T)
    usual, spread = np.broadcast_to(mean, values.shape)[steps, sites], around.spread[sites]
    guess = (estimate - usual) / spread
    found = _look(
        around,
        scaled,
        anomalies,
        times[informative],
        np.searchsorted(informative, steps),
        times[steps],
        sites,
        guess,
        estimate / spread,
    )
    phases = times[steps, None] / around.periods % 1
    return np.column_stack([guess, estimate / spread, usual / spread, phases.round(9), found])


@compiled
def _look(
    around: Surroundings,
    values: Floats,
    anomalies: Floats,
    times: Floats,
    slots: Ints,
    moments: Floats,
    sites: Ints,
    guesses: Floats,
    levels: Floats,
) -> Floats:
    """`values` and `anomalies` are (sites, times). A cell lies at or just before its slot."""
    peers, companions = around.peers.shape[1], around.companions.shape[1]
    out = np.full(
        (len(sites), 17 + 2 * len(_MEMORIES) + len(_LIKENESS) + peers + 3 * companions), np.nan
    )
    period = around.periods[0] if len(around.periods) else 0.0
    order, last = np.argsort(sites, kind="mergesort"), -1
    suggested = np.empty(len(times))
    for cell in order:
        site, slot, now, guess = sites[cell], slots[cell], moments[cell], guesses[cell]
        if site != last:
            suggested, last = _suggestion(anomalies, around.peers[site], around.slopes[site]), site
        own, row = anomalies[site], []
        present = slot < len(times) and times[slot] == now
        start, stop = max(0, slot - around.reach), min(len(times), slot + present + around.reach)
        here = suggested[slot] if present else 0.0
        row.append(here - guess)

        # The site's own nearest observations, and straight lines between them.
        before, after = slot - 1, slot + present
        while before >= start and np.isnan(own[before]):
            before -= 1
        while after < stop and np.isnan(own[after]):
            after += 1
        line = drift = total = 0.0
        for edge in before, after:
            inside = start <= edge < stop
            lag = abs(times[edge] - now) if inside else 1e9
            anomaly, departure = (own[edge], own[edge] - suggested[edge]) if inside else (0.0, 0.0)
            row += [lag, anomaly - guess, here + departure - guess]
            line, drift = line + anomaly / (lag + 1e-9), drift + departure / (lag + 1e-9)
            total += 1 / (lag + 1e-9)
        row += [1 / total, line / total - guess, here + drift / total - guess]

        # Its departures lately, and at this phase of other turns.
        sums = np.zeros((len(_MEMORIES) + 2, 4))
        for step in range(start, stop):
            lag = abs(times[step] - now)
            if np.isnan(own[step]) or lag == 0:
                continue
            departure = own[step] - suggested[step]
            for k, memory in enumerate(_MEMORIES):
                _tally(sums[k], _fading(lag / memory), own[step], departure)
            if period and lag > period / 2:
                off = abs(lag - period * np.rint(lag / period))
                if off < 3:
                    _tally(
                        sums[-2], _fading(2 * off) * _fading(lag / period / 3), own[step], departure
                    )
                    _tally(
                        sums[-1],
                        _fading(off / 2) * _fading(lag / period / 20),
                        own[step],
                        departure,
                    )
        for k, (mass, anomaly, departure, square) in enumerate(sums):
            mass += 1e-300
            row += [here + departure / mass - guess, np.sqrt(square / mass)]
            if k >= len(_MEMORIES):
                row.append(anomaly / mass - guess)
        row.append(sums[0, 0])

        # Other sites at this step, and this site at steps when they looked alike.
        for peer, slope in zip(around.peers[site], around.slopes[site]):  # noqa: B905
            row.append(slope * anomalies[peer, slot] - guess if present and peer >= 0 else np.nan)
        for other in around.companions[site]:
            if present and other >= 0:
                ends = _sum(anomalies[other], before, after)
                row += [values[other, slot], anomalies[other, slot], anomalies[other, slot] - ends]
            else:
                row += [np.nan, np.nan, np.nan]
        for analogue in _analogues(around, values, times, site, slot, start, stop * present):
            row.append(analogue - levels[cell])
        out[cell] = np.array(row)
    return out


@compiled
def _fading(u: float) -> float:
    """A weight that falls from one about as exp(−u) does, at a fraction of its cost."""
    return 1 / (1 + u / 4) ** 4


@compiled
def _tally(sums: Floats, weight: float, anomaly: float, departure: float) -> None:
    sums[0] += weight
    sums[1] += weight * anomaly
    sums[2] += weight * departure
    sums[3] += weight * departure**2


@compiled
def _sum(series: Floats, before: int, after: int) -> float:
    """The mean of a series at two steps, either of which may lie outside it."""
    return float(series[max(before, 0)] + series[min(after, len(series) - 1)]) / 2


@compiled
def _suggestion(anomalies: Floats, peers: Ints, slopes: Floats) -> Floats:
    """What the peers that are seen at each step say of a site, each weighed by its precision."""
    total, mass = np.zeros(anomalies.shape[1]), np.ones(anomalies.shape[1])
    for peer, slope in zip(peers, slopes):  # noqa: B905
        for step in range(anomalies.shape[1] if peer >= 0 else 0):
            if not np.isnan(anomalies[peer, step]):
                total[step] += slope / (1.01 - slope**2) * anomalies[peer, step]
                mass[step] += slope**2 / (1.01 - slope**2)
    return total / mass


@compiled
def _analogues(
    around: Surroundings, values: Floats, times: Floats, site: int, slot: int, start: int, stop: int
) -> Floats:
    """The site's mean value over nearby steps, weighed by how alike its peers then were."""
    if stop <= start:
        return np.full(len(_LIKENESS), np.nan)
    apart, mass = np.zeros(stop - start), 1e-300
    for peer, slope in zip(around.peers[site], around.slopes[site]):  # noqa: B905
        if peer >= 0 and not np.isnan(values[peer, slot]):
            mass += slope**2
            for step in range(start, stop):
                square = (values[peer, step] - values[peer, slot]) ** 2
                apart[step - start] += slope**2 * (2.0 if np.isnan(square) else square)
    sums = np.zeros((len(_LIKENESS), 2))
    for step in range(start, stop):
        if step != slot and not np.isnan(values[site, step]):
            nearness = _fading(3 * abs(times[step] - times[slot]) / around.reach)
            for k, width in enumerate(_LIKENESS):
                weight = nearness * _fading(apart[step - start] / (mass * width**2))
                sums[k, 0] += weight * values[site, step]
                sums[k, 1] += weight
    return sums[:, 0] / sums[:, 1]
