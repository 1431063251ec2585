"""Rounds over all points: certify in float64, choose a working set, solve it, repeat."""

import math
import threading
from collections.abc import Iterator

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._core.kernel import Kernel
from corrkernel._core.parallel import compiled, thread_map
from corrkernel._core.sparse.columns import Columns
from corrkernel._core.sparse.descent import LANES
from corrkernel._core.sparse.optimality import choose_points, duality_gap, worst_violation
from corrkernel._core.sparse.outcome import Outcome, Status
from corrkernel._core.sparse.working import solve_working_set

_MEMORY = 2**30
_LARGEST_WORKING_SET = 6144
# Coefficients this far above y / K cancel so much that rounding alone breaks the default tol.
_CONDITION = 1e12
_PATIENCE = 8  # rounds without progress


class SparseSolver:
    """A kernel prepared for many solves, from any number of threads.

    Minimises ½ aᵀK a − yᵀa + Σ εᵢ|aᵢ| subject to |aᵢ| ≤ Cᵢ, and Σ aᵢ = 0 with an intercept.
    Arguments are trusted, and failure is reported in the outcome: see `Outcome.require`.

    Parameters
    ----------
    kernel : Kernel or ndarray of shape (n, n)
        Symmetric and positive semi-definite. A contiguous float64 array is not copied.
    memory : int
        Bytes for the columns of a matrix-free kernel, which all solves share.
    """

    def __init__(self, kernel: Kernel | Array, memory: int = _MEMORY) -> None:
        self._columns = Columns(kernel, memory)
        self._scratch = threading.local()
        diagonal = self._columns.diagonal
        self._peak = float(np.abs(diagonal).max(initial=0)) or 1.0
        self._status = Status.STALLED  # where every solve stands until it is certified
        if not math.isfinite(self._peak):
            self._status = Status.NOT_FINITE
        elif diagonal.min(initial=0) < -1e-12 * self._peak:
            self._status = Status.INDEFINITE

    def solve(
        self,
        y: Floats,
        epsilon: float | Floats,
        bound: float | Floats = np.inf,
        *,
        fit_intercept: bool = False,
        tol: float | None = None,
        start: Floats | None = None,
        max_support: int | None = None,
    ) -> Outcome:
        """Solve for one signal.

        Parameters
        ----------
        y : ndarray of shape (n,)
            NaN marks an absent point.
        epsilon, bound : float or ndarray of shape (n,)
            ε and C. Both may be zero, and C infinite.
        tol : float, optional
            The worst violation allowed; by default 1e-4 of the standard deviation of y.
        start : ndarray of shape (n,), optional
            Coefficients to start from, such as those for a larger ε. They need not be feasible.
        max_support : int, optional
            Give up once an iterate has more support points. Iterates may overshoot the support
            of the solution somewhat.
        """
        values, widths, bounds = np.empty((3, len(y)))
        values[:], widths[:], bounds[:] = y, epsilon, bound
        coef = np.zeros(len(y)) if start is None else np.array(start, float)
        balanced = bool(fit_intercept)
        spread, largest = _prepare(values, widths, bounds, coef, balanced)
        if tol is None:  # a constant has no spread, and float64 resolves only so much of an offset
            tol = max(1e-4 * spread, (1e-13 if balanced else 1e-8) * largest)
        ceiling = _CONDITION * largest / self._peak
        limit = len(y) if max_support is None else max_support
        return self._iterate(values, widths, bounds, coef, balanced, float(tol), ceiling, limit)

    def solve_batch(
        self,
        y: Floats,
        epsilon: float | Floats,
        bound: float | Floats = np.inf,
        *,
        fit_intercept: bool = False,
        tol: float | None = None,
        start: Floats | None = None,
        max_support: int | None = None,
        label: str = "",
    ) -> Iterator[Outcome]:
        """Yield `solve` of each row of `y`, computed on all cores.

        `epsilon`, `bound` and `start` broadcast to the shape of `y`, (signals, n).
        """
        widths, bounds = np.broadcast_to(epsilon, y.shape), np.broadcast_to(bound, y.shape)
        starts = None if start is None else np.broadcast_to(start, y.shape)

        def solve_row(row: int) -> Outcome:
            return self.solve(
                y[row],
                widths[row],
                bounds[row],
                fit_intercept=fit_intercept,
                tol=tol,
                start=None if starts is None else starts[row],
                max_support=max_support,
            )

        return thread_map(solve_row, range(len(y)), label)

    def _iterate(
        self,
        y: Floats,
        epsilon: Floats,
        bound: Floats,
        coef: Floats,
        balanced: bool,
        tol: float,
        ceiling: float,
        max_support: int,
    ) -> Outcome:
        columns, residual, before = self._columns, y.copy(), np.zeros(len(y))
        status, record, lowest, idle, restart = self._status, np.inf, np.inf, 0, True
        last = 1000 + len(y) // 16  # a round brings only so many coefficients to their bound
        for rounds in range(last + 1):
            moved, changes, support, fresh = _pending(y, residual, coef, before, restart)
            columns.subtract(residual, moved, changes)
            violation, level = worst_violation(residual, coef, epsilon, bound, balanced)
            objective, rounding = _objective(y, residual, coef, epsilon, self._peak)
            if status == Status.STALLED:
                restart = violation <= tol
                if restart and not fresh:  # certify only a residual computed from scratch
                    continue
                if not math.isfinite(violation):
                    status = Status.NOT_FINITE
                elif rounds == 0 and objective > 0 and not restart:  # a start worse than none
                    coef[:] = 0
                    continue
                elif support > max_support and (rounds or restart):
                    status = Status.SUPPORT_LIMIT
                elif restart:
                    status = Status.CONVERGED
            progress = violation < 0.9 * record or objective < lowest - rounding
            idle = 0 if progress else idle + 1
            record, lowest = min(record, violation), min(lowest, objective)
            if status != Status.STALLED or idle > _PATIENCE or rounds == last:
                break

            points, unrest = choose_points(
                residual, level, coef, epsilon, bound, balanced, _LARGEST_WORKING_SET
            )
            # Accuracy is wasted while many points have yet to enter.
            target = max(0.8 * tol, 0.1 * min(unrest, 1.0) * violation)
            ending = solve_working_set(
                *columns.block(points), points, columns.diagonal, residual, coef, epsilon, bound,
                balanced, target, tol, ceiling, *self._memory(len(points)),
            )  # fmt: skip
            if ending != Status.CONVERGED:  # that of the working set is for the next round to judge
                status = ending
        gap = duality_gap(residual, level, coef, epsilon, bound)
        return Outcome(coef, level, y - residual + level, gap, violation, tol, status)

    def _memory(self, points: int) -> tuple[Array, Floats]:
        """This thread's scratch space: fresh pages for every round would cost more than it."""
        if getattr(self._scratch, "points", -1) < points:
            room = self._scratch.points = min(2 * points, _LARGEST_WORKING_SET + LANES)
            singles = np.empty(room * (room + LANES) + LANES, np.float32)
            aligned = singles[-singles.ctypes.data % 64 // 4 :]
            self._scratch.arrays = aligned, np.empty(2 * room * room)
        arrays: tuple[Array, Floats] = self._scratch.arrays
        return arrays


@compiled
def _prepare(
    y: Floats, epsilon: Floats, bound: Floats, coef: Floats, balanced: bool
) -> tuple[float, float]:
    """Pin absent points at zero, make `coef` feasible, and return y's spread and magnitude."""
    count, total, largest, positive, negative = 0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(y)):
        if np.isnan(y[i]) or bound[i] == 0:
            y[i] = epsilon[i] = bound[i] = coef[i] = 0
            continue
        count, total, largest = count + 1, total + y[i], max(largest, abs(y[i]))
        coef[i] = min(max(coef[i], -bound[i]), bound[i])
        positive, negative = positive + max(coef[i], 0), negative - min(coef[i], 0)
    if balanced and abs(positive - negative) > 1e-13 * positive:
        shrink = min(positive, negative) / max(positive, negative)
        for i in range(len(y)):
            if (coef[i] > 0) == (positive > negative):
                coef[i] *= shrink
    if largest == 0:
        return 0.0, 0.0
    mean, variance = total / count, 0.0
    for i in range(len(y)):
        if bound[i] > 0:
            variance += ((y[i] - mean) / largest) ** 2
    return largest * math.sqrt(variance / count), largest


