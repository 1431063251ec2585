"""Ways to choose a few atoms whose sum stays inside a tube around a signal.

Each method returns a coefficient per atom. A cell left outside the tube costs a correction, which
counts as much as an atom. So the methods that follow a path of growing support, which bounds no
single error, stop where atoms and corrections together are fewest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.warning import warn
from corrkernel._sparse.outcome import Outcome
from corrkernel._sparse.solver import SparseSolver

_REWEIGHTINGS = 6
_PENALTY_RATIO = 0.85  # between one penalty of a path and the next
_SVR_TOLERANCE = 5e-3  # of the tube's half-width where it is narrow
_STRONG = 3  # times the median support point: the strength at which a reweighting halves the tube
_PRICE_OF_EXCESS = 1e4  # beside a coefficient's of one, so that a fit leaves the tube last


class Tube(NamedTuple):
    """A fit may lie so far `below` and `above` its `target`, which is NaN where any will do."""

    target: Floats
    below: Floats
    above: Floats

    def misses(self, fit: Floats | float) -> int:
        """At how many cells `fit` is outside."""
        error = fit - self.target
        return int(np.count_nonzero((error > self.above) | (error < -self.below)))

    def narrowed(self, share: Floats | float) -> "Tube":
        """A tube of `share` times the width."""
        return Tube(self.target, self.below * share, self.above * share)

    def symmetric(self) -> tuple[Floats, Floats]:
        """The middle and the half-width."""
        return self.target + (self.above - self.below) / 2, (self.above + self.below) / 2

    def at(self, cells: Bools) -> "Tube":
        """The tube at some cells."""
        return Tube(*(part[cells] for part in self))


@dataclass(frozen=True, eq=False)
class Atoms:
    """A dictionary of shape (atoms, cells), and what signals can share of the work on it."""

    matrix: Floats

    @cached_property
    def kernel_solver(self) -> SparseSolver:
        """For a dictionary that is one kernel."""
        return SparseSolver(self.matrix)

    @cached_property
    def scale(self) -> Floats:
        """The factor that gives each atom unit length, or zero for an atom that vanishes."""
        lengths = np.linalg.norm(self.matrix, axis=1)
        return np.asarray(1 / np.where(lengths > 1e-100 * lengths.max(), lengths, np.inf))

    @cached_property
    def gram(self) -> Floats:
        """The inner products of the atoms at unit length."""
        unit = self.matrix * self.scale[:, None]
        return np.asarray(unit @ unit.T)

    def observed(self, tube: Tube) -> tuple["Atoms", Tube]:
        """The atoms and the tube at the cells that have a target."""
        seen = np.isfinite(tube.target)
        return (self, tube) if seen.all() else (Atoms(self.matrix[:, seen]), tube.at(seen))


def svr(atoms: Atoms, tube: Tube, reweightings: int = 0) -> Floats:
    """The fit of least norm in the kernel's own space (eq. 21-24 with C = ∞).

    Each reweighting narrows the tube, and so lowers the L1 penalty, at the strong support points.
    They then take over the work of weak ones, which drop out.
    """
    solver, heights = atoms.kernel_solver, np.sqrt(atoms.matrix.diagonal())
    tol = _SVR_TOLERANCE * float(np.quantile(np.minimum(tube.below, tube.above), 0.1))
    coef = best = _checked(solver.solve(*tube.symmetric(), tol=tol))
    for _ in range(reweightings):
        strength = np.abs(coef) * heights
        if not 0 < np.count_nonzero(coef) <= len(coef) // 2:  # a dense fit is slow, and stays dense
            break
        knee = _STRONG * np.median(strength[coef != 0])
        middle, width = tube.narrowed(knee / (knee + strength)).symmetric()
        outcome = solver.solve(middle, width, tol=tol, start=coef)
        if not outcome.converged:
            break
        coef = outcome.coef
        best = min(coef, best, key=np.count_nonzero)
    return best


def basis_pursuit_denoising(atoms: Atoms, tube: Tube) -> Floats:
    """Minimise ½ ‖z − D a‖² + λ ‖a‖₁ over unit atoms, along a path of falling λ (eq. 25)."""
    atoms, tube = atoms.observed(tube)
    solver, matches = SparseSolver(atoms.gram), atoms.matrix @ tube.target * atoms.scale
    coef = best = np.zeros(len(matches))
    least, largest = tube.misses(0.0), float(np.abs(matches).max())
    penalty = largest
    while np.count_nonzero(coef) < least and penalty > 1e-8 * largest:
        penalty *= _PENALTY_RATIO
        outcome = solver.solve(matches, penalty, tol=1e-2 * penalty, start=coef)
        if not outcome.converged:  # the path has reached the Gram matrix's rounding
            break
        coef, used = outcome.coef, np.flatnonzero(outcome.coef)
        cost = len(used) + tube.misses((coef * atoms.scale)[used] @ atoms.matrix[used])
        if cost < least:
            best, least = coef, cost
    return best * atoms.scale


def matching_pursuit(atoms: Atoms, tube: Tube, look_ahead: bool) -> Floats:
    """Add one atom at a time, refitting them all by least squares.

    Orthogonal matching pursuit adds the atom most like the residual. With `look_ahead` it is the
    one that leaves the least residual after the refit: kernel matching pursuit with pre-fitting.
    """
    from scipy.linalg import solve_triangular

    atoms, tube = atoms.observed(tube)
    least, count = tube.misses(0.0), 0
    # The chosen atoms made orthonormal, and their inner products with every atom.
    frame, overlaps = np.empty((least, len(tube.target))), np.empty((least, len(atoms.matrix)))
    matches, novelty = atoms.matrix @ tube.target * atoms.scale, atoms.gram.diagonal().copy()
    fit, chosen, scores = np.zeros(len(tube.target)), list[int](), list[float]()
    while (n := len(chosen)) + 1 < least:
        new = novelty > 1e-10
        gain = np.where(new, matches**2 / np.where(new & look_ahead, novelty, 1), 0)
        atom = int(gain.argmax())
        if not gain[atom] > 0:
            break
        known, length = overlaps[:n, atom].copy(), np.sqrt(novelty[atom])
        frame[n] = (atoms.matrix[atom] * atoms.scale[atom] - known @ frame[:n]) / length
        overlaps[n] = (atoms.gram[atom] - known @ overlaps[:n]) / length
        chosen.append(atom)
        scores.append(matches[atom] / length)
        fit += scores[n] * frame[n]
        matches -= scores[n] * overlaps[n]
        novelty -= overlaps[n] ** 2
        if (cost := n + 1 + tube.misses(fit)) < least:
            least, count = cost, n + 1
    coef = np.zeros(len(matches))
    coef[chosen[:count]] = solve_triangular(overlaps[:count, chosen[:count]], scores[:count])
    return coef * atoms.scale


def linear_programming(atoms: Atoms, tube: Tube) -> Floats:
    """Minimise ‖a‖₁ over unit atoms inside the tube: the linear programming machine.

    Leaving the tube is allowed at a high price, since the atoms may not span the signal.
    """
    from scipy.optimize import linprog

    atoms, tube = atoms.observed(tube)
    middle, width = tube.symmetric()
    size, cells = float(np.median(width)), np.eye(len(width))
    unit = (atoms.matrix * atoms.scale[:, None]).T
    # Variables: both signs of the coefficients and of the excess, then the error within the tube.
    prices = np.repeat(
        [1.0, _PRICE_OF_EXCESS, 0.0], [2 * unit.shape[1], 2 * len(width), len(width)]
    )
    bounds = np.tile([0, np.inf], (len(prices), 1))
    bounds[-len(width) :] = np.outer(width / size, [-1, 1])
    result = linprog(
        prices,
        A_eq=np.hstack([unit, -unit, cells, -cells, cells]),
        b_eq=middle / size,
        bounds=bounds,
        options={"presolve": False},
    )
    if not result.success:
        raise ValueError(f"The linear programme failed: {result.message} Use another method.")
    positive, negative = result.x[: 2 * unit.shape[1]].reshape(2, -1)
    return np.asarray((positive - negative) * size * atoms.scale)


def _checked(outcome: Outcome) -> Floats:
    if not outcome.converged:
        warn(
            "The solver did not converge on some signals. Their error bound holds, but their "
            "codes are longer than need be. Raise epsilon, or use another method."
        )
    return outcome.coef


class Pursuit(NamedTuple):
    """A way to choose atoms."""

    choose: Callable[[Atoms, Tube], Floats]
    in_kernel_norm: bool  # if so, the dictionary must be one kernel
    most_atoms: float  # sites times scales
    # Shares of the tube's half-width. A coarser step saves bits on every term, but needs more
    # room for its rounding, and so more terms. A fit that lies on the edge of the tube at
    # many cells loses most by that room, and takes a finer step.
    step: float = 1 / 8
    room: float = 0.04


METHODS = {
    "reweighted": Pursuit(partial(svr, reweightings=_REWEIGHTINGS), True, np.inf),
    "svr": Pursuit(svr, True, np.inf, step=1 / 64, room=0.013),
    "bpdn": Pursuit(basis_pursuit_denoising, False, 16_384),
    "kmp": Pursuit(partial(matching_pursuit, look_ahead=True), False, 16_384),
    "omp": Pursuit(partial(matching_pursuit, look_ahead=False), False, 16_384),
    "lp": Pursuit(linear_programming, False, 1_200, step=1 / 64, room=0.013),
}
