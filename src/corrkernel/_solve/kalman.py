"""The Kalman filter and smoother for a vector autoregression seen with gaps.

    z[t] = A₁ z[t−1] + ... + Aₚ z[t−p] + e[t],   e[t] ~ N(0, scale[t] · S)

Observations enter one at a time, and the backward pass is Bryson and Frazier's, so no matrix is
inverted.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.parallel import compiled
from corrkernel._solve.task import Problem


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A stable vector autoregression."""

    coefficients: Floats  # [A₁ ... Aₚ]: (sites, order · sites)
    innovation: Floats  # S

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

    Without `variances` only the mean is smoothed, which takes half the time.
    """
    model = dynamics.transition, dynamics.innovation, dynamics.stationary
    arrays = [np.array(part, float, order="C") for part in (*model, problem.noise, scale)]
    values, seen = (
        np.array(problem.values.transpose(1, 0, 2), order="C"),
        np.array(problem.seen, order="C"),
    )
    transition, innovation, stationary, noise, scale = arrays
    copies, steps, sites = problem.values.shape
    out = Smoothed(
        np.zeros((steps, copies, sites)), np.zeros((steps, sites)), *np.zeros((2, steps))
    )
    kept = _filter(transition, innovation, stationary, values, seen, noise, scale, causal, out)
    if not causal:
        _smooth_back(transition, innovation, seen, scale, kept, variances, out)
    return out._replace(mean=out.mean.transpose(1, 0, 2))


class _Filtered(NamedTuple):
    """What the filter keeps for the backward pass. The first two axes are (steps, sites)."""

    spread: Floats  # the covariance of a site's forecast with the whole state
    gains: Floats  # how far an observation moved the state, for each unit of its surprise
    surprises: Floats  # of each copy, times the precision
    precisions: Floats  # one over the variance of the surprise


@compiled
def _filter(
    transition: Floats,
    innovation: Floats,
    covariance: Floats,
    values: Floats,
    seen: Bools,
    noise: Floats,
    scale: Floats,
    causal: bool,
    out: Smoothed,
) -> _Filtered:
    """Write each step's forecast into `out` or, if `causal`, its posterior given the past."""
    (steps, copies, sites), size = values.shape, len(transition)
    spread, gains = np.empty((steps, sites, size)), np.empty((steps, sites, size))
    kept = _Filtered(spread, gains, np.empty((steps, sites, copies)), np.empty((steps, sites)))
    state, column, forward = np.zeros((copies, size)), np.empty(size), transition.T.copy()
    for step in range(steps):
        for site in range(sites):
            for i in range(size):
                spread[step, site, i] = covariance[site, i]
        _record(state, covariance, out, step)
        for site in range(sites):
            if not seen[step, site]:
                continue
            precision = 1 / (max(covariance[site, site], 0.0) + noise[step, site] + 1e-300)
            for i in range(size):
                column[i], gains[step, site, i] = (
                    covariance[site, i],
                    covariance[site, i] * precision,
                )
            for copy in range(copies):
                surprise = (values[step, copy, site] - state[copy, site]) * precision
                kept.surprises[step, site, copy] = surprise
                for i in range(size):
                    state[copy, i] += column[i] * surprise
            for i in range(size):
                gain = gains[step, site, i]
                for j in range(size):
                    covariance[i, j] -= gain * column[j]
            kept.precisions[step, site] = precision
            out.squares[step] += kept.surprises[step, site, 0] ** 2 / precision
            out.freedom[step] += 1
        if causal:
            _record(state, covariance, out, step)
        state, covariance = state @ forward, _sandwich(transition, covariance, forward)
        for i in range(sites):
            for j in range(sites):
                covariance[i, j] += scale[min(step + 1, steps - 1)] * innovation[i, j]
    return kept


@compiled
def _smooth_back(
    transition: Floats,
    innovation: Floats,
    seen: Bools,
    scale: Floats,
    kept: _Filtered,
    variances: bool,
    out: Smoothed,
) -> None:
    """Turn the forecasts in `out` into posteriors given all the steps."""
    (steps, copies, sites), size, backward = out.mean.shape, len(transition), transition.T.copy()
    adjoint, information = np.zeros((copies, size)), np.zeros((size, size))
    for step in range(steps - 1, -1, -1):
        adjoint, spread = adjoint @ transition, kept.spread[step]
        if variances:
            information = _sandwich(backward, information, transition)
        for site in range(sites - 1, -1, -1):
            if not seen[step, site]:
                continue
            gain = kept.gains[step, site]
            for copy in range(copies):
                adjoint[copy, site] += kept.surprises[step, site, copy] - _dot(gain, adjoint[copy])
            if variances:
                carried = information @ gain
                for i in range(size):
                    information[site, i] -= carried[i]
                    information[i, site] -= carried[i]
                information[site, site] += _dot(gain, carried) + kept.precisions[step, site]
        for site in range(sites):
            for copy in range(copies):
                out.mean[step, copy, site] += _dot(spread[site], adjoint[copy])
        if variances:
            explained, squares, freedom = spread @ information, 0.0, 0.0
            for site in range(sites):
                out.variance[step, site] -= _dot(explained[site], spread[site])
                squares += adjoint[0, site] * _dot(innovation[site], adjoint[0])
                freedom += _dot(innovation[site], information[site])
            out.squares[step], out.freedom[step] = scale[step] ** 2 * squares, scale[step] * freedom


@compiled
def _record(state: Floats, covariance: Floats, out: Smoothed, step: int) -> None:
    for site in range(out.variance.shape[1]):
        out.variance[step, site] = covariance[site, site]
        for copy in range(len(state)):
            out.mean[step, copy, site] = state[copy, site]


@compiled
def _sandwich(left: Floats, middle: Floats, right: Floats) -> Floats:
    """The product of the three, made exactly symmetric."""
    out = left @ middle @ right
    for i in range(len(out)):
        for j in range(i):
            out[i, j] = out[j, i] = (out[i, j] + out[j, i]) / 2
    return out


@compiled
def _dot(short: Floats, other: Floats) -> float:
    """The sum of products over the entries of `short`."""
    total = 0.0
    for i in range(len(short)):
        total += short[i] * other[i]
    return total
