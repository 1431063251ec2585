"""scikit-learn estimators. A row of X is one signal, and each is treated alone."""

# scikit-learn has no type annotations.
# mypy: disable-error-code="misc"

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import Tags, check_array, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from corrkernel._api.learning import fit
from corrkernel._api.model import parts_of
from corrkernel._api.svr import solve_svr
from corrkernel._api.types import Bounds, Columns
from corrkernel._base.arrays import Array, Floats
from corrkernel._base.checks import choice, number, whole
from corrkernel._paper.local_features import local_feature_analysis
from corrkernel._paper.pairwise import PairwiseKernel, gaussian
from corrkernel._prior.kernel import Kernel
from corrkernel._prior.moments import Moments

__all__ = ["CorrelationImputer", "LocalFeatures", "SparseKernelRegressor"]

_FLOATS = [np.float64, np.float32]
_KERNELS = ("rbf", "laplacian", "linear", "poly", "cosine", "chi2", "precomputed")
_DENSE_POINTS = 4000  # above this the solver computes only the columns that it needs


class CorrelationImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill NaN from the correlation of the columns: `corrkernel.fit`, then `reconstruct`.

    A column with no value during `fit` is interpolated from its neighbours.

    Parameters
    ----------
    shape : tuple of int, optional
        The grid that a row flattens in C order, such as an image's. By default a line.
    coords, kernel, d, rank, gamma, bounds
        As in `corrkernel.fit`.
    value_transform : {"none", "auto", "log", "sqrt"}
        The `transform` of `corrkernel.fit`.

    Attributes
    ----------
    model_ : Model
        For error bars, validation and everything else.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> imputer = CorrelationImputer(kernel="correlation")
    """

    def __init__(
        self,
        *,
        shape: tuple[int, ...] | None = None,
        coords: Columns | None = None,
        kernel: str = "localised",
        d: float | None = None,
        rank: int | None = None,
        gamma: float | None = None,
        bounds: Bounds | None = None,
        value_transform: str = "none",
    ) -> None:
        self.shape, self.coords, self.kernel, self.d = shape, coords, kernel, d
        self.rank, self.gamma, self.bounds = rank, gamma, bounds
        self.value_transform = value_transform

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the kernel from X, of shape (signals, sites), which may have NaN.

        Returns
        -------
        self

        Examples
        --------
        >>> imputer.fit(X).model_.mean.shape
        (8,)
        """
        data = validate_data(
            self, X, dtype=float, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        sizes = data.shape[1:] if self.shape is None else np.ravel(self.shape).tolist()
        shape = [whole(size, "Each size in shape", least=1) for size in sizes]
        if math.prod(shape) != data.shape[1]:
            raise ValueError(f"shape={self.shape} does not hold the {data.shape[1]} columns of X.")
        options = {name: getattr(self, name) for name in ("kernel", "d", "rank", "gamma", "bounds")}
        self.model_ = fit(
            data.reshape(-1, *shape),
            coords=self.coords,
            mask=np.ones(shape, bool),
            transform=self.value_transform,
            **options,
        )
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.floating]:
        """X with every NaN filled. A row with no value becomes the mean.

        Returns
        -------
        ndarray of shape (signals, sites)

        Examples
        --------
        >>> X[0, 3] = np.nan
        >>> bool(np.isnan(imputer.transform(X)).any())
        False
        """
        check_is_fitted(self)
        out: Array = validate_data(
            self, X, dtype=_FLOATS, ensure_all_finite="allow-nan", copy=True, reset=False
        )
        gaps, mean = np.isnan(out), np.asarray(self.model_.mean)
        out[gaps.all(axis=1)] = np.clip(mean.ravel(), *parts_of(self.model_).limits)
        if (rows := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
            filled = self.model_.reconstruct(out[rows].reshape(-1, *mean.shape)).mean
            out[rows] = np.reshape(filled, (-1, mean.size))
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LocalFeatures(TransformerMixin, BaseEstimator):
    """Features for a classifier: correlation kernels at a few sites (appendix D).

    Parameters
    ----------
    n_components : int, optional
        How many features. By default as many as the rank.
    rank : int, optional
        The principal components in the kernel: by default `n_components`, or else all. More
        make the features more local.
    d, orthonormal
        As in `corrkernel.methods.local_feature_analysis`.

    Attributes
    ----------
    sites_ : ndarray of shape (n_components,)
        The column on which each feature is centred.
    components_ : ndarray of shape (n_components, n_features_in_)
        The filters: the features are ``(X - mean_) @ components_.T``.
    mean_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> features = LocalFeatures(2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        rank: int | None = None,
        d: float = 0.0,
        orthonormal: bool = True,
    ) -> None:
        self.n_components, self.rank, self.d, self.orthonormal = n_components, rank, d, orthonormal

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from X, of shape (signals, sites), and choose the sites. y is not used.

        Returns
        -------
        self

        Examples
        --------
        >>> features.fit(X).components_.shape
        (2, 8)
        """
        data = validate_data(self, X, dtype=float, ensure_min_samples=2)
        count = None if self.n_components is None else whole(self.n_components, "n_components", 1)
        rank = count if self.rank is None else whole(self.rank, "rank", least=count or 1)
        moments = Moments.by_svd(data).truncated(rank)
        spectrum = moments.spectrum
        if spectrum.rank < (count or 1):
            raise ValueError(
                f"X, with n_samples={len(data)} and n_features={data.shape[1]}, varies in only "
                f"{spectrum.rank} directions. Lower n_components, or give more varied rows."
            )
        self.sites_, self.components_ = local_feature_analysis(
            spectrum.eigenvalues,
            spectrum.basis.T,
            count or spectrum.rank,
            d=self.d,
            orthonormal=self.orthonormal,
        )
        self.mean_ = moments.mean.level
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.floating]:
        """The features of each row of X.

        Returns
        -------
        ndarray of shape (signals, n_components)

        Examples
        --------
        >>> features.transform(X).shape
        (30, 2)
        """
        check_is_fitted(self)
        data = validate_data(self, X, dtype=_FLOATS, reset=False)
        return np.asarray((data - self.mean_) @ self.components_.T, data.dtype)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """``local_`` and the name of each feature's column.

        Returns
        -------
        ndarray of str, of shape (n_components,)

        Examples
        --------
        >>> features.get_feature_names_out()[0] == f"local_x{features.sites_[0]}"
        True
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array([f"local_{name}" for name in names[self.sites_]], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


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
            for rows in gen_batches(len(data), 1 + 2**22 // len(self.support_)):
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
    if sample_weight is None:
        return np.ones(count)
    weights: Floats = check_array(sample_weight, dtype=float, ensure_2d=False)
    if weights.shape != (count,) or (weights < 0).any() or not weights.any():
        raise ValueError(f"Give {count} sample weights, none negative and not all zero.")
    return weights
