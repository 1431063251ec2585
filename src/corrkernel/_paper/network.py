"""The two representations of a signal, kernels and components, and the map between them."""

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Floats, Ints, patterns
from corrkernel._base.checks import number
from corrkernel._paper import arguments
from corrkernel._prior.kernel import FactorKernel, Kernel
from corrkernel._prior.spectrum import EPSILON, Spectrum

_LARGEST_SYSTEM = 12_000
_INDEFINITE = "K is not positive semi-definite. Use a valid kernel, or a larger gamma."


def correlation_kernel(eigenvalues: ArrayLike, components: ArrayLike, d: float = 1.0) -> Kernel:
    """The generalised correlation kernel R_d = Σ λₙ^d φₙ φₙᵀ (eq. 13, 14 and 16).

    Parameters
    ----------
    eigenvalues : array of shape (rank,)
    components : array of shape (rank, *grid)
        With NaN outside the domain, as a model gives them.
    d : float
        1 gives the correlation function R, and 0 the projection P, which is more local.

    Returns
    -------
    Kernel
        Like ``model.kernel``: over the domain's sites, and a matrix only under ``np.asarray``.

    Examples
    --------
    >>> correlation_kernel([4.0, 1.0], np.eye(2), d=0.5).diagonal().round(3).tolist()
    [2.0, 1.0]
    """
    given = arguments.components(components)
    return FactorKernel(np.ascontiguousarray(given.basis * np.sqrt(given.weights(eigenvalues, d))))


def network_coefficients(K: ArrayLike | Kernel, y: ArrayLike, gamma: float) -> Floats:
    """The coefficients a of the regularization network f = K a (eq. 10 and 12).

    f minimises Σ (yᵢ − f(xᵢ))² + γ ‖f‖²_K, so a = (K + γI)⁻¹ y on the observed sites.

    Parameters
    ----------
    K : array of shape (sites, sites), or a kernel
    y : array of shape (sites,) or (signals, sites)
        Signals less their mean, with NaN for gaps.
    gamma : float
        At zero, a singular K gives the least-squares fit with the smallest coefficients.

    Returns
    -------
    ndarray of the shape of y
        Zero at the gaps.

    Examples
    --------
    >>> network_coefficients(np.eye(2), [3.0, np.nan], gamma=0.5).round(3).tolist()
    [2.0, 0.0]
    """
    kernel = arguments.kernel(K)
    signals = arguments.vectors(y, "y", kernel.size, gaps=True)
    gamma = number(gamma, "gamma", least=0)
    return ridge_coefficients(kernel, signals, gamma, np.ones(kernel.size))


def component_coefficients(signals: ArrayLike, components: ArrayLike) -> Floats:
    """The coefficients b of f = Σ bₙ φₙ, by least squares on the observed sites (eq. 11, 18).

    For a complete signal and orthonormal components these are the projections ⟨g, φₙ⟩.

    Parameters
    ----------
    signals : array of shape (*grid) or (signals, *grid)
        With the archive's mean subtracted. NaN means missing.
    components : array of shape (rank, *grid)
        With NaN outside the domain, as a model gives them.

    Returns
    -------
    ndarray of shape (rank,) or (signals, rank)

    Raises
    ------
    ValueError
        If a signal's observed sites do not determine b, as when they are fewer than the rank.

    Examples
    --------
    >>> component_coefficients([3.0, np.nan], [[0.6, 0.8]]).round(3).tolist()
    [5.0]
    """
    given = arguments.components(components)
    basis, values = given.basis, given.flatten(signals, "signals", gaps=True)
    batch, rank = np.atleast_2d(values), basis.shape[1]
    coef = np.empty((len(batch), rank))
    for rows, sites in patterns(batch):
        found, _, determined, _ = np.linalg.lstsq(basis[sites], batch[np.ix_(rows, sites)].T)
        if determined < rank:
            raise ValueError(
                f"The {len(sites):,} observed sites of signal {rows[0]} determine only "
                f"{determined} of {rank} components. Pass fewer components, or use "
                "network_coefficients, which takes any number of sites."
            )
        coef[rows] = found.T
    return coef.reshape(*values.shape[:-1], rank)


