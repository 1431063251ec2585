"""The Kalman filter and smoother for a vector autoregression seen with gaps.

    z[t] = A₁ z[t−1] + ... + Aₚ z[t−p] + e[t],   e[t] ~ N(0, scale[t] · S)

The filter takes observations one at a time. The smoother works in information form: the precision
of a series is banded, and a cell that was observed exactly drops out of it. Its work therefore
grows with the cube of the gaps in a step, not of the sites.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._solve.banded import factorise_band, invert_band, solve_band
from corrkernel._solve.task import Problem


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A stable vector autoregression."""

    coefficients: Floats  # [A₁ ... Aₚ]: (sites, order · sites)
    innovation: Floats  # S

    @property
    def order(self) -> int:
        """p, the number of earlier steps."""
        return int(self.coefficients.shape[1]) // len(self.coefficients)

    @cached_property
    def transition(self) -> Floats:
        """The matrix that advances the state (z[t], ..., z[t−p+1])."""
        sites, states = self.coefficients.shape
        return np.vstack([self.coefficients, np.eye(states - sites, states)])

    @cached_property
    def stationary(self) -> Floats:
        """The covariance of the state in the long run."""
        sites, states = self.coefficients.shape
        drive = np.pad(self.innovation, (0, states - sites))
        covariance = scipy.linalg.solve_discrete_lyapunov(self.transition, drive)
        return np.asarray((covariance + covariance.T) / 2)

    @cached_property
    def information(self) -> tuple[Floats, Floats, Floats]:
        """The model as precisions.

        These are the matrices Bᵢ with which Σ Bᵢ z[t−i] is white; their products BᵢᵀBⱼ, indexed by
        (i, site, j, site); and the stationary precision of a state, its earliest step first.
        """
        sites, states = self.coefficients.shape
        stacked = np.hstack([np.eye(sites), -self.coefficients])
        stacked = scipy.linalg.solve_triangular(
            np.linalg.cholesky(self.innovation), stacked, lower=True
        )
        products = np.ascontiguousarray(stacked.T @ stacked).reshape(
            (-1, sites, 1 + states // sites, sites)
        )
        earliest = np.arange(states).reshape(-1, sites)[::-1].ravel()
        start = scipy.linalg.pinvh(self.stationary[np.ix_(earliest, earliest)], rtol=1e-15)
        return stacked.reshape(sites, -1, sites).transpose(1, 0, 2).copy(), products, start


class Smoothed(NamedTuple):
    """The posterior at every step, and what the data say about each innovation."""

    mean: Floats  # (copies, steps, sites)
    variance: Floats  # (steps, sites)
    squares: Floats  # (steps,): êᵀS⁻¹ê of the first copy
    freedom: Floats  # (steps,): what `squares` is expected to be, over the scale


def smooth(
    dynamics: Dynamics, problem: Problem, scale: Floats, causal: bool, variances: bool = True
) -> Smoothed:
    """Condition on consecutive steps: on all of them, or if `causal` on each one's past.

    Without `variances` only the mean is smoothed, which takes a third of the time.
    """
    if not causal:
        return _smoothed(dynamics, problem, scale, variances)
    model = dynamics.transition, dynamics.innovation, dynamics.stationary
    floats = (np.array(part, float, order="C") for part in (*model, problem.values, problem.noise))
    transition, innovation, stationary, values, noise = floats
    seen = np.array(problem.seen, order="C")
    out = Smoothed(np.zeros(values.shape), np.zeros(seen.shape), *np.zeros((2, len(seen))))
    _filter(transition, innovation, stationary, values, seen, noise, scale, out)
    return out


def _smoothed(dynamics: Dynamics, problem: Problem, scale: Floats, variances: bool) -> Smoothed:
    """The series is led by `order` empty steps, which have the stationary distribution."""
    (filters, couplings, start), (_, steps, sites) = dynamics.information, problem.values.shape
    order, lead = len(filters) - 1, ((len(filters) - 1, 0), (0, 0))
    seen, noise = np.pad(problem.seen, lead), np.pad(problem.noise, lead)
    weights = np.concatenate([np.zeros(order), [1], 1 / scale[1:], np.zeros(order)])
    series = np.where(seen, np.pad(problem.values, ((0, 0), *lead)), 0.0)

    def innovations() -> Floats:
        """Whitened, of the series as it stands."""
        lagged = (series[:, order - lag :][:, :steps] @ part.T for lag, part in enumerate(filters))
        return np.asarray(sum(lagged))

    pulls, weighted = np.zeros(series.shape), innovations() * weights[order:-order, None]
    for lag, part in enumerate(filters):
        pulls[:, order - lag :][:, :steps] -= weighted @ part
    # The unknowns are the changes to the cells that are gaps or have noise.
    free = ~seen | (noise > 0)
    step, site = np.array(np.nonzero(free))
    ends = np.searchsorted(step, step + order, "right")
    starts = np.append(0, np.cumsum(ends - np.arange(len(step))))
    band, changes = np.zeros(starts[-1]), np.ascontiguousarray(pulls[:, free])
    _couple(band, starts, step, site, couplings, weights, np.empty(0))
    for row in range(order * sites):
        band[starts[row] :][: order * sites - row] += start[row, row:]
    band[starts[:-1][seen[free]]] += 1 / noise[free & seen]
    factorise_band(band, starts)
    solve_band(band, starts, changes)
    series[:, free] += changes
    variance, traces = np.zeros(seen.shape), np.zeros(len(weights))
    if variances:
        invert_band(band, starts)
        variance[free] = band[starts[:-1]]
        _couple(band, starts, step, site, couplings, weights, traces)
    squares, freedom = (innovations()[0] ** 2).sum(axis=1), sites - traces[order:-order]
    return Smoothed(series[:, order:], variance[order:], squares, freedom)


@compiled
def _couple(
    band: Floats,
    starts: Ints,
    step: Ints,
    site: Ints,
    couplings: Floats,
    weights: Floats,
    traces: Floats,
) -> None:
    """Add each innovation's share of the precision to `band`.

    Given `traces`, `band` is a covariance instead, and each share's trace with it goes there.
    """
    for i in range(len(step)):
        for lag in range(len(couplings)):
            now, shares, total = step[i] + lag, couplings[lag, site[i]], 0.0
            for j in range(starts[i + 1] - starts[i]):
                if step[i + j] > now:
                    break
                share = weights[now] * shares[now - step[i + j], site[i + j]]
                if len(traces):
                    total += (2 if j else 1) * share * band[starts[i] + j]
                else:
                    band[starts[i] + j] += share
            if len(traces):
                traces[now] += total


@compiled
def _filter(
    transition: Floats,
    innovation: Floats,
    covariance: Floats,
    values: Floats,
    seen: Bools,
    noise: Floats,
    scale: Floats,
    out: Smoothed,
) -> None:
    """Write into `out` each step's posterior given its past."""
    (copies, steps, sites), size = values.shape, len(transition)
    state, forward = np.zeros((copies, size)), transition.T.copy()
    for step in range(steps):
        for site in range(sites):
            if not seen[step, site]:
                continue
            column = covariance[site].copy()
            precision = 1 / (max(column[site], 0.0) + noise[step, site] + 1e-300)
            out.squares[step] += (values[0, step, site] - state[0, site]) ** 2 * precision
            out.freedom[step] += 1
            for copy in range(copies):
                surprise = (values[copy, step, site] - state[copy, site]) * precision
                for i in range(size):
                    state[copy, i] += column[i] * surprise
            for i in range(size):
                gain = column[i] * precision
                for j in range(size):
                    covariance[i, j] -= gain * column[j]
        for site in range(sites):
            out.variance[step, site] = covariance[site, site]
            for copy in range(copies):
                out.mean[copy, step, site] = state[copy, site]
        state, covariance = state @ forward, transition @ covariance @ forward
        for i in range(size):
            for j in range(i + 1):
                fresh = scale[min(step + 1, steps - 1)] * innovation[i, j] if i < sites else 0.0
                covariance[i, j] = covariance[j, i] = (
                    covariance[i, j] + covariance[j, i]
                ) / 2 + fresh
