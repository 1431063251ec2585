"""Support vector regression and basis pursuit on a given kernel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.checks import reals
from corrkernel._base.parallel import single_blas
from corrkernel._paper import arguments
from corrkernel._prior.kernel import DenseKernel, Kernel
from corrkernel._sparse import SparseSolver, Status

_SYMMETRY_SAMPLE = 128


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A sparse fit, ``coef @ K + intercept``. For a batch, each field has a row per signal.

    Attributes
    ----------
    coef : ndarray of shape (n,) or (signals, n)
        Exactly zero off the support.
    intercept : float or ndarray of shape (signals,)
        Zero unless one was fitted.
    gap : float or ndarray of shape (signals,)
        The duality gap, in units of the objective. Where C is infinite it is that of the problem
        with epsilon widened, by at most `tol`, to hold the residual.
    converged : bool or ndarray of shape (signals,)
        Whether optimality was certified within `tol`. False only with ``strict=False``.

    Examples
    --------
    >>> ck.solve_svr(np.eye(3), [[2.0, 0.0, 0.0], [0.0, 1.0, 1.0]])
    <Solution: 2 signals, 1.5 of 3 points each, converged>
    """

    coef: Floats
    intercept: float | Floats
    gap: float | Floats
    converged: bool | Bools

    def __repr__(self) -> str:
        points, support = self.coef.shape[-1], np.count_nonzero(self.coef)
        state = "converged" if np.all(self.converged) else "not converged"
        if self.coef.ndim == 1:
            return f"<Solution: {support:,} of {points:,} points, gap {self.gap:.2g}, {state}>"
        signals = len(self.coef)
        mean = support / max(signals, 1)
        return f"<Solution: {signals:,} signals, {mean:,.1f} of {points:,} points each, {state}>"


def solve_svr(
    K: ArrayLike | Kernel,
    y: ArrayLike,
    epsilon: ArrayLike = 0.1,
    C: ArrayLike = np.inf,
    fit_intercept: bool = False,
    tol: float | None = None,
    *,
    warm_start: Solution | None = None,
    strict: bool = True,
) -> Solution:
    """Fit ε-insensitive support vector regression on a precomputed or matrix-free kernel.

    Minimises ½ aᵀK a − yᵀa + Σ εᵢ|aᵢ| subject to |aᵢ| ≤ Cᵢ, and Σ aᵢ = 0 with an intercept.

    Parameters
    ----------
    K : array of shape (n, n), or a model's kernel
        Symmetric and positive semi-definite.
    y : array of shape (n,) or (signals, n)
        NaN or a masked entry marks a point that is absent from that signal. A batch is solved
        on all cores.
    epsilon : float, or array that broadcasts to the shape of y
        The half-width of the tube within which errors cost nothing, in units of y.
    C : float, or array that broadcasts to the shape of y
        The bound on each coefficient. Where it is infinite the fit stays inside the tube.
    fit_intercept : bool
        Whether to fit a constant too, as LIBSVM does.
    tol : float, optional
        The worst violation of optimality allowed, in units of y. By default 1e-4 of each
        signal's standard deviation.
    warm_start : Solution, optional
        A solution to start from, such as that for the previous epsilon of a path.
    strict : bool
        If False, a signal that cannot be solved within `tol` gives its last iterate, with
        `converged` False, instead of an error.

    Returns
    -------
    Solution

    Raises
    ------
    ValueError
        For bad input, an unbounded problem, a kernel found to be indefinite, or no convergence.

    Examples
    --------
    >>> ck.solve_svr(np.eye(3), [2.0, 0.2, -1.0], epsilon=0.5, C=1.0).coef.round(3).tolist()
    [1.0, 0.0, -0.5]
    """
    kernel = _kernel(K)
    signals = arguments.vectors(y, "y", kernel.size, gaps=True)
    widths, bounds = _setting(epsilon, "epsilon", signals), _setting(C, "C", signals)
    if np.isinf(widths).any():
        raise ValueError("epsilon must be finite. To leave a point out, put NaN in y.")
    arguments.check_tolerance(tol)

    batch = np.atleast_2d(signals)
    coef, intercept, gap = np.empty(batch.shape), np.empty(len(batch)), np.empty(len(batch))
    converged = np.empty(len(batch), bool)
    outcomes = SparseSolver(kernel).solve_batch(
        batch,
        widths,
        bounds,
        fit_intercept=fit_intercept,
        tol=tol,
        start=_start(warm_start, signals),
        label="Solving",
    )
    with single_blas:
        for row, outcome in enumerate(outcomes):
            if strict or outcome.status != Status.STALLED:
                outcome.require(f"Signal {row}: " if signals.ndim == 2 else "")
            coef[row], intercept[row], gap[row] = outcome.coef, outcome.intercept, outcome.gap
            converged[row] = outcome.converged
    _check_entries(kernel, np.flatnonzero(coef.any(axis=0)))
    if signals.ndim == 2:
        return Solution(coef, intercept, gap, converged)
    return Solution(coef[0], float(intercept[0]), float(gap[0]), bool(converged[0]))


def basis_pursuit(
    K: ArrayLike | Kernel,
    y: ArrayLike,
    epsilon: ArrayLike = 0.1,
    *,
    tol: float | None = None,
    warm_start: Solution | None = None,
) -> Solution:
    """Write a signal as a few kernels, by basis pursuit de-noising in the kernel's own norm.

    Minimises ½ ‖f − Σ aᵢ K(·, xᵢ)‖² + Σ εᵢ|aᵢ| in the reproducing kernel Hilbert space, where
    f(xᵢ) = yᵢ. Up to a constant this is the objective of `solve_svr` with infinite C and no
    intercept, so every residual is within ``epsilon + tol``. The parameters, their shapes and
    the errors are those of `solve_svr`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> ck.basis_pursuit(np.eye(3), [2.0, 0.2, -1.0], epsilon=0.5).coef.round(3).tolist()
    [1.5, 0.0, -0.5]
    """
    return solve_svr(K, y, epsilon, tol=tol, warm_start=warm_start)


def _kernel(K: ArrayLike | Kernel) -> Kernel:
    if not isinstance(K, Kernel):
        K = DenseKernel(arguments.square(K))
        _check_entries(K, np.arange(K.size))
    return K


def _check_entries(kernel: Kernel, points: Ints) -> None:
    """Look at a sample of the block on `points`: all of a large K takes longer than a solve."""
    if not isinstance(kernel, DenseKernel) or not len(points):
        return
    points = points[:: -(-len(points) // _SYMMETRY_SAMPLE)]
    arguments.check_entries(kernel.block(points, points))


def _setting(value: ArrayLike, name: str, signals: Floats) -> Floats:
    values = reals(value, name)
    if not (values >= 0).all():
        raise ValueError(f"{name} must be zero or positive, but holds {values.min()}.")
    try:
        np.broadcast_to(values, signals.shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {values.shape}, which does not fit y's {signals.shape}. Give one "
            "number, one per point, or for a batch one per signal with shape (signals, 1)."
        ) from None
    return values


def _start(warm_start: Solution | None, signals: Floats) -> Floats | None:
    if warm_start is None:
        return None
    shapes = signals.shape, signals.shape[-1:]
    if not isinstance(warm_start, Solution) or warm_start.coef.shape not in shapes:
        raise ValueError(f"warm_start must be a Solution for a y of shape {signals.shape}.")
    if not np.isfinite(warm_start.coef).all():
        raise ValueError("warm_start holds NaN or infinity. Start without it.")
    return warm_start.coef
