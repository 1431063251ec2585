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
from corrkernel._sparse.optimality import duality_gap
from corrkernel._sparse.outcome import Outcome, Status
from corrkernel._sparse.problem import STATE, SparseProblem, prepare
from corrkernel._sparse.rounds import dense_rounds, judge, pending
from corrkernel._sparse.working import solve_working_set

_MEMORY = 2**30
_LARGEST_WORKING_SET = 6144
_POINTS_PER_TASK = 8192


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
        self._state = np.zeros(1, STATE)
        self._state["status"] = Status.STALLED  # until a solve is certified, or fails otherwise
        if not math.isfinite(self._peak):
            self._state["status"] = Status.NOT_FINITE
        elif diagonal.min(initial=0) < -1e-12 * self._peak:
            self._state["status"] = Status.INDEFINITE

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
        vectors = np.empty((5, len(y)))
        vectors[0], vectors[1], vectors[2], vectors[3] = y, epsilon, bound, 0
        values, widths, bounds, anchor, residual = vectors
        coef = np.zeros(len(y)) if start is None else np.array(start, float)
        problem = SparseProblem(values, widths, bounds, coef, anchor, residual, self._state.copy())
        prepare(
            problem,
            bool(fit_intercept),
            math.nan if tol is None else float(tol),
            self._peak,
            len(y) if max_support is None else int(max_support),
            _LARGEST_WORKING_SET,
        )
        state = problem.state[0]
        while not state["done"]:
            self._advance(problem)
        intercept = float(state["intercept"])
        return Outcome(
            coef,
            intercept,
            values - residual + intercept,
            duality_gap(residual, intercept, coef, widths, bounds),
            float(state["violation"]),
            float(state["tol"]),
            Status(state["status"]),
        )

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

        # Handing a task to a thread takes as long as solving a small problem.
        step = max(1, min(_POINTS_PER_TASK // max(1, y.shape[1]), len(y) // (4 * thread_count())))
        tasks = [range(len(y))[at : at + step] for at in range(0, len(y), step)]
        return chain.from_iterable(thread_map(lambda rows: [*map(solve_row, rows)], tasks, label))

    def _advance(self, problem: SparseProblem) -> None:
        """One round, or many if the kernel is a matrix."""
        columns = self._columns
        if columns.matrix is None:
            columns.subtract(problem.residual, *pending(problem))
            points = judge(problem)
        else:
            points = dense_rounds(problem, columns.matrix, columns.diagonal, *self._memory(0))
        if len(points):
            _, *memory = self._memory(len(points))
            solve_working_set(problem, points, *columns.block(points), columns.diagonal, *memory)

    def _memory(self, points: int) -> tuple[int, Array, Floats]:
        """How many points this thread's scratch space has room for, and the space itself.

        It is kept between solves, because touching fresh pages of memory is slow.
        """
        memory: tuple[int, Array, Floats] | None = getattr(self._scratch, "memory", None)
        if memory is None or memory[0] < points:
            room = min(max(2 * points, 256), len(self._columns.diagonal))
            room = max(min(room, _LARGEST_WORKING_SET), points)
            singles = np.empty(room * (room + LANES) + LANES, np.float32)
            aligned = singles[-singles.ctypes.data % 64 // 4 :]
            memory = self._scratch.memory = room, aligned, np.empty(2 * room * room)
        return memory
