"""Local features for scikit-learn."""

# scikit-learn has no type annotations.
# mypy: disable-error-code="misc"

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from corrkernel._base.checks import whole
from corrkernel._paper.local_features import local_feature_analysis
from corrkernel._prior.moments import Moments

_FLOATS = [np.float64, np.float32]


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
