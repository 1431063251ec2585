"""Principal components under regularization, sparsification and selection (appendix B)."""

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.checks import number
from corrkernel._paper import arguments


def regularized_components(projections: ArrayLike, eigenvalues: ArrayLike, gamma: float) -> Floats:
    """Minimise ‖g − f‖² + γ ‖f‖²_R: each projection shrinks by 1 + γ / λₙ (eq. 28, 29).

    Parameters
    ----------
    projections : array of shape (rank,) or (signals, rank)
        ⟨g, φₙ⟩, as from `component_coefficients`.
    eigenvalues : array of shape (rank,)
    gamma : float

    Returns
    -------
    ndarray of the shape of `projections`
        The coefficients b of f = Σ bₙ φₙ.

    Examples
    --------
    >>> regularized_components([4.0, 4.0], [3.0, 1.0], gamma=1.0).tolist()
    [3.0, 2.0]
    """
    values = arguments.spectrum(eigenvalues)
    kept = values / (values + number(gamma, "gamma", least=0))
    return arguments.vectors(projections, "projections", len(values)) * kept


def sparse_components(projections: ArrayLike, eigenvalues: ArrayLike, epsilon: float) -> Floats:
    """Minimise ½ ‖g − f‖²_R + ε ‖b‖₁: a soft threshold of each projection at λₙε (eq. 30, 31).

    Parameters
    ----------
    projections : array of shape (rank,) or (signals, rank)
        ⟨g, φₙ⟩, as from `component_coefficients`.
    eigenvalues : array of shape (rank,)
    epsilon : float
        In the inverse of the signal's units.

    Returns
    -------
    ndarray of the shape of `projections`
        The coefficients b of f = Σ bₙ φₙ.

    Examples
    --------
    >>> sparse_components([2.0, 2.0], [3.0, 1.0], epsilon=1.0).tolist()
    [0.0, 1.0]
    """
    values = arguments.spectrum(eigenvalues)
    threshold = values * number(epsilon, "epsilon", least=0)
    given = arguments.vectors(projections, "projections", len(values))
    return np.asarray(given - np.clip(given, -threshold, threshold))


def select_components(eigenvalues: ArrayLike, threshold: float) -> Bools:
    """The components worth their price on average over the class (eq. 32).

    Minimises the mean squared error of the archive's signals plus `threshold` for each component
    kept. With the ½ of eq. 32 as printed, `threshold` is 2ε.

    Parameters
    ----------
    eigenvalues : array of shape (rank,)
    threshold : float

    Returns
    -------
    ndarray of bool, of shape (rank,)
        True where λₙ > `threshold`.

    Examples
    --------
    >>> select_components([3.0, 1.0], threshold=2.0).tolist()
    [True, False]
    """
    return arguments.spectrum(eigenvalues) > number(threshold, "threshold", least=0)
