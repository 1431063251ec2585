"""Support vector regression for scikit-learn."""

# scikit-learn has no type annotations.
# mypy: disable-error-code="misc"

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import Tags, check_array, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from corrkernel._api.svr import solve_svr
from corrkernel._base.arrays import Floats
from corrkernel._base.checks import choice, number, whole
from corrkernel._prior.kernel import Kernel
from corrkernel.estimators._pairwise import PairwiseKernel, gaussian

_KERNELS = ("rbf", "laplacian", "linear", "poly", "cosine", "chi2", "precomputed")
_DENSE_POINTS = 4000  # above this the solver computes only the columns that it needs
_BATCH_ENTRIES = 2**22  # of the kernel, that `predict` forms at once


class SparseKernelRegressor(RegressorMixin, BaseEstimator):
    """ε-insensitive support vector regression by `corrkernel.solve_svr`.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "linear", "poly", "cosine", "chi2", "precomputed"} or callable
        A callable maps two arrays of rows to their matrix. With "precomputed", X is the kernel
        between the rows given and the training rows.
    gamma, degree, coef0
        As in scikit-learn's SVR.
    C, epsilon, fit_intercept, tol
        As in `corrkernel.solve_svr`. An infinite C gives basis pursuit.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The training rows whose coefficient is not zero.
    support_vectors_ : ndarray of shape (n_support, n_features_in_)
        Those rows. Empty for a precomputed kernel.
    dual_coef_ : ndarray of shape (n_support,)
    intercept_, gap_ : float
        The constant, and the duality gap.

    Examples
    --------
    >>> regressor = SparseKernelRegressor("linear", C=np.inf, epsilon=0.0)
    """

    def __init__(
        self,
        kernel: str | Callable[[Floats, Floats], Floats] = "rbf",
        *,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        C: float = 1.0,
        epsilon: float = 0.1,
        fit_intercept: bool = True,
        tol: float | None = None,
    ) -> None:
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.C, self.epsilon, self.fit_intercept, self.tol = C, epsilon, fit_intercept, tol

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit X, of shape (rows, features), to y, of shape (rows,).

        A row's weight multiplies its C.

        Returns
        -------
        self

        Examples
        --------
        >>> regressor.fit([[0.0], [1.0]], [1.0, 3.0]).support_.tolist()
        [0, 1]
        """
        data, targets = validate_data(self, X, y, dtype=float, y_numeric=True)
        bound = np.inf if np.array_equal(self.C, np.inf) else number(self.C, "C", least=0)
        epsilon = number(self.epsilon, "epsilon", least=0)
        weights = _weights(sample_weight, len(data))
        rows = np.flatnonzero(weights)
        if self._precomputed:
            if data.shape[0] != data.shape[1]:
                raise ValueError(f"A precomputed kernel must be square, not of shape {data.shape}.")
            points, copy_of = rows, np.arange(len(rows))
        else:
            # Merging equal rows makes repeating a row and weighting it the same problem.
            _, first, copy_of = np.unique(np.c_[data, targets][rows], True, True, axis=0)
            points = rows[first]
        totals = np.asarray(np.bincount(copy_of, weights[rows]), float)
        K: Floats | Kernel
        if self._precomputed:
            K = data if len(rows) == len(data) else data[np.ix_(rows, rows)]
        else:
            self._function = self._kernel_function(data[points], totals)
            K = PairwiseKernel(self._function, data[points])
            K = np.asarray(K) if len(points) <= _DENSE_POINTS else K
        solution = solve_svr(
            K, targets[points], epsilon, bound * totals, self.fit_intercept, self.tol
        )
        coef = (solution.coef / totals)[copy_of] * weights[rows]
        self.support_, self.dual_coef_ = rows[coef != 0], coef[coef != 0]
        self.support_vectors_ = data[self.support_[:0] if self._precomputed else self.support_]
        self.intercept_, self.gap_ = solution.intercept, solution.gap
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The fitted function at the rows of X.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> regressor.predict([[2.0]]).round(2).tolist()
        [5.0]
        """
        check_is_fitted(self)
        data = validate_data(self, X, dtype=float, reset=False)
        out = np.full(len(data), self.intercept_)
        if self._precomputed:
            out += data[:, self.support_] @ self.dual_coef_
        elif len(self.support_):
            for rows in gen_batches(len(data), 1 + _BATCH_ENTRIES // len(self.support_)):
                out[rows] += self._function(data[rows], self.support_vectors_) @ self.dual_coef_
        return out

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel.lower() == "precomputed"

    def _kernel_function(self, X: Floats, weights: Floats) -> Callable[[Floats, Floats], Floats]:
        if callable(self.kernel):
            return self.kernel
        if not isinstance(self.gamma, str):
            gamma = number(self.gamma, "gamma", least=0)
        elif choice(self.gamma, "gamma", ("scale", "auto")) == "auto":
            gamma = 1 / X.shape[1]
        else:
            mean = np.average(X.mean(axis=1), weights=weights)
            gamma = 1 / (np.average(((X - mean) ** 2).sum(axis=1), weights=weights) or 1.0)
        if (name := choice(self.kernel, "kernel", _KERNELS)) == "rbf":
            return partial(gaussian, gamma=gamma, origin=X.mean(axis=0))
        return partial(
            pairwise_kernels,
            metric=name,
            filter_params=True,
            gamma=gamma,
            degree=whole(self.degree, "degree", least=1),
            coef0=number(self.coef0, "coef0"),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        return tags


def _weights(sample_weight: Any, count: int) -> Floats:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(count, 1.0 if sample_weight is None else sample_weight)
    weights: Floats = check_array(sample_weight, dtype=float, ensure_2d=False)
    if weights.shape != (count,) or (weights < 0).any() or not weights.any():
        raise ValueError(f"Give {count} sample weights, none negative and not all zero.")
    return weights
