"""What a correction sees around a cell, beside its Gaussian estimate.

Everything is an anomaly from the mean, in units of the site's own spread, and is taken from
observed cells alone. A site's *peers* are those that correlate with it most. Its *departure* is
its anomaly less what its peers suggest: what lasts of that is what the estimate tends to miss.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints, plain
from corrkernel._base.lapack import cholesky, solve_triangular
from corrkernel._base.parallel import compiled, thread_map

_MEMORIES = (3.0, 24.0, 150.0)  # steps over which departures are averaged
_ECHOES = ((0.5, 3.0), (2.0, 20.0))  # steps about the same phase, and turns, over which they are
_LAGS = (1, 4, 24)  # steps before and after, over which what the peers suggest is averaged
_LIKENESS = (0.15, 0.5)  # widths, in spreads, within which two steps count as analogues
_LOCAL_RIDGE = 3.0  # steps' worth of belief that a site's relation to its peers is the usual one
_BATCH = 1000  # cells in one task of the thread pool


class Surroundings(NamedTuple):
    """Where to look, for each site."""

    spread: Floats  # (sites,)
    peers: Ints  # (sites, peers), the best first; −1 for none
    correlations: Floats  # (sites, peers)
    weights: Floats  # (sites, peers): of the regression on all of them
    companions: Ints  # (sites, variables): the other variables at the same place; −1 for none
    periods: Floats  # in steps; the first is that at which earlier and later turns are looked up
    reach: int  # steps with observations that are looked at on either side


class _Record(NamedTuple):
    """One site at the steps at which it was observed. The last axis is those steps."""

    times: Floats
    values: Floats
    anomalies: Floats
    departures: Floats
    peers: Floats  # their values, NaN if not seen
    completed: Floats  # their anomalies, without gaps


class _Signs(NamedTuple):
    """What was found around some cells. The first axis is the cells."""

    suggested: Floats  # the anomaly that the peers suggest
    drifts: Floats  # guesses at the departure
    guesses: Floats  # and at the anomaly
    analogues: Floats  # the mean value, then the mean departure, at steps that were alike
    others: Floats  # how far the readings are, and how much they depart
    courses: Floats  # how the peers move around the cell's step


def features(
    around: Surroundings,
    values: Floats,
    mean: Floats,
    times: Floats,
    wanted: tuple[Ints, ...],
    estimate: Floats,
) -> tuple[Floats, Floats]:
    """A row of features for each `wanted` cell, and the time to its site's nearest reading.

    `values` are (signals, sites), NaN if not seen.
    """
    (steps, sites), rows = wanted, np.flatnonzero(np.isfinite(values).any(axis=1))
    spread, now, mean = around.spread[sites], times[steps], np.broadcast_to(mean, values.shape)
    level, usual = estimate / spread, mean[steps, sites] / spread
    scaled, anomalies = _by_site(*map(plain, (values, mean, rows, around.spread)))
    after = np.searchsorted(rows, steps, "right")
    before = np.searchsorted(rows, steps)
    slots = np.where(after > before, before, len(rows))
    spans = np.column_stack([before - around.reach, before, after, after + around.reach, slots])
    spans[:, :4] = spans[:, :4].clip(0, len(rows))
    period, guess = around.periods[:1].sum(), (level - usual)[:, None]
    series = times[rows], scaled, anomalies
    network = plain(around.peers), plain(around.correlations), plain(around.weights)

    def look(cells: Ints) -> _Signs:
        return _look(*series, *network, sites[cells], spans[cells], now[cells], period)

    order = sites.argsort(kind="stable")
    parts, back = thread_map(look, np.array_split(order, 1 + len(order) // _BATCH)), order.argsort()
    signs = _Signs(*(np.concatenate(part)[back] for part in zip(*parts, strict=True)))
    here, companions = signs.suggested[:, None] - guess, (around.companions[sites], slots[:, None])
    best = around.correlations[sites, :4] * anomalies[around.peers[sites, :4], slots[:, None]]
    found = np.column_stack(
        [
            guess,
            level,
            usual,
            (now[:, None] / around.periods).round(9) % 1,
            here,
            signs.drifts,
            here + signs.drifts,
            signs.guesses - guess,
            signs.analogues[:, 0] - level[:, None],
            signs.analogues[:, 1] + here,
            signs.others,
            signs.courses,
            best - guess,
            scaled[companions],
            anomalies[companions],
        ]
    )
    return found, signs.others[:, :2].min(axis=1)


@compiled
def _by_site(values: Floats, mean: Floats, rows: Ints, spread: Floats) -> tuple[Floats, Floats]:
    """The values and the anomalies of these `rows`, as (sites, steps) and in spreads.

    A last, empty step stands for every empty one, and a last, empty site for none.
    """
    scaled = np.full((len(spread) + 1, len(rows) + 1), np.nan)
    anomalies = scaled.copy()
    for step, row in enumerate(rows):
        for site in range(len(spread)):
            if not np.isnan(values[row, site]):
                scaled[site, step] = values[row, site] / spread[site]
                anomalies[site, step] = (values[row, site] - mean[row, site]) / spread[site]
    return scaled, anomalies


@compiled
def _look(
    times: Floats,
    values: Floats,
    anomalies: Floats,
    peers: Ints,
    correlations: Floats,
    weights: Floats,
    sites: Ints,
    spans: Ints,
    moments: Floats,
    period: float,
) -> _Signs:
    """The signs around cells that are sorted by their `sites`.

    A cell's span gives the steps before it and after it, as two ranges, and then its own step.
    """
    count, averages = len(spans), len(_MEMORIES) + len(_ECHOES)
    here, courses = np.empty(count), np.empty((count, 2 * len(_LAGS) + 2))
    drifts, guesses = np.zeros((count, 4 + averages)), np.zeros((count, 3 + len(_ECHOES)))
    analogues, others = np.zeros((count, 2, len(_LIKENESS))), np.zeros((count, 4 + averages))
    for cell, site in enumerate(sites):
        if cell == 0 or site != sites[cell - 1]:
            suggested, completed = _suggestion(
                anomalies, peers[site], correlations[site], weights[site]
            )
            known = np.flatnonzero(np.isfinite(anomalies[site]))
            own = _record(times, values, anomalies, site, peers[site], suggested, completed, known)
        start, before, after, stop = np.searchsorted(known, spans[cell, :4])
        now, slot, mass = moments[cell], spans[cell, 4], 0.0
        here[cell] = suggested[slot]
        _course(suggested, spans[cell], courses[cell, :-2])
        _course(completed[0], spans[cell], courses[cell, -2:])
        # The nearest observations, and straight lines between them.
        for side, edge in enumerate((before - 1, after)):
            lag = 1e9
            if start <= edge < stop:
                lag = abs(own.times[edge] - now) + 1e-9
                drifts[cell, side], guesses[cell, side] = own.departures[edge], own.anomalies[edge]
            others[cell, side], mass = lag, mass + 1 / lag
        for found in drifts[cell], guesses[cell]:
            found[2] = (found[0] / others[cell, 0] + found[1] / others[cell, 1]) / mass
        others[cell, 2] = 1 / mass

        lags, departures = np.empty(stop - start), own.departures[start:stop]
        for step in range(start, stop):  # the cell's own reading, if it has one, gets no weight
            lags[step - start] = np.inf if before <= step < after else abs(own.times[step] - now)
        for k, shares in enumerate(_recency(lags, period)):
            drifts[cell, 3 + k], others[cell, 3 + k], mass = _averages(shares, departures)
            if k == 0:
                others[cell, -1] = mass
            if k >= len(_MEMORIES):
                anomaly = _averages(shares, own.anomalies[start:stop])[0]
                guesses[cell, 3 + k - len(_MEMORIES)] = anomaly
        drifts[cell, -1] = _local_regression(own, start, lags, completed[:, slot])
        alike = _likeness(own, start, lags, values[:, slot], peers[site], correlations[site])
        for k, shares in enumerate(alike):
            analogues[cell, 0, k] = _averages(shares, own.values[start:stop])[0]
            analogues[cell, 1, k] = _averages(shares, departures)[0]
    return _Signs(here, drifts, guesses, analogues, others, courses)


@compiled
def _suggestion(
    anomalies: Floats, peers: Ints, correlations: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """What the peers say of a site at each step, and their anomalies (peers, steps) without gaps.

    A peer that is missing follows those that are seen, each weighed by its precision.
    """
    count = anomalies.shape[1]
    common, mass, suggested = np.zeros(count), np.ones(count), np.zeros(count)
    for peer, correlation in enumerate(correlations):
        series, pull = anomalies[peers[peer]], correlation / (1.01 - correlation**2)
        for step in range(count):
            seen = not np.isnan(series[step])
            common[step] += pull * series[step] if seen else 0.0
            mass[step] += pull * correlation if seen else 0.0
    common, completed = common / mass, np.empty((len(peers), count))
    for peer, correlation in enumerate(correlations):
        series, weight = anomalies[peers[peer]], weights[peer]
        for step in range(count):
            value, implied = series[step], correlation * common[step]
            completed[peer, step] = value = implied if np.isnan(value) else value
            suggested[step] += weight * value
    return suggested, completed


@compiled
def _record(
    times: Floats,
    values: Floats,
    anomalies: Floats,
    site: int,
    peers: Ints,
    suggested: Floats,
    completed: Floats,
    known: Ints,
) -> _Record:
    """A site's series at its `known` steps alone, so that the loops over them run without jumps."""
    own, theirs = np.empty((4, len(known))), np.empty((2, len(peers), len(known)))
    for i, step in enumerate(known):
        own[0, i], own[1, i], own[2, i] = times[step], values[site, step], anomalies[site, step]
        own[3, i] = anomalies[site, step] - suggested[step]
    for peer in range(len(peers)):
        seen, whole = values[peers[peer]], completed[peer]
        for i, step in enumerate(known):
            theirs[0, peer, i], theirs[1, peer, i] = seen[step], whole[step]
    return _Record(own[0], own[1], own[2], own[3], theirs[0], theirs[1])


