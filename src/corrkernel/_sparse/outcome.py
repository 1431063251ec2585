"""How a solve can end, and what to tell the user when it ends badly."""

from dataclasses import dataclass
from enum import IntEnum

from corrkernel._base.arrays import Floats


class Status(IntEnum):
    """Why the solver stopped."""

    CONVERGED = 0
    STALLED = 1
    UNBOUNDED = 2
    INDEFINITE = 3
    NOT_FINITE = 4


_MESSAGES = {
    Status.STALLED: (
        "The solver did not converge: optimality is violated by {violation:.3g}, and tol is "
        "{tol:.3g}. Raise tol or epsilon, lower C, or add a small ridge to the diagonal of K."
    ),
    Status.UNBOUNDED: (
        "The problem is unbounded: K is singular to working precision, and y lies farther than "
        "epsilon from its span. Raise epsilon, give a finite C, or add a small ridge to the "
        "diagonal of K."
    ),
    Status.INDEFINITE: (
        "K is not positive semi-definite, so the problem is not convex. Use a valid kernel, or "
        "add a ridge to its diagonal."
    ),
    Status.NOT_FINITE: (
        "K holds NaN or infinity, or its products overflow. Give a finite K, and mark absent "
        "points with NaN in y."
    ),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """The last iterate for one signal, which is a solution only if `converged`.

    Attributes
    ----------
    coef : ndarray of shape (n,)
        The coefficients a: within their bounds, and zero at absent points.
    intercept : float
        The multiplier b of Σa = 0, or zero.
    fitted : ndarray of shape (n,)
        K a + b, at absent points too.
    gap : float
        The duality gap; see `optimality.duality_gap`.
    violation, tol : float
        The worst violation of optimality, and the worst allowed, in units of y.
    """

    coef: Floats
    intercept: float
    fitted: Floats
    gap: float
    violation: float
    tol: float
    status: Status

    @property
    def converged(self) -> bool:
        """Whether optimality was certified."""
        return self.status == Status.CONVERGED

    def require(self, prefix: str = "") -> "Outcome":
        """Return a converged outcome; raise `ValueError` for any other."""
        if self.converged:
            return self
        message = _MESSAGES[self.status].format(violation=self.violation, tol=self.tol)
        raise ValueError(prefix + message)
