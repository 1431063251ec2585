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
from corrkernel._solve.posterior import Problem
from corrkernel._solve.systems import factorise, whiten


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


def smooth(dynamics: Dynamics, problem: Problem, scale: Floats, causal: bool) -> Smoothed:
    """Condition on consecutive steps: on all of them, or if `causal` on each one's past."""
    copies, steps, sites = problem.values.shape
    transition, innovation = dynamics.transition, dynamics.innovation
    out = Smoothed(np.empty(problem.values.shape), np.empty((steps, sites)), *np.zeros((2, steps)))
    state, covariance = np.zeros((len(transition), copies)), dynamics.stationary
    identity, kept = np.eye(sites), []
    for step in range(steps):
        seen = np.flatnonzero(problem.seen[step])
        upper = factorise(covariance[np.ix_(seen, seen)], problem.noise[step, seen])
        picker = whiten(upper, identity[seen])
        gain = picker @ covariance[:sites]
        surprise = picker[:, seen] @ (problem.values[:, step, seen].T - state[seen])
        kept.append((state[:sites], covariance[:sites], picker, gain, surprise))
        state, covariance = state + gain.T @ surprise, covariance - gain.T @ gain
        out.mean[:, step], out.variance[step] = state[:sites].T, covariance.diagonal()[:sites]
        out.squares[step], out.freedom[step] = (surprise[:, 0] ** 2).sum(), len(seen)
        state, covariance = transition @ state, transition @ covariance @ transition.T
        covariance = (covariance + covariance.T) / 2
        covariance[:sites, :sites] += scale[min(step + 1, steps - 1)] * innovation
    if causal:
        return out

    pull, stiffness = np.zeros_like(state), np.zeros_like(covariance)
    for step in reversed(range(steps)):
        forecast, spread, picker, gain, surprise = kept.pop()
        pull = transition.T @ pull
        pull[:sites] += picker.T @ (surprise - gain @ pull)
        carry = transition.copy()
        carry[:, :sites] -= transition @ gain.T @ picker
        stiffness = carry.T @ stiffness @ carry
        stiffness[:sites, :sites] += picker.T @ picker
        out.mean[:, step] = (forecast + spread @ pull).T
        out.variance[step] = spread.diagonal() - np.einsum("ij,ij->i", spread @ stiffness, spread)
        out.squares[step] = scale[step] ** 2 * (pull[:sites, 0] @ innovation @ pull[:sites, 0])
        out.freedom[step] = scale[step] * np.vdot(innovation, stiffness[:sites, :sites])
    return out
