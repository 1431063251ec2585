"""A signal as a sum of parts at several scales, fitted jointly (appendix A).

With sₖ = f₁ + … + fₖ, both functionals have the form

    Σₖ ηₖ Σᵢ loss(yᵢ − sₖ(xᵢ)) + Σₖ γₖ ‖fₖ‖²,    η₁ = 1

The sums sₖ, side by side, are one function whose kernel has the blocks G₁ + … + G_min(k, l), with
Gₖ = Rₖ / γₖ. So each functional is its one-scale problem on that kernel, with y repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import single_blas
from corrkernel._paper import arguments
from corrkernel._paper.network import ridge_coefficients
from corrkernel._prior.kernel import FactorKernel, Kernel
from corrkernel._sparse import SparseSolver

Kernels = Sequence[ArrayLike | Kernel]


@dataclass(frozen=True, eq=False, repr=False)
class JointFit:
    """A fit at several scales, which is ``parts.sum(axis=-2)``.

    Attributes
    ----------
    coef : ndarray of shape (scales, sites) or (signals, scales, sites)
        The coefficients of each scale's kernel (eq. 26).
    parts : ndarray of the same shape
        Each scale's component fₖ = Rₖ ``coef[k]``, at the gaps too.
    """

    coef: Floats
    parts: Floats

    def __repr__(self) -> str:
        support = np.count_nonzero(self.coef.reshape(-1, *self.coef.shape[-2:]), axis=(0, 2))
        return f"<JointFit of shape {self.coef.shape}: {support.tolist()} kernels by scale>"


def joint_regularization(
    kernels: Kernels, y: ArrayLike, *, gamma: ArrayLike, eta: ArrayLike
) -> JointFit:
    """Fit a coarse part and its refinements by regularization (appendix A.1).

    For two scales this minimises Σ (y − f₁)² + η Σ (y − f₁ − f₂)² + γ₁ ‖f₁‖² + γ₂ ‖f₂‖², each
    norm being that of its scale's kernel. Each further scale adds a term of both kinds.

    Parameters
    ----------
    kernels : sequence of arrays of shape (sites, sites), or of kernels
        Coarsest first, such as `correlation_kernel` at falling d.
    y : array of shape (sites,) or (signals, sites)
        Signals less their mean, with NaN for gaps.
    gamma : float, or one for each scale
    eta : float, or one for each scale after the first

    Returns
    -------
    JointFit

    Examples
    --------
    >>> fit = joint_regularization([np.ones((2, 2)), np.eye(2)], [1.0, 3.0], gamma=1e-6, eta=1.0)
    >>> fit.parts.round(2).tolist()
    [[2.0, 2.0], [-1.0, 1.0]]
    """
    nested, signals, weights = _problem(kernels, y, gamma, eta)
    dual = ridge_coefficients(nested.factored(), signals, 1.0, weights)
    return nested.split(dual)


def joint_svr(
    kernels: Kernels,
    y: ArrayLike,
    *,
    epsilon: ArrayLike,
    gamma: ArrayLike,
    eta: ArrayLike,
    tol: float | None = None,
) -> JointFit:
    """Fit a sparse coarse part and its refinements by support vector regression (appendix A.2).

    For two scales this minimises Σ |y − f₁|_ε₁ + η Σ |y − f₁ − f₂|_ε₂ + γ₁ ‖f₁‖² + γ₂ ‖f₂‖², with
    the ε-insensitive loss of eq. 22. The support points of a scale serve all coarser ones too.

    Parameters
    ----------
    kernels, y, gamma, eta
        As in `joint_regularization`.
    epsilon : float, or one for each scale
        In units of y, and usually falling.
    tol : float, optional
        As in `solve_svr`.

    Returns
    -------
    JointFit

    Examples
    --------
    >>> fit = joint_svr([np.ones((2, 2)), np.eye(2)], [1.0, 3.0], epsilon=[1, 0], gamma=0.01, eta=1)
    >>> fit.parts.round(2).tolist()
    [[2.0, 2.0], [-1.0, 1.0]]
    """
    nested, signals, weights = _problem(kernels, y, gamma, eta)
    widths = _per_scale(epsilon, "epsilon", len(nested.kernels), zero=True).repeat(nested.sites)
    arguments.check_tolerance(tol)
    # The solver's stabiliser is ½‖f‖², so the functional is halved: C = η / 2.
    batch = np.atleast_2d(signals)
    dual = np.empty(batch.shape)
    outcomes = SparseSolver(nested.factored()).solve_batch(batch, widths, weights / 2, tol=tol)
    with single_blas:
        for row, outcome in enumerate(outcomes):
            dual[row] = outcome.require(f"Signal {row}, where C is eta / (2 gamma): ").coef
    return nested.split(dual.reshape(signals.shape))


@dataclass(frozen=True, eq=False, repr=False)
class _Nested(Kernel):
    """The kernel of the partial sums. Point k · sites + i is site i of the sum sₖ."""

    kernels: list[Kernel]
    gammas: Floats

    @property
    def sites(self) -> int:
        return self.kernels[0].size

    @property
    def size(self) -> int:
        return len(self.kernels) * self.sites

    def diagonal(self) -> Floats:
        own = np.array([kernel.diagonal() for kernel in self.kernels]) / self.gammas[:, None]
        return own.cumsum(axis=0).ravel()

    def block(self, rows: Ints, columns: Ints) -> Floats:
        out = np.zeros((len(rows), len(columns)))
        for scale, kernel in enumerate(self.kernels):
            down, across = (np.flatnonzero(p >= scale * self.sites) for p in (rows, columns))
            block = kernel.block(rows[down] % self.sites, columns[across] % self.sites)
            out[np.ix_(down, across)] += block / self.gammas[scale]
        return out

    def factored(self) -> Kernel:
        """The same kernel as a factor if every scale has one, so that nothing is N x N."""
        factors = [kernel.factor for kernel in self.kernels if isinstance(kernel, FactorKernel)]
        if len(factors) < len(self.kernels):
            return self
        steps = np.tri(len(factors)) / np.sqrt(self.gammas)
        return FactorKernel(np.hstack([np.kron(steps[:, [k]], f) for k, f in enumerate(factors)]))

    def split(self, dual: Floats) -> JointFit:
        """The parts of the function with these coefficients: fₖ = Gₖ (αₖ + αₖ₊₁ + …)."""
        stacked = dual.reshape(*dual.shape[:-1], len(self.kernels), self.sites)
        coef = np.flip(np.flip(stacked, -2).cumsum(axis=-2), -2) / self.gammas[:, None]
        parts = np.zeros(coef.shape)
        for scale, kernel in enumerate(self.kernels):
            own = coef[..., scale, :]
            support = np.flatnonzero(np.atleast_2d(own).any(axis=0))
            parts[..., scale, :] = kernel.matvec(own[..., support].T, support).T
        return JointFit(coef, parts)


def _problem(
    kernels: Kernels, y: ArrayLike, gamma: ArrayLike, eta: ArrayLike
) -> tuple[_Nested, Floats, Floats]:
    """The nested kernel, with y and η at each of its points."""
    if not isinstance(kernels, Sequence | np.ndarray) or len(kernels) < 2:
        raise ValueError("kernels must be a list of two or more kernels, coarsest first.")
    checked = [arguments.kernel(K, f"kernels[{scale}]") for scale, K in enumerate(kernels)]
    scales, sizes = len(checked), [kernel.size for kernel in checked]
    if len(set(sizes)) > 1:
        raise ValueError(f"The kernels must be on the same sites, but have {sizes} of them.")
    signals = np.tile(arguments.vectors(y, "y", sizes[0], gaps=True), scales)
    weights = np.append(1.0, _per_scale(eta, "eta", scales - 1)).repeat(sizes[0])
    return _Nested(checked, _per_scale(gamma, "gamma", scales)), signals, weights


def _per_scale(value: ArrayLike, name: str, count: int, zero: bool = False) -> Floats:
    values = arguments.numbers(value, name)
    if values.shape not in ((), (count,)) or not (values >= 0 if zero else values > 0).all():
        sign = "non-negative" if zero else "positive"
        raise ValueError(f"{name} must be a {sign} number, or a list of {count}, not {value!r}.")
    return np.full(count, values)