@compiled
def _pending(
    y: Floats, residual: Floats, coef: Floats, before: Floats, restart: bool
) -> tuple[Ints, Floats, int, bool]:
    """The columns and weights that carry `residual` from the coefficients `before` to `coef`.

    Also the size of the support, and whether the residual was reset to y. That sheds the rounding
    of earlier rounds, and is done when asked for or when it costs nothing.
    """
    support = moved = 0
    for i in range(len(y)):
        support += coef[i] != 0
        moved += coef[i] != before[i]
    restart = restart or 4 * support <= 5 * moved or support == 0
    if restart:
        for i in range(len(y)):
            residual[i], before[i] = y[i], 0
    points = np.empty(support if restart else moved, np.intp)
    changes, count = np.empty(len(points)), 0
    for i in range(len(y)):
        if coef[i] != before[i]:
            points[count], changes[count], before[i] = i, coef[i] - before[i], coef[i]
            count += 1
    return points, changes, support, restart


@compiled
def _objective(
    y: Floats, residual: Floats, coef: Floats, epsilon: Floats, peak: float
) -> tuple[float, float]:
    """The objective, and the change in it that is too small to count as progress."""
    total = squares = 0.0
    for i in range(len(y)):
        total += epsilon[i] * abs(coef[i]) - 0.5 * coef[i] * (y[i] + residual[i])
        squares += coef[i] * (peak * coef[i])
    return total, 1e-11 * abs(total) + 1e-15 * squares
