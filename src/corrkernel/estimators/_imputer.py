"""An imputer for scikit-learn."""

# scikit-learn has no type annotations.
# mypy: disable-error-code="misc"

import math
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from corrkernel._api.learning import fit
from corrkernel._api.model import parts_of
from corrkernel._api.types import Bounds, Columns
from corrkernel._archive.coordinates import rows_for
from corrkernel._base.arrays import Array
from corrkernel._base.checks import whole

_FLOATS = [np.float64, np.float32]


class CorrelationImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill NaN from the correlation of the columns: `corrkernel.fit`, then `reconstruct`.

    A column with no value during `fit` is interpolated from its neighbours.

    Parameters
    ----------
    shape : tuple of int, optional
        The grid that a row flattens in C order, such as an image's. By default a line.
    coords, kernel, d, rank, gamma, bounds
        As in `corrkernel.fit`. A table of `coords` that names the columns of X is matched to them.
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
        coords = self.coords
        if isinstance(coords, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            coords = rows_for(self.feature_names_in_, coords, or_in_order=True)
        self.model_ = fit(
            data.reshape(-1, *shape),
            coords=coords,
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
