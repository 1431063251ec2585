"""Basis pursuit de-noising over correlation kernels of several scales (eq. 25)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Floats
from corrkernel._base.checks import number, reals
from corrkernel._paper import arguments
from corrkernel._prior.kernel import FactorKernel
from corrkernel._prior.spectrum import relative_powers
from corrkernel._sparse import SparseSolver


@dataclass(frozen=True, eq=False)
class SparseScales:
    """A signal as Σ a(i, d) R_d(·, xᵢ). For a batch, both fields have a leading axis of signals.

    Attributes
    ----------
    coef : ndarray of shape (scales, *grid)
        The coefficients a(i, d), exactly zero off the support.
    parts : ndarray of shape (scales, *grid)
        The component of each scale, at gaps too. Their sum is the fit.
    """

    coef: Floats
    parts: Floats


def sparse_scales(
    signals: ArrayLike,
    eigenvalues: ArrayLike,
    components: ArrayLike,
    scales: Sequence[float],
    epsilon: float,
) -> SparseScales:
    """Write signals as a few kernels R_d, choosing both their places and their scales d.

    Minimises ½ ‖z − D b‖² + ε ‖b‖₁ over the observed cells of each signal z. The columns of D
    are R_d(·, x) for every scale and site, each of unit length so that the scales compete fairly.
    Neither D nor DᵀD need fit in memory.

    Parameters
    ----------
    signals : array of shape (*grid) or (signals, *grid)
        With the archive's mean subtracted. NaN means missing.
    eigenvalues : array of shape (rank,)
    components : array of shape (rank, *grid)
        With NaN outside the domain, as a model gives them.
    scales : sequence of float
        The powers d.
    epsilon : float
        The penalty, in the units of the signals. A larger one keeps fewer kernels.

    Returns
    -------
    SparseScales
        NaN outside the domain.

    Examples
    --------
    >>> sparse_scales([3.0, 0.5], [4.0, 1.0], np.eye(2), [0], epsilon=1.0).parts.round(3).tolist()
    [[2.0, 0.0]]
    """
    given = arguments.components(components)
    basis, grid, inside = given.basis, given.inside.shape, given.inside.ravel()
    spectrum = arguments.spectrum(eigenvalues, basis.shape[1])
    values, powers = (
        given.flatten(signals, "signals", gaps=True),
        np.atleast_1d(reals(scales, "scales")),
    )
    if powers.ndim != 1 or not powers.size or not np.isfinite(powers).all():
        raise ValueError("scales must be a list of finite powers d, such as [0, 0.5, 1].")
    if not number(epsilon, "epsilon") > 0:
        raise ValueError(f"epsilon must be one positive number, not {epsilon!r}.")

    # An atom is Φ times a row of `atoms`, so all the work is done in `rank` dimensions.
    weights, logs = zip(*(relative_powers(spectrum, d) for d in powers), strict=True)
    atoms = basis * np.array(weights)[:, None]
    metric = np.linalg.qr(basis).R.T  # components that were cropped are not orthonormal
    lengths = np.linalg.norm(atoms @ metric, axis=2)
    lengths[lengths <= 1e-12 * lengths.max(axis=1, keepdims=True)] = np.inf  # a constant site
    atoms /= lengths[..., None]
    flat = atoms.reshape(-1, len(spectrum))
    complete = SparseSolver(FactorKernel(flat @ metric))

    batch = np.atleast_2d(values)
    coef, parts = np.full((2, len(batch), len(powers), inside.size), np.nan)
    for row, signal in enumerate(batch):
        seen, solver = np.isfinite(signal), complete
        if not seen.all():
            solver = SparseSolver(FactorKernel(flat @ np.linalg.qr(basis[seen]).R.T))
        outcome = solver.solve(flat @ (signal[seen] @ basis[seen]), epsilon, tol=1e-5 * epsilon)
        found = outcome.require(f"Signal {row}: ").coef.reshape(lengths.shape)
        coef[row][:, inside] = found / lengths * np.exp(-np.array(logs))[:, None]
        parts[row][:, inside] = np.einsum("si,sik->sk", found, atoms) @ basis.T
    shape = (*values.shape[:-1], len(powers), *grid)
    return SparseScales(coef.reshape(shape), parts.reshape(shape))
