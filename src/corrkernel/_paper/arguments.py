"""Checks of plain arrays, each with a message that names the remedy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.checks import number, reals
from corrkernel._prior.kernel import DenseKernel, Kernel

_DOMAIN = "On a grid, take the domain's sites with [..., model.mask]."


def numbers(values: Any, name: str) -> Floats:
    """Float64 with NaN for masked entries, and no infinity."""
    array = reals(values, name)
    if np.isinf(array).any():
        raise ValueError(f"{name} holds infinity. Give finite numbers.")
    return array


def vectors(values: ArrayLike, name: str, length: int, gaps: bool = False) -> Floats:
    """One vector of this length, or a row of it for each signal."""
    array = numbers(values, name)
    if array.ndim not in (1, 2) or array.shape[-1] != length:
        raise ValueError(
            f"{name} must have the shape ({length},) or (signals, {length}), not {array.shape}."
            + f" {_DOMAIN}" * gaps
        )
    if not gaps and np.isnan(array).any():
        raise ValueError(f"{name} holds NaN. Give finite numbers.")
    if (empty := np.flatnonzero(np.isnan(array).all(axis=-1))).size:
        raise ValueError(f"Signal {empty[0]} of {name} has no observed site. Leave it out.")
    return array


def kernel(K: ArrayLike | Kernel, name: str = "K") -> Kernel:
    """A model's kernel as it is, or a symmetric matrix as a kernel."""
    if isinstance(K, Kernel):
        return K
    matrix = square(K, name)
    check_entries(matrix, name)
    return DenseKernel(matrix)


def square(K: ArrayLike, name: str = "K") -> Floats:
    """A square matrix, whose entries are not looked at."""
    matrix = reals(K, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(
            f"{name} must be a square matrix with a row per point, but has shape {matrix.shape}. "
            "For features X, pass X @ X.T."
        )
    return matrix


def check_entries(matrix: Floats, name: str = "K") -> None:
    """Refuse a matrix that is not finite and symmetric."""
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} holds NaN or infinity. Mark absent points with NaN in y instead.")
    if np.abs(matrix - matrix.T).max() > 1e-5 * np.abs(matrix).max():
        raise ValueError(f"{name} is not symmetric. If that is rounding, pass (K + K.T) / 2.")


@dataclass(frozen=True, eq=False)
class Components:
    """Components as a matrix over the domain's sites, and the grid that they came on."""

    basis: Floats  # Φ: (sites, rank)
    inside: Bools  # of the grid's shape

    def weights(self, eigenvalues: ArrayLike, d: Any = 1.0) -> Floats:
        """λ^d, the eigenvalues of R_d."""
        with np.errstate(over="ignore"):
            values = spectrum(eigenvalues, self.basis.shape[1]) ** number(d, "d")
        if not np.isfinite(values).all() or not values.any():
            raise ValueError(
                f"The eigenvalues to the power {d} are out of range. Bring d nearer 0."
            )
        return np.asarray(values)

    def flatten(self, values: ArrayLike, name: str, gaps: bool = False) -> Floats:
        """One field or many, given on the grid or on the domain's sites, on those sites."""
        array, grid = numbers(values, name), self.inside.shape
        if grid in (array.shape, array.shape[1:]):
            array = array[..., self.inside]
        elif array.ndim > 2 or array.shape[-1:] != self.basis.shape[:1]:
            raise ValueError(
                f"{name} has the shape {array.shape}, but the components' grid is {grid}. Give "
                "one field on that grid, or several along the first axis."
            )
        return vectors(array, name, len(self.basis), gaps)


def components(values: ArrayLike) -> Components:
    """Components of shape (rank, *grid), with NaN outside the domain."""
    fields = numbers(values, "components")
    inside = ~np.isnan(fields).any(axis=0) if fields.ndim > 1 else np.zeros(0, bool)
    if fields.ndim < 2 or not 0 < len(fields) <= inside.sum():
        raise ValueError(
            "components must have the shape (rank, *grid), with at least as many sites that are "
            f"not NaN as the rank, but has the shape {fields.shape}."
        )
    return Components(fields[:, inside].T, np.asarray(inside))


def spectrum(eigenvalues: ArrayLike, rank: int | None = None) -> Floats:
    """Positive eigenvalues, one for each of `rank` components."""
    values = numbers(eigenvalues, "eigenvalues")
    if values.ndim != 1 or not values.size or len(values) != (rank or len(values)):
        raise ValueError(
            f"eigenvalues must have the shape ({rank or 'rank'},), one for each component, "
            f"not {values.shape}."
        )
    if not (values > 0).all():
        raise ValueError("eigenvalues must be positive. Leave out the components of the others.")
    return values


def check_tolerance(tol: Any) -> None:
    """Refuse a solver's `tol` that is neither None nor one positive number."""
    if tol is not None and not (np.ndim(tol) == 0 and 0 < reals(tol, "tol") < np.inf):
        raise ValueError(f"tol must be one positive number, or None for the default; got {tol!r}.")
