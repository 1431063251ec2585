"""The entry point: a kernel prepared once, and solved against any number of signals."""

import math
import threading
from collections.abc import Iterator
from itertools import chain

import numpy as np

from corrkernel._base.arrays import Array, Floats
from corrkernel._base.parallel import thread_count, thread_map
from corrkernel._prior.kernel import Kernel
from corrkernel._sparse.columns import Columns
from corrkernel._sparse.descent import LANES
from corrkernel._sparse.outcome import Outcome, Status
from corrkernel._sparse.problem import STATE, Fields, SparseProblem, prepare
from corrkernel._sparse.rounds import conclude, dense_rounds, judge, pending
from corrkernel._sparse.rows import Scratch, new_scratch
from corrkernel._sparse.working import solve_working_set

_MEMORY = 2**30
_LARGEST_WORKING_SET = 6144
_POINTS_PER_TASK = 8192
_STATUSES = tuple(Status)  # indexing this is quicker than calling the class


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
        self._status = Status.STALLED.value  # until a solve is certified, or fails otherwise
        if not math.isfinite(self._peak):
            self._status = Status.NOT_FINITE.value
        elif diagonal.min(initial=0) < -1e-12 * self._peak:
            self._status = Status.INDEFINITE.value

    def solve(
        self,
        y: Floats,
        epsilon: float | Floats,
        bound: float | Floats = np.inf,
        *,
        fit_intercept: bool = False,
        tol: float | None = None,
        start: Floats | None = None,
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
        """
        size = len(y)
        vectors = np.zeros((5, size))
        vectors[0], vectors[1], vectors[2] = y, epsilon, bound
        coef = np.zeros(size) if start is None else np.array(start, float)
        # The fields of a `SparseProblem`. Numba takes in a plain tuple far more quickly.
        problem = (
            vectors[0], vectors[1], vectors[2], coef, vectors[3], vectors[4],
            np.empty(size, np.intp), np.zeros(1, STATE),
        )  # fmt: skip
        prepare(
            problem,
            self._status,
            bool(fit_intercept),
            math.nan if tol is None else float(tol),
            self._peak,
            _LARGEST_WORKING_SET,
        )
        while not self._advance(problem):
            pass
        fitted = np.empty(size)
        intercept, gap, violation, tol, status = conclude(problem, fitted)
        return Outcome(coef, intercept, fitted, gap, violation, tol, _STATUSES[status])

    def solve_batch(
        self,
        y: Floats,
        epsilon: float | Floats,
        bound: float | Floats = np.inf,
        *,
        fit_intercept: bool = False,
        tol: float | None = None,
        start: Floats | None = None,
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
            )

        # Handing a task to a thread takes as long as solving a small problem.
        step = max(1, min(_POINTS_PER_TASK // max(1, y.shape[1]), len(y) // (4 * thread_count())))
        tasks = [range(len(y))[at : at + step] for at in range(0, len(y), step)]
        return chain.from_iterable(thread_map(lambda rows: [*map(solve_row, rows)], tasks, label))

    def _advance(self, fields: Fields) -> bool:
        """One round, or many if the kernel is a matrix. Returns whether the solve is done."""
        columns = self._columns
        if columns.matrix is None:
            problem = SparseProblem(*fields)
            columns.subtract(problem.residual, *pending(problem))
            size, done = len(judge(problem)), bool(problem.state["done"][0])
        else:
            scratch = tuple(self._memory(0))
            size, done = dense_rounds(fields, columns.matrix, columns.diagonal, scratch)
        if size:
            problem = SparseProblem(*fields)
            points, memory = problem.working[:size], self._memory(size)
            solve_working_set(problem, points, *columns.block(points), columns.diagonal, memory)
        return done

    def _memory(self, points: int) -> Scratch:
        """This thread's scratch space, with room for so many points.

        It is kept between solves, because touching fresh pages of memory is slow.
        """
        memory: Scratch | None = getattr(self._scratch, "memory", None)
        if memory is None or len(memory.held) < points:
            room = min(max(2 * points, 256), len(self._columns.diagonal))
            room = max(min(room, _LARGEST_WORKING_SET), points)
            memory = self._scratch.memory = new_scratch(room, LANES)
        return memory
