"""What a correction sees around a cell, beside its Gaussian estimate.

Everything is an anomaly from the mean, in units of the site's own spread, and is taken from
observed cells alone. A site's *peers* are those that correlate with it most. Its *departure* is
its anomaly less what its peers suggest: what lasts of that is what the estimate tends to miss.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import cholesky, solve_triangular
from corrkernel._base.parallel import compiled

_MEMORIES = (3.0, 24.0, 150.0)  # steps over which departures are averaged
_ECHOES = ((0.5, 3.0), (2.0, 20.0))  # steps about the same phase, and turns, over which they are
_LAGS = (1, 4, 24)  # steps before and after, over which what the peers suggest is averaged
_LIKENESS = (0.15, 0.5)  # widths, in spreads, within which two steps count as analogues
_LOCAL_RIDGE = 3.0  # steps' worth of belief that a site's relation to its peers is the usual one


class Surroundings(NamedTuple):
    """Where to look, for each site."""

    spread: Floats  # (sites,)
    peers: Ints  # (sites, peers), the best first; −1 for none
    correlations: Floats  # (sites, peers)
    weights: Floats  # (sites, peers): of the regression on all of them
    companions: Ints  # (sites, variables): the other variables at the same place; −1 for none
    periods: Floats  # in steps; the first is that at which earlier and later turns are looked up
    reach: int  # steps with observations that are looked at on either side


def features(
    around: Surroundings,
    values: Floats,
    mean: Floats,
    times: Floats,
    wanted: tuple[Ints, ...],
    estimate: Floats,
) -> Floats:
    """A row of features for each `wanted` cell. `values` are (signals, sites), NaN if not seen."""
    (steps, sites), rows = wanted, np.flatnonzero(np.isfinite(values).any(axis=1))
    spread, now = around.spread[sites], times[steps]
    level, usual = estimate / spread, np.broadcast_to(mean, values.shape)[steps, sites] / spread
    # A last, empty step stands for every empty one, and a last, empty site for none.
    scaled, anomalies = (
        np.pad((part[rows] / around.spread).T, (0, 1), constant_values=np.nan).copy(order="C")
        for part in (values, values - mean)
    )
    after = np.searchsorted(rows, steps, "right")
    before = np.searchsorted(rows, steps)
    slots = np.where(after > before, before, len(rows))
    spans = np.column_stack([before - around.reach, before, after, after + around.reach, slots])
    spans[:, :4] = spans[:, :4].clip(0, len(rows))
    period, guess = around.periods[:1].sum(), level - usual
    out, order = np.empty((len(steps), 0)), sites.argsort(kind="stable")
    for cells in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
        site = sites[cells[0]]
        peers, own, slot = around.peers[site], anomalies[site], slots[cells]
        correlations, companions = around.correlations[site], around.companions[site]
        suggested, completed = _suggestion(anomalies[peers], correlations, around.weights[site])
        series = times[rows], own, own - suggested, completed, scaled[site], scaled[peers]
        drifts, anomaly_guesses, analogues, others = _look(
            *series, correlations, spans[cells], now[cells], period
        )
        here = (suggested[slot] - guess[cells])[:, None]
        found = np.hstack(
            [
                here,
                drifts,
                here + drifts,
                anomaly_guesses - guess[cells, None],
                analogues[:, 0] - level[cells, None],
                analogues[:, 1] + here,
                others,
                _course(suggested, spans[cells]),
                _course(completed[:, 0], spans[cells])[:, :2],
                (correlations[:, None] * anomalies[peers][:, slot] - guess[cells]).T[:, :4],
                scaled[np.ix_(companions, slot)].T,
                anomalies[np.ix_(companions, slot)].T,
            ]
        )
        out = out if out.size else np.empty((len(steps), found.shape[1]))
        out[cells] = found
    phases = (now[:, None] / around.periods).round(9) % 1
    return np.column_stack([guess, level, usual, phases, out])


def _course(series: Floats, spans: Ints) -> Floats:
    """The means of a `series` just before and just after each cell, less its value at the cell.

    A site often leads its peers or lags behind them, as a flux does its drivers.
    """
    totals, (start, before, after, stop, slot) = np.append(0, series.cumsum()), spans.T
    ranges = [
        ends
        for lag in _LAGS
        for ends in (
            (np.maximum(start, before - lag), before),
            (after, np.minimum(stop, after + lag)),
        )
    ]
    means = [(totals[last] - totals[first]) / np.maximum(1, last - first) for first, last in ranges]
    return np.asarray(np.column_stack(means) - series[slot, None])


@compiled
def _suggestion(peers: Floats, correlations: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """What the peers say of a site at each step, and their anomalies (steps, peers) without gaps.

    A peer that is missing follows those that are seen, each weighed by its precision.
    """
    suggested, completed = np.zeros(peers.shape[1]), np.empty((peers.shape[1], len(peers)))
    for step in range(len(suggested)):
        total, mass = 0.0, 1.0
        for peer, correlation in enumerate(correlations):
            if not np.isnan(peers[peer, step]):
                total += correlation / (1.01 - correlation**2) * peers[peer, step]
                mass += correlation**2 / (1.01 - correlation**2)
        for peer, correlation in enumerate(correlations):
            value = peers[peer, step]
            completed[step, peer] = correlation * total / mass if np.isnan(value) else value
            suggested[step] += weights[peer] * completed[step, peer]
    return suggested, completed


@compiled
def _look(
    times: Floats,
    anomalies: Floats,
    departures: Floats,
    completed: Floats,
    values: Floats,
    peers: Floats,
    correlations: Floats,
    spans: Ints,
    moments: Floats,
    period: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    """For cells of one site: guesses at their departures and anomalies, analogues, other signs.

    The analogues are the site's mean value and mean departure at steps that were alike. A cell's
    span gives the steps before it and after it, as two ranges, and then its own step.
    """
    count, averages = len(spans), len(_MEMORIES) + len(_ECHOES)
    drifts, guesses = np.zeros((count, 4 + averages)), np.zeros((count, 3 + len(_ECHOES)))
    analogues, others = np.zeros((count, 2, len(_LIKENESS))), np.zeros((count, 4 + averages))
    known = np.flatnonzero(np.isfinite(anomalies))
    for cell in range(count):
        start, before, after, stop = np.searchsorted(known, spans[cell, :4])
        now, slot, mass = moments[cell], spans[cell, 4], 0.0
        # The nearest observations, and straight lines between them.
        for side, edge in enumerate((before - 1, after)):
            lag = 1e9
            if start <= edge < stop:
                lag = abs(times[known[edge]] - now) + 1e-9
                drifts[cell, side], guesses[cell, side] = (
                    departures[known[edge]],
                    anomalies[known[edge]],
                )
            others[cell, side], mass = lag, mass + 1 / lag
        for found in drifts[cell], guesses[cell]:
            found[2] = (found[0] / others[cell, 0] + found[1] / others[cell, 1]) / mass
        others[cell, 2] = 1 / mass

        steps = np.concatenate((known[start:before], known[after:stop]))
        sums = _averages(times, anomalies, departures, steps, now, period)
        for k in range(averages):
            drifts[cell, 3 + k], others[cell, 3 + k] = sums[k, 1], sums[k, 2]
        for k in range(len(_ECHOES)):
            guesses[cell, 3 + k] = sums[len(_MEMORIES) + k, 3]
        others[cell, -1] = sums[0, 0]
        drifts[cell, -1] = _local_regression(times, departures, completed, steps, now, slot)
        alike = _likeness(times, peers, correlations, steps, now, slot)
        for k, weights in enumerate(alike):
            for i, step in enumerate(steps):
                analogues[cell, 0, k] += weights[i] * values[step]
                analogues[cell, 1, k] += weights[i] * departures[step]
    return drifts, guesses, analogues, others


@compiled
def _fading(u: float) -> float:
    """A weight that falls from one about as exp(−u) does, at a fraction of its cost."""
    return 1 / (1 + u / 4) ** 4


@compiled
def _averages(
    times: Floats, anomalies: Floats, departures: Floats, steps: Ints, now: float, period: float
) -> Floats:
    """Lately, and at this phase of other turns: weight, mean departure, its size, mean anomaly."""
    sums, weights = (
        np.zeros((len(_MEMORIES) + len(_ECHOES), 4)),
        np.zeros(len(_MEMORIES) + len(_ECHOES)),
    )
    for step in steps:
        lag, departure = abs(times[step] - now), departures[step]
        for k, memory in enumerate(_MEMORIES):
            weights[k] = _fading(lag / memory)
        off = abs(lag - period * max(1, np.rint(lag / period))) if period else np.inf
        for k, (width, turns) in enumerate(_ECHOES, len(_MEMORIES)):
            weights[k] = _fading(off / width) * _fading(lag / period / turns) if off < 3 else 0.0
        for k, weight in enumerate(weights):
            sums[k, 0] += weight
            sums[k, 1] += weight * departure
            sums[k, 2] += weight * abs(departure)
            sums[k, 3] += weight * anomalies[step]
    for k in range(len(sums)):
        for column in range(1, 4):
            sums[k, column] /= sums[k, 0]
    return sums


@compiled
def _local_regression(
    times: Floats, departures: Floats, peers: Floats, steps: Ints, now: float, slot: int
) -> float:
    """The departure that a regression on the peers expects, if fitted on nearby steps alone."""
    width = peers.shape[1] + 1
    design, row = np.empty((len(steps), width + 1)), np.ones((width, 1))
    for i, step in enumerate(steps):
        root = 1 / (1 + abs(times[step] - now) / (4 * _MEMORIES[-1])) ** 2
        design[i, width - 1], design[i, width] = root, root * departures[step]
        for k in range(width - 1):
            design[i, k] = root * peers[step, k]
    products = design.T @ design
    gram, total = products[:width, :width].copy(), 0.0
    for k in range(width):
        gram[k, k] += _LOCAL_RIDGE
        row[k, 0] = products[k, width]
    cholesky(gram)
    solve_triangular(gram, row, True)
    solve_triangular(gram, row, False)
    for k in range(width - 1):
        total += row[k, 0] * peers[slot, k]
    return float(total + row[-1, 0])


@compiled
def _likeness(
    times: Floats, peers: Floats, correlations: Floats, steps: Ints, now: float, slot: int
) -> Floats:
    """Weights (widths, steps) that favour near steps at which the peers were as they are now."""
    apart, mass = np.zeros(len(steps)), 0.0
    for peer, correlation in enumerate(correlations):
        here = peers[peer, slot]
        if not np.isnan(here):
            mass += correlation**2
            for i, step in enumerate(steps):
                square = (peers[peer, step] - here) ** 2
                apart[i] += correlation**2 * (2.0 if np.isnan(square) else square)
    weights = np.empty((len(_LIKENESS), len(steps)))
    for k, width in enumerate(_LIKENESS):
        for i, step in enumerate(steps):
            recency = _fading(abs(times[step] - now) / _MEMORIES[-1])
            weights[k, i] = recency * _fading(apart[i] / (mass * width**2))
        weights[k] /= weights[k].sum()
    return weights
