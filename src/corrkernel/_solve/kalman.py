"""The Kalman filter and smoother for a vector autoregression seen with gaps.

    z[t] = A₁ z[t−1] + ... + Aₚ z[t−p] + e[t],   e[t] ~ N(0, scale[t] · S)

The backward pass is Bryson and Frazier's, which inverts no state covariance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import compiled
from corrkernel._solve.systems import factorise, whiten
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
    coefficients, innovation, covariance = (
        dynamics.coefficients,
        dynamics.innovation,
        dynamics.stationary,
    )
    values, noise, seen = problem.values.transpose(1, 2, 0), problem.noise, problem.seen
    steps, sites, copies = values.shape
    mean, variance = np.empty(values.shape), np.empty((steps, sites))
    squares, freedom = np.zeros(steps), np.zeros(steps)
    state, identity, kept = np.zeros((len(covariance), copies)), np.eye(sites), []
    for step in range(steps):
        given = np.flatnonzero(seen[step])
        upper = factorise(covariance.take(given, 0).take(given, 1), noise[step][given])
        picker = whiten(upper, identity[given])
        gain, surprise = (
            picker @ covariance[:sites],
            picker[:, given] @ (values[step, given] - state[given]),
        )
        kept.append((state[:sites], covariance[:sites].copy(), picker, gain, surprise))
        state, covariance = state + gain.T @ surprise, covariance - gain.T @ gain
        mean[step], variance[step] = state[:sites], covariance.diagonal()[:sites]
        squares[step], freedom[step] = (surprise[:, 0] ** 2).sum(), len(given)
        state = _advance(coefficients, state)
        covariance = _advance(coefficients, _advance(coefficients, covariance).T)
        covariance = _symmetric(covariance, innovation, scale[min(step + 1, steps - 1)])
    if causal:
        return Smoothed(mean.transpose(2, 0, 1), variance, squares, freedom)

    adjoint, information = np.zeros_like(state), np.zeros_like(covariance)
    for step in reversed(range(steps)):
        forecast, spread, picker, gain, surprise = kept.pop()
        adjoint = _retreat(coefficients, adjoint)
        adjoint[:sites] += picker.T @ (surprise - gain @ adjoint)
        mean[step] = forecast + spread @ adjoint
        if not variances:
            continue
        information = _retreat(coefficients, _retreat(coefficients, information).T)
        carried = gain @ information
        own = picker.T @ ((carried @ gain.T + np.eye(len(gain))) @ picker)
        information[:sites] -= 2 * (picker.T @ carried)
        information = _symmetric(information, own, 1.0)
        variance[step] = spread.diagonal() - ((spread @ information) * spread).sum(axis=1)
        first = adjoint[:sites, 0]
        squares[step] = scale[step] ** 2 * (first @ innovation @ first)
        freedom[step] = scale[step] * (innovation * information[:sites, :sites]).sum()
    return Smoothed(mean.transpose(2, 0, 1), variance, squares, freedom)


def _advance(coefficients: Floats, columns: Floats) -> Floats:
    """The transition matrix times `columns`."""
    sites, out = len(coefficients), np.empty(columns.shape)
    out[:sites], out[sites:] = coefficients @ columns, columns[:-sites]
    return out


def _retreat(coefficients: Floats, columns: Floats) -> Floats:
    """The transpose of the transition matrix times `columns`."""
    sites = len(coefficients)
    out = coefficients.T @ columns[:sites]
    out[:-sites] += columns[sites:]
    return out


@compiled
def _symmetric(matrix: Floats, corner: Floats, factor: float) -> Floats:
    """The symmetric part of `matrix` with `factor` times `corner` added at its top left."""
    for i in range(len(corner)):
        for j in range(len(corner)):
            matrix[i, j] += factor * corner[i, j]
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = (matrix[i, j] + matrix[j, i]) / 2
    return matrix