@compiled
def _course(series: Floats, span: Ints, out: Floats) -> None:
    """Write the means of a `series` just before and just after a cell, less its value at the cell.

    A site often leads its peers or lags behind them, as a flux does its drivers.
    """
    start, before, after, stop, slot = span
    for k in range(len(out)):
        lag = _LAGS[k // 2]
        part = (
            series[after : min(stop, after + lag)]
            if k % 2
            else series[max(start, before - lag) : before]
        )
        out[k] = part.sum() / max(1, len(part)) - series[slot]


@compiled
def _fading(u: float) -> float:
    """A weight that falls from one about as exp(−u) does, at a fraction of its cost."""
    return 1 / (1 + u / 4) ** 4


@compiled
def _recency(lags: Floats, period: float) -> Floats:
    """Weights (memories and echoes, steps) that favour near steps, or this phase of near turns."""
    weights = np.zeros((len(_MEMORIES) + len(_ECHOES), len(lags)))
    for k, memory in enumerate(_MEMORIES):
        for i in range(len(lags)):
            weights[k, i] = _fading(lags[i] / memory)
    for k, (width, turns) in enumerate(_ECHOES, len(_MEMORIES)):
        for i in range(len(lags) if period else 0):
            off = abs(lags[i] - period * max(1, np.rint(lags[i] / period)))
            weight = _fading(off / width) * _fading(lags[i] / period / turns)
            weights[k, i] = weight if off < 3 else 0.0
    return weights


@compiled
def _averages(weights: Floats, series: Floats) -> tuple[float, float, float]:
    """The weighted mean of a series and of its size, and the sum of the weights."""
    total, size, mass = np.float64(0), np.float64(0), np.float64(0)
    for i in range(len(series)):
        total += weights[i] * series[i]
        size += weights[i] * abs(series[i])
        mass += weights[i]
    return total / mass, size / mass, mass


@compiled
def _local_regression(own: _Record, start: int, lags: Floats, peers: Floats) -> float:
    """The departure that a regression on the `peers` expects, if fitted on nearby steps alone."""
    width, count = len(peers) + 1, len(lags)
    design, weights = np.ones((width, count)), np.empty(count)  # the last row is the constant
    for i in range(count):
        weights[i] = _fading(lags[i] / _MEMORIES[-1])
    for k in range(len(peers)):
        series = own.completed[k][start:]
        for i in range(count):
            design[k, i] = series[i]
    gram, row, total = _LOCAL_RIDGE * np.eye(width), np.empty((width, 1)), 0.0
    for k in range(width):
        row[k, 0] = _product(weights, design[k], own.departures[start:])
        for other in range(k, width):
            gram[k, other] += _product(weights, design[k], design[other])
    cholesky(gram)
    solve_triangular(gram, row, True)
    solve_triangular(gram, row, False)
    for k in range(len(peers)):
        total += row[k, 0] * peers[k]
    return float(total + row[-1, 0])


@compiled
def _product(weights: Floats, left: Floats, right: Floats) -> float:
    """A weighted dot product. For so few rows, BLAS takes several times as long."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * left[i] * right[i]
    return total


@compiled
def _likeness(
    own: _Record, start: int, lags: Floats, now: Floats, peers: Ints, correlations: Floats
) -> Floats:
    """Weights (widths, steps) that favour near steps at which the peers were as they are `now`."""
    apart, mass = np.zeros(len(lags)), 0.0
    for peer, correlation in enumerate(correlations):
        here, series = now[peers[peer]], own.peers[peer][start:]
        if not np.isnan(here):
            mass += correlation**2
            for i in range(len(lags)):
                square = (series[i] - here) ** 2
                apart[i] += correlation**2 * (2.0 if np.isnan(square) else square)
    weights = np.empty((len(_LIKENESS), len(lags)))
    for k, width in enumerate(_LIKENESS):
        for i in range(len(lags)):
            recency = _fading(lags[i] / _MEMORIES[-1])
            weights[k, i] = recency * _fading(apart[i] / (mass * width**2))
    return weights