def network_to_components(
    coef: ArrayLike, eigenvalues: ArrayLike, components: ArrayLike, d: float = 1.0
) -> Floats:
    """The component coefficients of f = R_d a: bₖ = λₖ^d Σ aⱼ φₖ(xⱼ) (eq. 19).

    Parameters
    ----------
    coef : array of shape (sites,) or (signals, sites)
        The coefficients a, from `network_coefficients` or `solve_svr`, or on the grid.
    eigenvalues : array of shape (rank,)
    components : array of shape (rank, *grid)
        With NaN outside the domain, as a model gives them.
    d : float
        The exponent of the kernel that `coef` belongs to.

    Returns
    -------
    ndarray of shape (rank,) or (signals, rank)

    Examples
    --------
    >>> network_to_components([1.0, 2.0], [4.0, 1.0], np.eye(2)).tolist()
    [4.0, 2.0]
    """
    given = arguments.components(components)
    return given.flatten(coef, "coef") @ given.basis * given.weights(eigenvalues, d)


def ridge_coefficients(kernel: Kernel, signals: Floats, gamma: float, weights: Floats) -> Floats:
    """Solve (K + γ / weights) a = y on each signal's observed sites, once per pattern of gaps."""
    batch, roots = np.atleast_2d(signals), np.sqrt(weights)
    coef = np.zeros(batch.shape)
    for rows, sites in patterns(batch):
        cells, scale = np.ix_(rows, sites), roots[sites, None]
        values = batch[cells].T * scale
        if isinstance(kernel, FactorKernel):
            found = _solve_factor(kernel.factor[sites] * scale, values, gamma)
        else:
            found = _solve_dense(kernel, sites, scale, values, gamma)
        coef[cells] = (found * scale).T
    return coef.reshape(signals.shape)


def _solve_factor(factor: Floats, values: Floats, gamma: float) -> Floats:
    spectrum = Spectrum.from_factor(factor)
    vectors, eigenvalues = spectrum.basis, spectrum.eigenvalues
    along = vectors.T @ values
    coef = vectors @ (along / (eigenvalues + gamma)[:, None])
    # K cancels the part outside its span, which a gamma near rounding would blow up beyond that.
    if len(eigenvalues) < len(values) and gamma > 1e3 * EPSILON * eigenvalues.max(initial=0):
        coef += (values - vectors @ along) / gamma
    return coef


def _solve_dense(
    kernel: Kernel, sites: Ints, scale: Floats, values: Floats, gamma: float
) -> Floats:
    if len(sites) > _LARGEST_SYSTEM:
        raise ValueError(
            f"This needs a dense system of {len(sites):,} equations, and the limit is "
            f"{_LARGEST_SYSTEM:,}. Observe fewer sites, or use a kernel from correlation_kernel."
        )
    system = kernel.block(sites, sites)
    system *= scale
    system *= scale.T
    rounding = len(sites) * EPSILON * np.abs(system.diagonal()).sum()
    if gamma > rounding:
        system[np.diag_indices_from(system)] += gamma
        try:
            factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            raise ValueError(_INDEFINITE) from None
        return np.asarray(scipy.linalg.cho_solve(factor, values, check_finite=False))
    eigenvalues, vectors = np.linalg.eigh(system)
    if eigenvalues[0] < -1e-5 * np.abs(eigenvalues).max():
        raise ValueError(_INDEFINITE)
    keep = eigenvalues > max(len(sites) * EPSILON * eigenvalues[-1], -2 * eigenvalues[0])
    vectors = vectors[:, keep]
    return np.asarray(vectors @ (vectors.T @ values / (eigenvalues[keep, None] + gamma)))
